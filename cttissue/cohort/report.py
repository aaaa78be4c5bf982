"""``report.html``: the cohort on one offline page, under study codes alone."""

import html
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from string import Template

from PIL import Image

from cttissue.classes import COMPOSITION
from cttissue.cohort.folder import CASES, PICTURES, Row
from cttissue.files import whole_file
from cttissue.l3.flags import FLAGS, ROUTINE
from cttissue.reports.l3 import OVERVIEW

PAGE = Path(__file__).parent / "page"
PICTURE_QUALITY = 85
SHOWN = (
    "code", "status", "needs_review", "review", "corrected", "level", "confidence", "flags", "sex", "muscle_area_cm2",
    "smi_cm2_m2", "muscle_mean_hu", "sat_area_cm2", "vat_area_cm2", "imat_area_cm2",
)  # fmt: skip
"""Only these reach the page. Paths, messages (which quote paths), dates and ages stay in ``results.csv``."""


def write_report(path: Path, rows: Sequence[Row]) -> None:
    """Write the page for ``rows``, in their order. It shows the pictures of ``report_files`` beside it."""
    flags = sorted({flag for row in rows for flag in row.get("flags", ())})
    cohort = {
        "cases": [{name: row.get(name) for name in SHOWN} for row in rows],
        "flags": {flag: {"text": FLAGS.get(flag, flag), "routine": flag in ROUTINE} for flag in flags},
    }
    page = Template((PAGE / "report.html").read_text("utf-8")).substitute(
        style=(PAGE / "report.css").read_text("utf-8"),
        script=(PAGE / "report.js").read_text("utf-8"),
        cohort=json.dumps(cohort, separators=(",", ":")).replace("<", "\\u003c"),
        summary=html.escape(summarise(rows)),
        methods=html.escape(methods_paragraph(rows)),
    )
    with whole_file(path) as scratch:
        scratch.write_text(page, "utf-8")


def write_picture(overview: Path, output: Path, code: str) -> None:
    """Give the page its copy of a case's overview."""
    with Image.open(overview) as image, whole_file(output / PICTURES / f"{code}.jpg") as scratch:
        image.convert("RGB").save(scratch, quality=PICTURE_QUALITY)


def match_pictures(output: Path, rows: Sequence[Row]) -> None:
    """Keep just the pictures that the page shows, which are passed on with it. A returning scan regains its own."""
    shown = {row["code"] for row in rows if row.get("flags") is not None}
    present = {file.stem: file for file in output.glob(f"{PICTURES}/S*.jpg") if file.stem[1:].isdecimal()}
    for code in present.keys() - shown:
        with suppress(OSError):  # a viewer holds it, so the next run or review step removes it
            present[code].unlink()
    for code in shown - present.keys():
        with suppress(OSError):  # the user has deleted the overview
            write_picture(output / CASES / code / OVERVIEW, output, code)


def summarise(rows: Sequence[Row]) -> str:
    """How many scans have each status, and how many wait for review."""
    counts = Counter(row["status"].replace("_", " ") for row in rows)
    statuses = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    return (
        f"{len(rows)} scan{'s' * (len(rows) != 1)}: {statuses}. {sum(row['needs_review'] for row in rows)} to review."
    )


def methods_paragraph(rows: Sequence[Row]) -> str:
    """What was done to these scans, as a paper would say it."""
    measured = [row for row in rows if row["status"] == "ok"]
    if not measured:
        return "No scan has been measured."

    def seen(name: str) -> str:
        return ", ".join(sorted({str(row[name] or "unverified") for row in measured}))

    def count(name: str, value: object, among: Sequence[Row] = measured) -> int:
        return sum(row.get(name) == value for row in among)

    ranges = ", ".join(
        f"{label.title.lower()} ({label.hu_range[0]} to {label.hu_range[1]} HU)"
        for label in COMPOSITION
        if label.hu_range
    )
    lost = {
        "level outside the scan": count("status", "level_not_in_scan", rows),
        "unusable files": count("status", "refused", rows) + count("status", "failed", rows),
        "excluded on review": count("status", "excluded", rows),
        "not yet processed": count("status", "pending", rows),
    }
    causes = "; ".join(f"{cause}, {number}" for cause, number in lost.items() if number)
    acquisition = [
        f"{title} was {min(values):g}{f' to {max(values):g}' * (len(set(values)) > 1)} {unit} "
        f"(recorded for {len(values)})."
        for name, title, unit in (("thickness_mm", "Slice thickness", "mm"), ("kvp", "Tube voltage", "kVp"))
        if (values := [row[name] for row in measured if row.get(name)])
    ]
    return " ".join([
        f"Body composition was measured with CTTissue {seen('version')} (model {seen('model')}) on one axial CT slice "
        f"of each scan (vertebral level: {seen('level')}).",
        "A neural network located the middle of the vertebra, and a second network followed by a decision forest "
        f"labelled these tissues, each within its range: {ranges}.",
        "The skeletal muscle index is muscle area divided by height squared, and muscle attenuation is the mean of the "
        "muscle pixels.",
        f"Of {len(rows)} scans, {len(measured)} were measured{f' (left out: {causes})' * bool(causes)}; "
        f"{count('enhanced', True)} of these were judged contrast-enhanced.",
        *acquisition,
        f"On review, the slice was set by hand in {count('slice_chosen', True)} scans, the labels were corrected in "
        f"{count('corrected', True)}, and {count('review', 'accepted')} were marked as accepted; "
        f"{count('needs_review', True)} with an automatic quality flag had no verdict.",
    ])  # fmt: skip

"""The patients table: which row belongs to which scan, and what it says."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from cttissue.cohort.cells import read_date, read_options, whole
from cttissue.cohort.sheet import Sheet, read_sheet
from cttissue.errors import InputError
from cttissue.imaging.finding import FoundScan
from cttissue.imaging.labels import is_label_map

NAMED = 20
HEAVIEST_MEDIAN_KG, HIGHEST_MEDIAN_BMI = 125, 42
"""Above these, weights with no unit look like pounds."""

Options = dict[str, Any]


def match_patients(
    table: Path, folder: Path, scans: Sequence[FoundScan], notice: Callable[[str], None]
) -> dict[str, Options]:
    """Each scan's ``measure_l3`` keywords, by its name.

    What could give a scan wrong values is refused, all at once. What only leaves one without values goes to ``notice``.
    """
    sheet = read_sheet(table)
    index = _Index(folder, scans, sheet)
    matched: dict[str, tuple[int, Options]] = {}
    faults, unmatched, repeated = [], [], []
    for number, cells in sheet.rows.items():
        who = " ".join(cells[key] for key in ("scan", "patient_id", "date", "accession") if key in cells)
        row = f"row {number} ({who or 'no scan or ID'})"
        try:
            if (scan := index.find(cells)) is None:
                if "\ufffd" in who:
                    raise ValueError("its letters cannot be read. Save the table as CSV UTF-8 or xlsx.")
                unmatched.append(row)
                continue
            options = read_options(cells, sheet.units)
        except ValueError as error:
            faults.append(f"{row}: {error}")
            continue
        first, earlier = matched.setdefault(scan.name, (number, options))
        if earlier != options:
            faults.append(f"{row}: a duplicate of row {first}, with other values. Keep one of them.")
        elif first != number:
            repeated.append(row)

    weighed = [(sheet.rows[number]["weight"], row) for number, row in matched.values() if "weight_kg" in row]
    unitless = [row for text, row in weighed if text[-1].isdigit() and not sheet.units["weight"]]
    if unitless and _look_like_pounds(unitless, sheet):
        faults.append("The weights could be in kg or pounds. Put the unit in the heading, as in `Weight (kg)`.")
    if faults:
        raise InputError(f"Cannot use {table}:" + _listed(faults, "\n  "))
    if not matched:
        raise InputError(
            f"No row of {table} matches a scan. Give each scan's path within the folder, such as `{scans[0].name}`, "
            "in a column `scan`, or its patient ID."
        )
    remarks = {
        "These rows match no scan:": unmatched,
        "These rows are duplicates, with the same values:": repeated,
        "These scans have no row, so only their own headers are used:": [
            s.name for s in scans if s.name not in matched
        ],
        "These columns are not used:": sheet.unused,
    }
    for remark, items in remarks.items():
        if items:
            notice(f"{table.name}: {remark}{_listed(items, ' ', ',')}")
    if unitless:
        notice(f"{table.name}: The weights have no unit, and are taken as kg.")
    return {name: options for name, (_, options) in matched.items()}


def _listed(items: Sequence[str], before: str, between: str = "") -> str:
    more = [f"and {len(items) - NAMED} more"] if len(items) > NAMED else []
    return between.join(before + item for item in [*items[:NAMED], *more])


def _look_like_pounds(rows: Sequence[Options], sheet: Sheet) -> bool:
    bmis = [row["weight_kg"] / (row["height_cm"] / 100) ** 2 for row in rows if row.get("height_cm")]
    heights = [sheet.units.get("height", ""), *(cells.get("height", "") for cells in sheet.rows.values())]
    if sheet.mentions_pounds or any(re.search(r"in|ft|['’\"]", height) for height in heights):
        return True
    return median(bmis) > HIGHEST_MEDIAN_BMI if bmis else median(row["weight_kg"] for row in rows) > HEAVIEST_MEDIAN_KG


class _Index:
    """The scans by each way in which a row may name them."""

    def __init__(self, folder: Path, scans: Sequence[FoundScan], sheet: Sheet) -> None:
        self._scans = {scan.name: scan for scan in scans}
        self._prefixes = [_path(f"{start}") + "/" for start in (folder.absolute(), folder.absolute().name)]
        self._by: dict[tuple[str, str], list[FoundScan]] = defaultdict(list)
        for scan in scans:
            parts = _path(scan.name).split("/")
            stem = re.sub(r"\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|zip)$", "", parts[-1])
            folders = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            # A file has no ID inside, so any part of its path stands for one. Further down, a mere number may be
            # that of a visit or a series.
            top, *lower = *parts[:-1], stem
            ids = [scan.patient_id] if scan.patient_id else [top, *(part for part in lower if not part.isdecimal())]
            aliases = {
                "scan": [*folders, "/".join([*parts[:-1], stem]), re.sub(r" ?#\w+$", "", "/".join(parts))],
                "patient_id": ids,
                "accession": [scan.accession or ""],
            }
            for column, names in aliases.items():
                for form in {form for name in names if name for form in (_plain(name), _plain(name).lstrip("0"))}:
                    self._by[column, form].append(scan)
        self._date_orders = _date_orders(cells["date"] for cells in sheet.rows.values() if "date" in cells)

    def find(self, cells: dict[str, str]) -> FoundScan | None:
        """The one scan that a row names. Raises ValueError where it could be several."""
        if cells.get("scan") in self._scans:
            return self._scans[cells["scan"]]
        if "scan" in cells:
            path = _path(cells["scan"])
            spellings = [path, *(path.removeprefix(prefix) for prefix in self._prefixes)]
            found = next((found for name in spellings if (found := self._named("scan", name))), [])
        else:
            column = "patient_id" if "patient_id" in cells else "accession"
            found = self._named(column, cells[column]) if column in cells else []
        if "accession" in cells:
            same = _plain(cells["accession"]).lstrip("0")
            found = [scan for scan in found if not scan.accession or _plain(scan.accession).lstrip("0") == same]
        if "date" in cells and any(scan.study_date for scan in found):
            dates = {read_date(cells["date"])[order] for order in self._date_orders}
            found = [scan for scan in found if not scan.study_date or scan.study_date in dates]
        if len(found) > 1:
            found = [scan for scan in found if not is_label_map(scan.path)] or found
        if len(found) > 1:
            raise ValueError(
                f"it fits {len(found)} scans, such as `{found[0].name}` and `{found[1].name}`. Tell them apart by a "
                "`date` written as YYYY-MM-DD, an `accession` number or the `scan`."
            )
        return found[0] if found else None

    def _named(self, column: str, text: str) -> list[FoundScan]:
        """Leading zeros count where the table has kept them. A cell without any fits a name with any number of them."""
        name = _plain(text)
        return self._by.get((column, name)) or self._by.get((column, name.lstrip("0")), [])


def _date_orders(column: Iterable[str]) -> set[int]:
    """Which of ``read_date``'s readings hold: one date such as 25/03/2020 settles it for the whole column."""
    pairs = [match.groups() for text in column if (match := re.match(r"(\d\d?)\D(\d\d?)\D", text))]
    return {order for pair in pairs for order in (0, 1) if int(pair[order]) > 12} or {0, 1}


def _plain(text: str) -> str:
    return whole(unicodedata.normalize("NFKC", text).strip().casefold())


def _path(text: str) -> str:
    return "/".join(part for part in re.split(r"[/\\]", _plain(text)) if part not in ("", "."))

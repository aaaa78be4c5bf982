"""``results.csv`` and the report, both made afresh from the ledger and the users' verdicts."""

import warnings
from collections.abc import Callable
from contextlib import suppress

from cttissue.cohort.decisions import EXCLUDED, read_decisions
from cttissue.cohort.folder import CASES, REPORT, RESULTS, Ledger, Row
from cttissue.cohort.report import match_pictures, write_report
from cttissue.errors import InputError
from cttissue.l3.flags import ROUTINE
from cttissue.l3.measures import MAIN_MEASURES
from cttissue.reports.tables import write_csv

WHILE_LOCKED = "results-new.csv"
FIRST_COLUMNS = (
    "scan", "code", "status", "message", "needs_review", "review", "flags", "level", "slice", "position_mm",
    "confidence", *MAIN_MEASURES, "smi_cm2_m2", "patient_id", "accession", "study_date",
)  # fmt: skip

Notice = Callable[[str], None]
"""Called with each remark that the user should read."""


def warn(remark: str) -> None:
    """The default notice."""
    warnings.warn(remark, stacklevel=2)


def cohort_rows(ledger: Ledger) -> list[Row]:
    """A row for each scan, by code."""
    rows = []
    for identity, record in ledger.entries():
        decisions = read_decisions(ledger.output / CASES / identity["code"])
        row = record["l3"]["row"] if "l3" in record else {"status": "pending"}
        tissues = record.get("tissues", {}).get("row", {})
        row = {"message": f"Tissues: {tissues['message']}"} | row if "message" in tissues else row | tissues
        # Accepting a case pins its slice. Where there was none to pin, a new model may yet find one that nobody saw.
        stands = decisions.verdict == EXCLUDED or decisions.slice is not None or row.get("slice") is None
        review = decisions.verdict if stands else None
        if review == EXCLUDED:  # no numbers, so that none gets into an analysis by oversight
            kept = {name: row[name] for name in ("flags", "version", "model") if name in row}
            row = kept | {"status": EXCLUDED, "message": "Excluded on review."}
        elif row["status"] == "level_not_in_scan":
            row = {"message": f"{row['level']} is not in the scan."} | row
        doubtful = row["status"] == "level_not_in_scan" or not ROUTINE.issuperset(row.get("flags", ()))
        rows.append({"message": ""} | identity | row | {"review": review, "needs_review": doubtful and not review})
    return rows


def doubtful_first(rows: list[Row]) -> list[Row]:
    """Doubtful numbers, the least confident first; then the cases with none, the sound ones and the reviewed ones."""

    def rank(row: Row) -> tuple[bool, bool, bool, float]:
        confidence = 1 if row.get("confidence") is None else row["confidence"]
        # Among cases to review the measured ones lead, as their numbers would enter the study. Elsewhere they follow.
        later = (row["status"] == "ok") != row["needs_review"]
        return bool(row["review"]), not row["needs_review"], later, confidence

    return sorted(rows, key=rank)


def write_results(ledger: Ledger, notice: Notice) -> list[Row]:
    """Write the table and the report, and return the rows."""
    rows = cohort_rows(ledger)
    try:
        write_csv(ledger.output / RESULTS, rows, FIRST_COLUMNS)
    except InputError:
        write_csv(ledger.output / WHILE_LOCKED, rows, FIRST_COLUMNS)
        notice(
            f"{RESULTS} is held by another program and is out of date. The new table is {WHILE_LOCKED} beside it. "
            f"Close {RESULTS}, and the next run or review step will renew it."
        )
    else:
        with suppress(OSError):
            (ledger.output / WHILE_LOCKED).unlink()
    match_pictures(ledger.output, rows)
    write_report(ledger.output / REPORT, doubtful_first(rows))
    return rows

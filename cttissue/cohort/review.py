"""Going through a batch's cases: list them, open one, and save a slice, labels or a verdict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cttissue.cohort.case import Case
from cttissue.cohort.decisions import ACCEPTED, VERDICTS, Decisions
from cttissue.cohort.folder import Row, open_ledger
from cttissue.cohort.results import Notice, cohort_rows, doubtful_first, warn, write_results
from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.volume import Volume
from cttissue.l3.choice import check_slice
from cttissue.l3.result import L3Result
from cttissue.learning.modelfile import Model
from cttissue.reports.edits import digest


@dataclass(frozen=True, eq=False)
class OpenCase:
    """A case as it stands, with all that ``analyse_l3`` needs to measure it again in the same way."""

    volume: Volume
    result: L3Result
    patient: dict[str, Any]
    """What the patients table says, as keywords of ``analyse_l3``."""
    model: Model
    level: str
    row: Row

    @property
    def slice(self) -> int | None:
        """None where the level is not in the scan."""
        return self.result.slice

    @property
    def labels(self) -> NDArray[np.uint8] | None:
        """(rows, columns), for the measured slice."""
        return self.result.labels


def list_cases(output: PathLike, flagged_only: bool = False) -> list[Row]:
    """The rows of a batch's table, the doubtful ones first. ``flagged_only`` keeps those that wait for review."""
    with open_ledger(output) as ledger:
        return [row for row in doubtful_first(cohort_rows(ledger)) if row["needs_review"] or not flagged_only]


def open_case(output: PathLike, code: str) -> OpenCase:
    """Read a case's scan, with its current slice and labels. Nothing is written."""
    with open_ledger(output) as ledger:
        case = Case(ledger.task(code), ledger.record(code))
        row = _row(cohort_rows(ledger), code)
    case.check_same_scan("l3")
    result = case.measure()
    return OpenCase(case.scan.volume, result, case.patient, case.model, case.level, row)


def save_review(
    output: PathLike,
    code: str,
    *,
    slice: int | None = None,
    labels: NDArray[np.uint8] | None = None,
    verdict: str | None = None,
    notice: Notice = warn,
) -> Row:
    """Save one step of a review, renew the table and the report, and return the case's new row.

    ``slice`` moves the level, and ``labels`` (rows, columns) correct that slice or else the current one. ``verdict`` is
    ``"accepted"``, ``"excluded"``, or ``""`` to take one back. What is None stays as it is. A refusal changes nothing.
    """
    if verdict not in (None, "", *VERDICTS):
        raise InputError(f"There is no verdict {verdict!r}. Choose {' or '.join(VERDICTS)}.")
    with open_ledger(output) as ledger:
        case = Case(ledger.task(code), ledger.record(code))
        decisions = case.decisions
        if verdict is not None:
            decisions = replace(decisions, verdict=verdict or None)
        if slice is None and labels is None and verdict != ACCEPTED:
            decisions.write(case.task.folder)  # needs no scan, so that an unreadable one can be excluded too
        else:
            _save_measured(case, decisions, slice, labels)
            ledger.save({code: case.record})
        return _row(write_results(ledger, notice), code)


def _save_measured(case: Case, decisions: Decisions, k: int | None, labels: NDArray[np.uint8] | None) -> None:
    case.check_same_scan("l3")
    volume = case.scan.volume
    # Labels edited in another program become the review's own, and their files are kept under other names.
    if edited := case.edited_files("l3"):
        decisions = _pinned(decisions, case.measure())
    if k is not None:
        decisions = replace(decisions, slice=check_slice(volume, k))
    if labels is not None:
        k = decisions.slice if decisions.slice is not None else case.measure(decisions).slice
        if k is None or labels.shape != volume.hu.shape[1:]:
            raise InputError(
                f"The labels have the shape {labels.shape}. Give a slice and its {volume.hu.shape[1:]} labels."
            )
        decisions = decisions.with_labels(k, labels)
    result = case.measure(decisions)
    if decisions.verdict == ACCEPTED and str(result.slice) not in decisions.labels:
        decisions = _pinned(decisions, result)  # so that a later model cannot change what was accepted
    decisions.write(case.task.folder)
    case.decisions = decisions
    for file in edited:
        file.replace(file.with_name(f"edited-{digest(file)[:8]}-{file.name}"))
    case.save_l3(result)


def _pinned(decisions: Decisions, result: L3Result) -> Decisions:
    return (
        decisions
        if result.slice is None or result.labels is None
        else decisions.with_labels(result.slice, result.labels)
    )


def _row(rows: list[Row], code: str) -> Row:
    return next(row for row in rows if row["code"] == code)

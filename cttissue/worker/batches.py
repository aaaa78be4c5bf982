"""Operations on a batch folder and on tables."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from cttissue.progress import Progress
from cttissue.reports.tables import write_csv


def save_table(progress: Progress, rows: list[dict[str, Any]], path: str) -> None:
    """Write a CSV file."""
    write_csv(path, rows)


def run(progress: Progress, folder: str, output: str, **options: Any) -> dict[str, Any]:
    """Run a batch, and give its summary and what the user should know."""
    from cttissue.cohort.batch import run_batch

    # Child processes must find the private packages first, but Slicer's launcher would put its own before them.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    if Path(sys.executable).stem == "PythonSlicer":
        sys.executable = psutil.Process().exe()
    notices: list[str] = []

    def report(fraction: float, doing: str) -> None:
        progress(fraction, "\n".join([*notices, doing]))

    result = run_batch(folder, output, **options, notice=notices.append, progress=report)
    return {"summary": result.summary, "notices": notices}


def cases(progress: Progress, output: str, flagged_only: bool) -> list[dict[str, Any]]:
    """The rows of a batch's table, the doubtful ones first."""
    from cttissue.cohort.review import list_cases

    return list_cases(output, flagged_only)


def open_case(progress: Progress, output: str, code: str) -> dict[str, Any]:
    """A case's scan and labels, with all that is needed to measure it as the batch did."""
    from cttissue.cohort import review
    from cttissue.cohort.folder import model_file
    from cttissue.worker.scans import sent

    progress(0, "Reading the case")
    case = review.open_case(output, code)
    return {
        "scan": sent(case.volume),
        "slice": case.slice,
        "chosen": case.slice if case.result.confidence is None else None,
        "labels": case.labels,
        "corrected": case.result.corrected,
        "patient": case.patient,
        "level": case.level,
        "model": model_file(Path(output), case.model.digest),
    }


def save_review(
    progress: Progress,
    output: str,
    code: str,
    slice: int | None = None,
    labels: NDArray[np.uint8] | None = None,
    verdict: str | None = None,
) -> dict[str, Any]:
    """Save one step of a review. Gives the case's new row, and what the user should know."""
    from cttissue.cohort import review

    notices: list[str] = []
    row = review.save_review(output, code, slice=slice, labels=labels, verdict=verdict, notice=notices.append)
    return {"row": row, "notices": notices}

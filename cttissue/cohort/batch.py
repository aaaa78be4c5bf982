"""``cttissue batch``: measure every scan under a folder, and go on where an earlier run stopped."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from cttissue import __version__
from cttissue.cohort.case import run_case
from cttissue.cohort.folder import CASES, REPORT, Ledger, Record, Row, Task, check_folder, model_file, open_ledger
from cttissue.cohort.pool import Ended, run_here, run_on_dask, worker_count
from cttissue.cohort.report import summarise
from cttissue.cohort.results import Notice, warn, write_results
from cttissue.cohort.steps import current_steps, failure
from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable
from cttissue.imaging.finding import find_scans
from cttissue.imaging.formats import is_image_file
from cttissue.l3.choice import check_level
from cttissue.learning.modelfile import ModelSource, load_model
from cttissue.progress import Progress, part, silent
from cttissue.reports.edits import DIGESTS, read_record
from cttissue.reports.l3 import LABELS, RESAMPLED, RESULT

WORKER_BYTES, TISSUE_WORKER_BYTES = 1.5e9, 2e9
RESULTS_EVERY_S = 60
CRASHED = "The scan ended its worker process more than once, as a lack of memory does. The next run tries it again."


@dataclass(frozen=True)
class BatchResult:
    """What a run has left in ``results.csv``."""

    rows: list[Row]
    worked_on: int
    """The scans that this run had to do. The others were up to date."""

    @property
    def summary(self) -> str:
        """The counts, in words."""
        return f"{summarise(self.rows)} {len(self.rows) - self.worked_on} needed no new work."


def run_batch(
    folder: PathLike,
    output: PathLike,
    *,
    patients: PathLike | None = None,
    tissues: bool = False,
    level: str = "L3",
    model: ModelSource = None,
    tissues_model: ModelSource = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    notice: Notice = warn,
    progress: Progress = silent,
) -> BatchResult:
    """Measure a level in every scan under ``folder``, and with ``tissues`` label the whole of each.

    ``patients`` is a CSV or xlsx table. ``jobs`` processes do the work, by default as many as cores and memory allow,
    or else the Dask cluster at ``scheduler``. A scan that fails gets its cause in its row, and the rest go on.
    """
    folder, output, level = Path(folder).absolute(), Path(output).absolute(), check_level(level)
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError(
            f"Cannot run {jobs} jobs. Give 1 or more, or leave the number to the scheduler if there is one."
        )
    check_writable(output / REPORT)
    check_folder(output)
    models = [load_model(model, "l3"), *([load_model(tissues_model, "tissues")] if tissues or tissues_model else [])]
    scans = find_scans(folder, skip=output / CASES, progress=part(progress, 0, 0))
    scans = [scan for scan in scans if not _is_our_output(scan.path)]
    if not scans:
        raise InputError(f"{folder} holds no scan. Give a folder with DICOM, NIfTI, NRRD or MetaImage files.")
    given = {}
    if patients is not None:
        from cttissue.cohort.patients import match_patients

        given = match_patients(Path(patients), folder, scans, notice)

    digests = {str(each.job): each.digest for each in models}
    for each in models:
        if not (copy := model_file(output, each.digest)).exists():
            each.save(copy)
    with open_ledger(output, create=True) as ledger:
        if gone := sorted({entry["scan"] for entry, _ in ledger.entries()} - {scan.name for scan in scans}):
            notice(
                f"{len(gone)} scans of the last run, such as {gone[0]}, are no longer in {folder}. They leave the "
                "table; their results and reviews are kept, and return if the scans do."
            )
        tasks = ledger.enrol(scans, [{"level": level} | given.get(scan.name, {}) for scan in scans], digests)
        if strays := sorted(filter(_is_stray, output.glob(f"{CASES}/*/*"))):
            notice(
                f"Label files under names of your own, such as {strays[0]}, are not measured. "
                "To have corrections measured, name the file labels.nii.gz or labels.seg.nrrd."
            )
        waiting = _out_of_date(ledger, tasks)
        if scheduler and waiting:
            work = run_on_dask(run_case, waiting, scheduler)
        else:
            work = run_here(
                run_case, waiting, jobs or worker_count(TISSUE_WORKER_BYTES if models[1:] else WORKER_BYTES)
            )
        try:
            with closing(work):
                _follow(ledger, work, len(waiting), models[0].identity, progress)
        except BaseException:
            with suppress(InputError):  # on a full disk; the ledger has it all
                write_results(ledger, notice)
            raise
        return BatchResult(write_results(ledger, notice), len(waiting))


def _is_our_output(path: Path) -> bool:
    """Labels or a resampled scan that an earlier run left among the scans. The second would count its patient twice."""
    if path.name in (LABELS, RESAMPLED) and DIGESTS in read_record(path.with_name(RESULT)):
        return True
    stem = re.sub(r"\.(nii\.gz|nii|nrrd|mha)$", "", path.name.removesuffix(f"_{RESAMPLED}"))
    written = read_record(path.parent / f"{stem}_{RESULT}").get(DIGESTS, {})
    return path.name in written or (bool(written) and path.name.endswith(RESAMPLED))


def _is_stray(file: Path) -> bool:
    return (
        is_image_file(file)
        and not file.name.startswith(("labels.", "tissues.", "edited-"))
        and not file.name.endswith(RESAMPLED)
    )


def _out_of_date(ledger: Ledger, tasks: list[Task]) -> list[tuple[Task, Record]]:
    """The cases with work to do. Their old results leave the ledger first, so that a stopped run never shows them."""
    waiting, changed = [], {}
    for task in tasks:
        record = ledger.record(task.code)
        if (current := current_steps(task, record)) != record:
            changed[task.code] = current
        if task.models.keys() - current.keys():
            waiting.append((task, current))
    ledger.save(changed)
    return waiting


def _follow(
    ledger: Ledger, work: Iterator[Ended[tuple[Task, Record], Record]], total: int, model: str, progress: Progress
) -> None:
    """Record each case as it ends. A row without numbers says what made it too."""
    done, written_at = 0, time.monotonic()
    for ended in work:
        for (task, before), answer in ended:
            record = answer or {step: failure(CRASHED) for step in task.models} | before
            for name, value in ("version", __version__), ("model", model):
                record["l3"]["row"].setdefault(name, value)
            ledger.save({task.code: record})
        done += len(ended)
        progress(done / total, f"{done} of {total} scans")
        if ended and time.monotonic() - written_at > RESULTS_EVERY_S:
            write_results(ledger, lambda remark: None)
            written_at = time.monotonic()

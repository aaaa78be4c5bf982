"""The work on one case, as a worker or a review does it. The user's own choices and labels always win."""

import errno
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from cttissue.classes import COMPOSITION
from cttissue.cohort.decisions import Decisions, read_decisions
from cttissue.cohort.folder import Record, Row, Task
from cttissue.cohort.report import write_picture
from cttissue.cohort.steps import LABEL_FILES, RESULT_FILES, failure, label_files, scan_stamps, step_key
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.files import whole_files
from cttissue.imaging.labels import read_labels
from cttissue.l3.analysis import analyse_l3
from cttissue.l3.level import Spine
from cttissue.l3.result import L3Result, table_row
from cttissue.learning.modelfile import Model, load_model
from cttissue.reports.edits import is_edited, read_record
from cttissue.reports.l3 import LABELS, OVERVIEW, RESAMPLED, read_for_level, write_l3
from cttissue.reports.tissues import label_tissues, write_tissues
from cttissue.tissues.measures import tissue_table

PATIENT = "sex", "age_years", "height_cm", "weight_kg"
OTHER_FILES = {"l3": (OVERVIEW, RESAMPLED), "tissues": ("tissues_*.csv", "tissues_*.png", "tissues_resampled_scan.*")}

# A batch's copy of a model is named by its digest, so it never changes.
_cached_model = lru_cache(maxsize=2)(load_model)


def run_case(job: tuple[Task, Record]) -> Record:
    """Do the steps that the record lacks. Only a full disk raises: every other fault goes into the record."""
    case = Case(*job)
    for step in case.task.models:
        if step in case.record:
            continue
        try:
            if step == "l3":
                case.save_l3(case.measure())
            else:
                case.label_tissues()
        except Exception as error:  # one bad scan must never stop the rest
            cause = error.__cause__ or error.__context__ or error
            if (number := getattr(cause, "errno", None)) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise InputError(
                    f"The disk of {case.task.output} is full. Make room and run the same command."
                ) from None
            case.save_fault(step, error, passing=number is not None or isinstance(cause, MemoryError))
    return case.record


class Case:
    """One scan of a batch, with its record and its folder."""

    def __init__(self, task: Task, record: Record) -> None:
        self.task, self.record = task, dict(record)
        self.patient = {name: task.options[name] for name in PATIENT if name in task.options}
        self.decisions, self._stamps = read_decisions(task.folder), scan_stamps(task)

    @cached_property
    def level(self) -> str:
        """The batch's level, unless the user has worked on this case: their slice stands for the level of that time."""
        return self.record["l3_seen"]["level"] if self._seen_l3() else self.task.options["level"]

    @cached_property
    def model(self) -> Model:
        """The L3 model."""
        return _cached_model(self.task.model("l3"), "l3")

    @property
    def scan(self) -> Scan:
        """The scan, read on first use."""
        return self._scan_and_spine[0]

    @cached_property
    def _scan_and_spine(self) -> tuple[Scan, Spine | None]:
        return read_for_level(self.task.scan, self.task.options.get("series"), self.model, self.level)

    def edited_files(self, step: str) -> list[Path]:
        """The step's label files that hold a user's work from outside the review, the newest first."""
        result = read_record(self.task.folder / RESULT_FILES[step])
        files = label_files(self.task.folder, step)
        # `cttissue l3` may have written into this folder too, with --labels or --slice. It records no code.
        moved = result.get("slice") != result.get("automatic", {}).get("slice")
        theirs = "code" not in result and (moved or result.get("corrected"))
        edited = [file for file in files if is_edited(file, result) or (theirs and file.is_file())]
        return sorted(edited, key=lambda file: -file.stat().st_mtime_ns)

    def measure(self, decisions: Decisions | None = None) -> L3Result:
        """The result as the case stands, or else under these decisions alone.

        A slice or labels that equal the model's own do not count as a correction.
        """
        if self._seen_l3():
            self.check_same_scan("l3")
        scan, spine = self._scan_and_spine
        analyse = partial(analyse_l3, scan, model=self.model, level=self.level, spine=spine, **self.patient)
        if decisions is None and (edited := self.edited_files("l3")):
            result = analyse(labels=read_labels(edited[0], scan.volume, COMPOSITION))
            own = self.measure(Decisions(slice=result.slice))
            return own if np.array_equal(own.labels, result.labels) else result  # type: ignore[arg-type]
        decisions = decisions or self.decisions
        result = analyse(slice=self.task.options.get("slice") if decisions.slice is None else decisions.slice)
        if result.automatic and result.automatic.slice == result.slice:
            result = analyse()
        labels = decisions.labels_on(decisions.slice, scan.volume.hu.shape[1:])
        if labels is not None and not np.array_equal(labels, result.labels):  # type: ignore[arg-type]
            # Given as a volume, not with a slice, labels on the slice that was found keep its confidence and flags.
            whole = np.zeros(scan.volume.hu.shape, np.uint8)
            whole[decisions.slice] = labels
            result = analyse(labels=whole)
        return result

    def save_l3(self, result: L3Result) -> None:
        """Write the result's files, and record its row."""
        # Free text and dates can identify a patient, so they go into results.csv alone.
        anonymous = replace(result, info=replace(result.info, series=None, study_date=None))
        with self._replacing("l3") as scratch:
            edited = self.task.folder / LABELS in self.edited_files("l3")
            write_l3(anonymous, self.scan.volume, scratch, keep_labels=edited, code=self.task.code)
            write_picture(scratch / OVERVIEW, self.task.output, self.task.code)
        chosen = result.automatic is not None and result.automatic.slice != result.slice
        self.record["l3_seen"] = {"pixels": self._pixels(), "level": self.level}
        self._done("l3", table_row(result.to_json()) | {"slice_chosen": chosen})

    def label_tissues(self) -> None:
        """Label the whole scan, or measure its edited labels, and record each tissue's volume and mean HU."""
        model, volume = _cached_model(self.task.model("tissues"), "tissues"), self.scan.volume
        if edited := self.edited_files("tissues"):
            self.check_same_scan("tissues")
            table = tissue_table(volume, read_labels(edited[0], volume, model.classes), model.classes)
        else:
            given = {name: self.record["l3"]["row"].get(name) for name in ("sex", "age_years")}
            result = label_tissues(replace(volume, info=replace(volume.info, series=None)), model=model, **given)
            with self._replacing("tissues") as scratch:
                write_tissues(result, scratch / LABEL_FILES["tissues"][0])
            table = result.table
        self.record["tissues_seen"] = {"pixels": self._pixels()}
        row = {f"tissue_{row['name']}_{unit}": row[unit] for row in table for unit in ("volume_ml", "mean_hu")}
        self._done("tissues", row | {"tissues_model": model.identity, "tissues_corrected": bool(edited)})

    def save_fault(self, step: str, error: Exception, *, passing: bool) -> None:
        """Record why a step gave no result, and remove an earlier one that would pass for it."""
        self._remove_ours(step)
        if not isinstance(error, InputError):
            self.record[step] = failure(f"Unexpected {type(error).__name__}: {error}")
        elif passing:
            self.record[step] = failure(str(error))
        else:
            self._done(step, {"status": "refused", "message": str(error)})

    def _done(self, step: str, row: Row) -> None:
        self.record[step] = {"key": step_key(self.task, step, self._stamps, self.decisions), "row": row}

    def _seen_l3(self) -> bool:
        """Whether the user has worked on an earlier result."""
        return "l3_seen" in self.record and bool(self.decisions.slice is not None or self.edited_files("l3"))

    def _pixels(self) -> list[int]:
        hu = self.scan.volume.hu
        return [*hu.shape, zlib.crc32(hu[:, ::8, ::8].tobytes())]

    def check_same_scan(self, step: str) -> None:
        """Refuse a scan whose voxels are not those that the user saw, since their slice and labels would not fit."""
        if (seen := self.record.get(f"{step}_seen")) and seen["pixels"] != self._pixels():
            raise InputError(
                "The scan or its series has changed since it was measured, so a review or edited labels would not fit. "
                f"Restore it, or delete {self.task.folder} and run the batch again."
            )

    def _remove_ours(self, step: str) -> None:
        """Remove a step's files, the labels first, unless a user has edited those."""
        labels = set(LABEL_FILES[step]) - {file.name for file in self.edited_files(step)}
        for pattern in (*labels, RESULT_FILES[step], *OTHER_FILES[step]):
            for file in self.task.folder.glob(pattern):
                file.unlink()

    @contextmanager
    def _replacing(self, step: str) -> Iterator[Path]:
        """Give a scratch folder for a step's files, which then replace its old ones.

        The result file, which vouches for the labels, moves while there are none. So wherever a kill falls, our own
        labels never look edited.
        """
        folder = self.task.folder
        for abandoned in folder.glob(".partial-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with whole_files(folder) as scratch:
            yield scratch
            self._remove_ours(step)
            (scratch / RESULT_FILES[step]).replace(folder / RESULT_FILES[step])

"""Which of a case's two steps, ``l3`` and ``tissues``, are out of date."""

import hashlib
import json
from pathlib import Path
from typing import Any

from cttissue.cohort.decisions import Decisions, read_decisions
from cttissue.cohort.folder import Record, Task
from cttissue.imaging.formats import is_image_file

LABEL_FILES = {"l3": ("labels.nii.gz",), "tissues": ("tissues.nii.gz", "tissues.seg.nrrd")}
RESULT_FILES = {"l3": "result.json", "tissues": "tissues_result.json"}

Stamp = tuple[str, int, int] | None
"""A file's name, size and time; None if it is absent."""


def label_files(folder: Path, step: str) -> list[Path]:
    """A step's own label files, then those that an editor has saved under the same name in another format."""
    own = [folder / name for name in LABEL_FILES[step]]
    others = folder.glob(own[0].name.partition(".")[0] + ".*")
    return own + sorted(file for file in others if is_image_file(file) and file not in own)


def scan_stamps(task: Task) -> list[Stamp]:
    """Take these before the scan is read, so that a file that is still being copied counts as changed."""
    return [_stamp(file) for file in task.scan.files]


def step_key(task: Task, step: str, scan: list[Stamp], decisions: Decisions) -> str:
    """A digest of all that a step's result rests on: the scan, the model, the options and the user's work."""
    files = list(map(_stamp, label_files(task.folder, step))), (task.folder / RESULT_FILES[step]).exists()
    if step == "l3":
        options = [task.options, decisions.slice, decisions.labels]
    else:
        options = [task.options.get(name) for name in ("series", "sex", "age_years", "level")]
    return hashlib.sha256(json.dumps([scan, task.models[step], options, files], sort_keys=True).encode()).hexdigest()


def current_steps(task: Task, record: Record) -> Record:
    """The record without the steps that must be done again, or are no longer wanted."""
    scan, decisions = scan_stamps(task), read_decisions(task.folder)
    keys = {step: step_key(task, step, scan, decisions) for step in task.models.keys() & record.keys()}
    return {name: part for name, part in record.items() if name not in LABEL_FILES or part["key"] == keys.get(name, "")}


def failure(message: str) -> dict[str, Any]:
    """The record of a step that went wrong through no fault of its input. With no key, the next run tries it again."""
    return {"key": None, "row": {"status": "failed", "message": message}}


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return file.name, status.st_size, status.st_mtime_ns

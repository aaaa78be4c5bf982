"""Folders of labelled cases, for training and scoring."""

import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import COMPOSITION, TISSUES, UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.labels import read_labels
from cttissue.imaging.reading import read_scan
from cttissue.imaging.volume import Volume

SCAN_NAMES = ("ct.nii.gz", "ct.nii", "ct.nrrd", "ct.mha", "ct.dcm", "ct")
LABEL_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".mha", ".tag")
FOLDS = 3

Kind = Literal["tissues", "composition"]
CLASSES: dict[Kind, tuple[LabelClass, ...]] = {"tissues": TISSUES, "composition": COMPOSITION}


@dataclass(frozen=True)
class Case:
    """A folder with a scan, and any of ``tissues`` labels, ``composition`` labels and ``levels.json``."""

    folder: Path
    patient: str

    @property
    def name(self) -> str:
        """The folder's name."""
        return self.folder.name

    def volume(self) -> Volume:
        """Read the scan."""
        return read_scan(next(self.folder / name for name in SCAN_NAMES if (self.folder / name).exists()))

    def label_file(self, kind: Kind) -> Path | None:
        """The file with this kind of labels, if there is one."""
        return next((path for suffix in LABEL_SUFFIXES if (path := self.folder / f"{kind}{suffix}").is_file()), None)

    def labels(self, kind: Kind, volume: Volume) -> NDArray[np.uint8] | None:
        """Read the labels onto the working grid; 255 is not labelled."""
        path = self.label_file(kind)
        return read_labels(path, volume, CLASSES[kind], outside=UNLABELLED) if path else None

    def levels(self) -> dict[str, float]:
        """The slice through the middle of each marked vertebra."""
        path = self.folder / "levels.json"
        if not path.is_file():
            return {}
        try:
            return {name: float(k) for name, k in json.loads(path.read_bytes())["slice"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f'Cannot read {path} ({error}). Write it as {{"slice": {{"L3": 49.5}}}}.') from error


def find_cases(folder: PathLike) -> list[Case]:
    """The cases in a folder, or the one that it is, by name.

    An optional ``sources.csv``, with the columns ``case`` and ``patient``, says which cases show the same patient.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give a folder that holds a folder for each case.")
    patients = {}
    if (folder / "sources.csv").is_file():
        with (folder / "sources.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
            patients = {row.get("case"): row.get("patient") for row in csv.DictReader(file)}
    cases = [
        Case(path, patients.get(path.name) or path.name)
        for path in [folder, *sorted(folder.iterdir())]
        if any((path / name).exists() for name in SCAN_NAMES)
    ]
    if not cases:
        raise InputError(f"{folder} holds no case. Give each case a folder with ct.nii.gz and its labels.")
    return cases


def folds(cases: Sequence[Case]) -> list[int]:
    """Each case's fold. Patients are dealt out in turn, so cases added at the end leave the others where they were."""
    patients = list(dict.fromkeys(case.patient for case in cases))
    return [patients.index(case.patient) % FOLDS for case in cases]

"""The training cases: public scans, the labels that came with them, and this project's further labels."""

import argparse
import csv
import shutil
from pathlib import Path

import numpy as np

from cttissue.classes import UNLABELLED
from cttissue.imaging.labels import read_labels
from cttissue.imaging.writing import write_labels
from cttissue.learning.cases import CLASSES, Case, find_cases

HERE = Path(__file__).parent


def options(description: str) -> argparse.Namespace:
    """Parse the command line that the training scripts share."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trunk", type=Path, help="the folder of labelled trunk scans")
    parser.add_argument("--more", type=Path, help="a folder with CASE/ct.nii.gz for each row of sources.csv")
    parser.add_argument("--work", type=Path, default=Path("build/training"), help="for cases and checkpoints")
    return parser.parse_args()


def assemble(trunk: Path, more: Path | None, folder: Path) -> list[Case]:
    """Lay out under ``folder`` the cases of ``trunk``, then those of sources.csv, whose scans are in ``more``."""
    sources = find_cases(trunk)
    if more:
        with (HERE / "sources.csv").open(encoding="utf-8", newline="") as file:
            sources += [Case(more / row["case"], row["patient"]) for row in csv.DictReader(file)]
    return [
        _with_our_labels(source, folder / source.name, own_labels=source.folder.parent == trunk) for source in sources
    ]


def _with_our_labels(source: Case, folder: Path, *, own_labels: bool) -> Case:
    case, ours = Case(folder, source.patient), HERE / "labels" / source.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path in source.folder.glob("*.*" if own_labels else "ct.nii.gz"):
        shutil.copyfile(path, folder / path.name)
    if (ours / "levels.json").exists():
        shutil.copyfile(ours / "levels.json", folder / "levels.json")
    volume = case.volume()
    for kind, classes in CLASSES.items():
        if (path := ours / f"{kind}.nii.gz").exists():
            added, given = read_labels(path, volume, classes), case.labels(kind, volume)
            merged = added if given is None else np.where(given == UNLABELLED, added, given)
            write_labels(merged, volume, folder / path.name, classes)
    return case

"""What every recipe for scans needs: its cases, their labelled slices, checkpoints and a summary."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import UNLABELLED
from cttissue.errors import InputError
from cttissue.learning.cases import Case, Kind

MAX_SLICES_A_CASE = 24


def check_recipe(recipe: str | None, base: object, steps: int | None) -> None:
    """Refuse an unknown recipe, and any recipe or steps on top of a base."""
    if recipe not in (None, "default", "paper"):
        raise InputError(f"There is no recipe {recipe!r} for scans. Choose default or paper.")
    if base is not None and (recipe or steps):
        raise InputError("--base keeps the base's networks and recipe. Leave out --steps and --recipe.")


def labelled_cases(cases: Sequence[Case], kind: Kind) -> list[Case]:
    """The cases that have this kind of labels; refuses if there are none."""
    labelled = [case for case in cases if case.label_file(kind)]
    if not labelled:
        raise InputError(f"No case has {kind}.nii.gz. Put the labels beside each case's ct.nii.gz under that name.")
    return labelled


def is_labelled(plane: NDArray) -> bool:
    """Whether a slice labels any tissue. `cttissue l3` writes 0, not 255, on the slices that it leaves alone."""
    return bool(plane[plane != UNLABELLED].any())


def labelled_slices(*maps: NDArray | None) -> list[int]:
    """The slices on which any of the maps labels some tissue. Of a densely labelled scan, evenly spaced ones."""
    present = [labels for labels in maps if labels is not None]
    slices = sorted({k for labels in present for k, plane in enumerate(labels) if is_labelled(plane)})
    return slices[:: max(1, -(-len(slices) // MAX_SLICES_A_CASE))]


def summarise(cases: Sequence[Case], recipe: str) -> dict[str, Any]:
    """What a model file records of its training."""
    patients = len({case.patient for case in cases})
    return {"recipe": recipe, "scans": len(cases), "patients": patients, "cttissue": __version__}


@contextmanager
def checkpoints_for(output: Path, cases: Sequence[Case], settings: object) -> Iterator[Path]:
    """A folder beside the model for checkpoints, so that the same command goes on where it was stopped.

    Other cases or settings get another folder. All are removed once training has ended.
    """
    files = [(path, path.stat().st_mtime_ns) for case in cases for path in sorted(case.folder.iterdir())]
    folder = output.with_name(f"{output.name}.checkpoints")
    yield folder / hashlib.sha256(repr((files, [case.patient for case in cases], settings)).encode()).hexdigest()[:12]
    shutil.rmtree(folder, ignore_errors=True)

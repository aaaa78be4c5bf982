"""Training a segmenter's forest on labelled cases."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import UNLABELLED
from cttissue.errors import InputError
from cttissue.features.bank import Sampler, features_named
from cttissue.features.feature import Feature
from cttissue.features.kernels import Image
from cttissue.features.network import Network
from cttissue.features.scan import Scan
from cttissue.learning.cases import Case, Kind
from cttissue.learning.forest import Forest
from cttissue.learning.sampling import balanced_sample
from cttissue.learning.segmenter import near_body
from cttissue.threads import thread_count

_EDGES = (
    "hu/1",
    "gaussian(0.7mm)/1",
    "gaussian(1.5mm)/1",
    "difference(0.7mm,1.5mm)/1",
    "gaussian(4mm)/1",
    "position.depth/1",
)
_SHAPES = ("gradient(2mm)/1", "hessian.largest(2mm)/1", "hessian.smallest(2mm)/1", "minimum(2mm)/1", "maximum(2mm)/1")
FILTERS = {"tissues": _EDGES, "composition": (*_EDGES, *_SHAPES)}
"""The filters that join the network's probabilities. More of the bank made the tissues slower and no better."""
ROWS = 500_000
"""About how many voxels a forest learns from."""
MAX_SLICES_A_CASE = 24


@dataclass(frozen=True, eq=False)
class Sample:
    """Feature rows, their labels, and the area in mm² that each stands for."""

    rows: Image
    labels: NDArray[np.uint8]
    weights: NDArray[np.float64]

    @classmethod
    def join(cls, samples: Iterable["Sample"]) -> "Sample":
        """All the samples as one."""
        columns = zip(*((sample.rows, sample.labels, sample.weights) for sample in samples), strict=True)
        return cls(*map(np.concatenate, columns))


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


def default_features(network: Network, kind: Kind) -> list[Feature]:
    """The network's probabilities and the default filters.

    At L3 the forest sees the compartments alone. By the tissues, it would count the muscle and fat of an arm.
    """
    heads = "network." if kind == "tissues" else "network.compartments."
    probabilities = [feature for feature in network.features() if feature.name.startswith(heads)]
    return [*probabilities, *features_named(FILTERS[kind])]


def sample_scan(scan: Scan, labels: NDArray[np.uint8], features: Sequence[Feature], count: int) -> Iterator[Sample]:
    """About ``count`` voxels of a scan, as many from each labelled slice, and on it as many from each class."""
    sampler, slices = Sampler(scan, features), labelled_slices(labels)
    for k in slices:
        pixels = np.flatnonzero((labels[k] != UNLABELLED) & near_body(scan, k))
        values = labels[k].ravel()[pixels]
        per_class = max(1, count // len(slices) // max(1, len(np.unique(values))))
        chosen, weights = balanced_sample(values, per_class, np.random.default_rng(k))
        yield Sample(sampler.rows(k, pixels[chosen]), values[chosen], weights * np.prod(scan.volume.spacing_mm[1:]))


def fit_forest(sample: Sample, features: Sequence[Feature]) -> Forest:
    """The default forest. The weights give the classes their true shares back, which keeps volumes unbiased."""
    from sklearn.ensemble import RandomForestClassifier

    fitted = RandomForestClassifier(
        32, min_samples_leaf=25, max_features=0.5, max_samples=0.3, n_jobs=thread_count(), random_state=0
    )
    fitted.fit(sample.rows, sample.labels, sample.weights / sample.weights.mean())
    return Forest.from_sklearn(fitted, [feature.name for feature in features])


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

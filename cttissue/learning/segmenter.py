"""The one segmenter: body mask, features, forest. Tissues and the classes at L3 differ only in their model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cttissue.features.bank import Sampler, features_named
from cttissue.features.feature import FINE_SCALES_MM
from cttissue.features.kernels import Image
from cttissue.features.network import Network
from cttissue.features.scan import Scan
from cttissue.imaging.body import grow
from cttissue.learning.compartments import within
from cttissue.learning.forest import Forest
from cttissue.learning.lattice import coarse_to_fine
from cttissue.learning.modelfile import Model, Stage, refusing_damage
from cttissue.progress import Progress, silent
from cttissue.threads import in_threads

SLAB = 24
"""Slices that a thread takes at a time. Those of a slab share coarse features."""
CHUNK_VALUES = 2**20
"""Feature values held at a time, which keeps them in the processor's cache."""


def network_stage(onnx: bytes, role: str) -> Stage:
    """An ONNX network as a stage of a model."""
    return Stage("network", role, {}, {"onnx": np.frombuffer(onnx, np.uint8)})


def load_network(stage: Stage, shape: tuple[int, ...], answer: tuple[int, ...]) -> Network:
    """Open a stage's network, and refuse it unless one image of this shape gives an answer of that shape."""
    with refusing_damage("The model"):
        network = Network(stage.arrays["onnx"].tobytes())
        trial = network(np.zeros((1, *shape), np.float32))
        if trial.shape != (1, *answer) or not np.isfinite(trial).all():
            raise ValueError(f"its {stage.role} network gives the wrong kind of answer")
    return network


class Segmenter:
    """Labels scans with one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        anatomy, forest = model.stage("anatomy"), model.stage("labels")
        self.network = load_network(anatomy, *Network.TRIAL) if anatomy else None
        with refusing_damage(f"The model {model.name}"):
            if forest is None:
                raise ValueError("it has no forest")
            self.forest = Forest.from_stage(forest)
            if not set(self.forest.classes.tolist()) <= {0, *(label.value for label in model.classes)}:
                raise ValueError("its forest votes for classes that it does not list")
        self.features = features_named(self.forest.features, self.network.features() if self.network else ())

    def label(
        self, scan: Scan, slices: Sequence[int] | None = None, *, exact: bool = False, progress: Progress = silent
    ) -> NDArray[np.uint8]:
        """Labels shaped (slices, rows, columns), of the whole scan by default.

        With ``exact``, every tree votes on every voxel of the body: the reference for the fast path.
        """
        chosen = range(len(scan.volume.hu)) if slices is None else slices
        labels = np.empty((len(chosen), *scan.volume.hu.shape[1:]), np.uint8)
        progress(0, "Labelling")
        _ = scan.coarse  # before the threads all ask for it

        def label_slab(first: int) -> None:
            sampler = Sampler(scan, self.features)
            for index in range(first, min(first + SLAB, len(chosen))):
                labels[index] = self._label_slice(sampler, chosen[index], exact)

        in_threads(label_slab, range(0, len(chosen), SLAB), progress, "Labelling")
        return labels

    def decide(self, rows: Image, *, exact: bool) -> NDArray:
        """The label of each row of ``features``."""
        return self.forest.predict(rows, exact=exact)

    def _label_slice(self, sampler: Sampler, k: int, exact: bool) -> NDArray[np.uint8]:
        plane, inside = sampler.plane(k), near_body(sampler.scan, k)
        classify = partial(self._classify, sampler, k, exact=exact)
        ranged = [label for label in self.model.classes if label.hu_range]
        if exact or ranged:  # a range cuts at the raw pixel, whose noise no lattice follows
            labels = np.zeros(inside.shape, np.uint8)
            labels[inside] = classify(np.flatnonzero(inside))
        else:
            smooth = plane.smooth(FINE_SCALES_MM[0], across_slices=False)
            labels = coarse_to_fine(classify, smooth, inside, max(plane.grid.spacing_mm[1:]) / sampler.scan.size)
        for label in ranged:
            labels[(labels == label.value) & ~within(plane.hu, label)] = 0
        return labels

    def _classify(self, sampler: Sampler, k: int, pixels: NDArray[np.intp], *, exact: bool) -> NDArray[np.uint8]:
        labels, size = np.empty(len(pixels), np.uint8), CHUNK_VALUES // len(self.features)
        for first in range(0, len(pixels), size):
            labels[first : first + size] = self.decide(sampler.rows(k, pixels[first : first + size]), exact=exact)
        return labels


def near_body(scan: Scan, k: int) -> NDArray[np.bool_]:
    """The pixels of a slice that are classified: the body mask, with a rim in which the forest finds the skin."""
    return scan.enlarge(grow(scan.coarse_body(k // scan.steps[0])))

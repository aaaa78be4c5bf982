"""The one segmenter: body mask, features, forest. Tissues and the classes at L3 differ only in their model."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import LabelClass
from cttissue.features import pockets, surroundings
from cttissue.features.bank import Sampler, features_named
from cttissue.features.feature import FINE_SCALES_MM, Feature
from cttissue.features.kernels import Image
from cttissue.features.network import Network
from cttissue.features.scan import Scan
from cttissue.features.smoothing import smoothed
from cttissue.imaging.body import grow
from cttissue.learning.compartments import NetworkCut, within
from cttissue.learning.corrector import CORRECTIONS, OUTSIDE, Corrector
from cttissue.learning.forest import Forest
from cttissue.learning.lattice import FIRST_STEP_MM, coarse_to_fine
from cttissue.learning.modelfile import Model, Stage, refusing_damage
from cttissue.learning.overlay import OVERLAY, Overlay
from cttissue.progress import Progress, silent
from cttissue.threads import in_threads

SLAB = 24
"""Slices that a thread takes at a time. Those of a slab share coarse features."""
CHUNK_VALUES = 2**20
"""Feature values held at a time, which keeps them in the processor's cache."""

Decide = Callable[[Image, NDArray[np.intp]], NDArray]
"""From rows of features, and the pixels that they belong to, to labels."""


def network_stage(onnx: bytes, role: str, **settings: object) -> Stage:
    """An ONNX network as a stage of a model."""
    return Stage("network", role, settings, {"onnx": np.frombuffer(onnx, np.uint8)})


def load_network(stage: Stage, shape: tuple[int, ...], answer: tuple[int, ...]) -> Network:
    """Open a stage's network, and refuse it unless one image of this shape gives an answer of that shape."""
    with refusing_damage("The model"):
        network = Network(stage.arrays["onnx"].tobytes(), mirrored=bool(stage.settings.get("mirrored")))
        trial = network(np.zeros((1, *shape), np.float32))
        if trial.shape != (1, *answer) or not np.isfinite(trial).all():
            raise ValueError(f"its {stage.role} network gives the wrong kind of answer")
    return network


def _forest(model: Model) -> Forest | Overlay | NetworkCut | None:
    """The model's forest, or what stands for it in a model of the papers' recipes."""
    first, second = model.stage("labels"), model.stage(OVERLAY)
    if first is None:
        return NetworkCut() if model.job == "l3" and model.stage("anatomy") else None
    with refusing_damage(f"The model {model.name}"):
        return Overlay(Forest.from_stage(first), Forest.from_stage(second)) if second else Forest.from_stage(first)


class Segmenter:
    """Labels scans with one model. Given ``classes``, it leaves out those that corrections have added beyond them."""

    def __init__(self, model: Model, classes: Sequence[LabelClass] | None = None) -> None:
        self.model = model
        self.values = (0, *(label.value for label in model.classes))
        """The background's label, and those of the model's classes."""
        anatomy, corrections = model.stage("anatomy"), model.stage(CORRECTIONS)
        self.network = load_network(anatomy, *Network.TRIAL) if anatomy else None
        self.forest = _forest(model)
        """None in a model that was trained from strokes alone."""
        self.corrector = Corrector.from_stage(corrections) if corrections else None
        with refusing_damage(f"The model {model.name}"):
            if model.classes and not (self.forest or self.corrector):
                raise ValueError("it has no forest")
            if self.forest and not set(self.forest.classes.tolist()) <= set(self.values):
                raise ValueError("its forest votes for classes that it does not list")
        self._allowed = np.zeros((256, 256), bool)
        """Whether the base's label of the row may change to that of the column."""
        if self.corrector:
            was, now = self.corrector.examples.was, self.corrector.examples.now
            self._allowed[was, now] = np.isin(now, [0, *(label.value for label in classes or model.classes)])
        self.features = self.features_named(self.forest.features if self.forest else ())
        self._correcting = self.features_named(self.corrector.features if self.corrector else ())

    def features_named(self, names: Iterable[str]) -> list[Feature]:
        """Look names up among all the features that this model can compute."""
        network = self.network.features() if self.network else []
        return features_named(names, [*surroundings.FEATURES, *network, *pockets.features(network)])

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
            samplers = Sampler(scan, self.features), Sampler(scan, self._correcting)
            for index in range(first, min(first + SLAB, len(chosen))):
                labels[index] = self._label_slice(*samplers, chosen[index], exact)

        in_threads(label_slab, range(0, len(chosen), SLAB), progress, "Labelling")
        return labels

    def doubt(self, scan: Scan, k: int) -> float:
        """The share of the trees that dissent, summed over a lattice of the body on slice ``k``."""
        inside = near_body(scan, k)
        step = max(1, round(FIRST_STEP_MM * scan.size / max(scan.volume.spacing_mm[1:])))
        lattice = np.zeros_like(inside)
        lattice[::step, ::step] = inside[::step, ::step]
        pixels = np.flatnonzero(lattice)
        was, dissent = np.zeros(len(pixels), np.uint8), np.zeros(len(pixels))
        if self.forest:
            votes = self.forest.votes(Sampler(scan, self.features).rows(k, pixels))
            was[:], dissent = self.forest.classes[votes.argmax(1)], 1 - votes.max(1) / votes.sum(1)
        if self.corrector:
            asked = self._allowed.sum(1)[was] > 0
            votes = self.corrector.votes(Sampler(scan, self._correcting).rows(k, pixels[asked]), was[asked])
            dissent[asked] = np.maximum(dissent[asked], 1 - votes.max(1) / votes.sum(1))
        return float(dissent.sum())

    def _label_slice(self, sampler: Sampler, correcting: Sampler, k: int, exact: bool) -> NDArray[np.uint8]:
        forest, corrector, scan = self.forest, self.corrector, sampler.scan
        inside = near_body(scan, k)
        labels = np.zeros(inside.shape, np.uint8)
        if forest:
            labels = self._classify(sampler, k, inside, lambda rows, _: forest.predict(rows, exact=exact), exact)
            self._cut(labels, scan.volume.hu[k])
        if corrector:
            was = np.where(inside, labels, np.uint8(OUTSIDE))
            asked = self._allowed.sum(1)[was] > 0
            if asked.any():
                # The lattice fills no cell with 0, so answers are shifted by 2, which wraps KEEP round to 1.
                now = self._classify(
                    correcting, k, asked, lambda rows, at: corrector.changes(rows, was.take(at), exact=exact) + 2, exact
                )
                np.copyto(labels, now - 2, where=asked & self._allowed[was, now - 2])
                self._cut(labels, scan.volume.hu[k])
        if self.model.job == "l3":  # the forest leaves a rim of fat under an arm's skin
            labels[scan.enlarge(grow(scan.coarse_arms(k // scan.steps[0])))] = 0
        return labels

    def _classify(
        self, sampler: Sampler, k: int, where: NDArray[np.bool_], decide: Decide, exact: bool
    ) -> NDArray[np.uint8]:
        size = CHUNK_VALUES // max(len(self.features), len(self._correcting))

        def classify(pixels: NDArray[np.intp]) -> NDArray[np.uint8]:
            labels = np.empty(len(pixels), np.uint8)
            for first in range(0, len(pixels), size):
                chunk = pixels[first : first + size]
                labels[first : first + size] = decide(sampler.rows(k, chunk), chunk)
            return labels

        # A range cuts at the raw pixel, whose noise no lattice follows.
        if exact or any(label.hu_range for label in self.model.classes):
            labels = np.zeros(where.shape, np.uint8)
            labels[where] = classify(np.flatnonzero(where))
            return labels
        plane = sampler.plane(k)
        smooth = smoothed(FINE_SCALES_MM[0], plane)
        return coarse_to_fine(classify, smooth, where, max(plane.grid.spacing_mm[1:]) / sampler.scan.size)

    def _cut(self, labels: NDArray[np.uint8], hu: NDArray) -> None:
        for label in self.model.classes:
            if label.hu_range:
                labels[(labels == label.value) & ~within(hu, label)] = 0


def near_body(scan: Scan, k: int) -> NDArray[np.bool_]:
    """The pixels of a slice that are classified: the body mask, with a rim in which the forest finds the skin."""
    return scan.enlarge(grow(scan.coarse_body(k // scan.steps[0])))

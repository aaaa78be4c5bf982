"""What the edits of one scan teach, as rows of features. A model keeps them, so that corrections build up."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.classes import UNLABELLED, LabelClass
from cttissue.features.bank import Sampler
from cttissue.features.feature import Feature
from cttissue.features.scan import Scan
from cttissue.imaging.body import SOLID_HU, grow
from cttissue.learning.compartments import within
from cttissue.learning.corrector import KEEP, OUTSIDE
from cttissue.learning.modelfile import Stage, refusing_damage
from cttissue.learning.sampling import balanced_sample
from cttissue.learning.segmenter import Segmenter, near_body
from cttissue.learning.strokes import evenly, patches, telling_slices
from cttissue.progress import Progress
from cttissue.threads import in_threads

LESSONS = "lessons"
ELSEWHERE, BESIDE, EDIT, PATCH, SPREAD = range(5)
"""Kinds of row. The first two are anchors: voxels that the user left alone, on other slices and on edited ones.
A patch is an edit inside a region rather than along its edge, and spread is the untouched part that it stands for."""
ANCHOR_SLICES = 8
ROWS_A_GROUP = 400
"""A scan gives at most about this many rows of each kind for each label of the base and each answer."""
KEPT_ROWS, FEWEST_KEPT_ROWS = 1000, 20
"""The same for all earlier scans together, and the least for each of them."""


@dataclass(frozen=True, eq=False)
class Lessons:
    """Voxels, in an order that says nothing of where they lay."""

    rows: NDArray[np.float16]
    was: NDArray[np.uint8]
    """The base's label, or ``OUTSIDE``."""
    now: NDArray[np.uint8]
    """The user's label, or ``KEEP`` where it is the base's."""
    kind: NDArray[np.uint8]
    area_mm2: NDArray[np.float32]
    """What the row stands for, in a body of an adult's size."""
    scan: NDArray[np.uint32]
    """A checksum of Hounsfield units, by which a scan's rows are replaced when it is corrected again."""

    def __getitem__(self, chosen: NDArray) -> "Lessons":
        return Lessons(*(array[chosen] for array in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence["Lessons"]) -> "Lessons":
        """All the rows together."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def thinned(self) -> "Lessons":
        """Fewer rows that stand for the same, so that a model's size and its time to retrain level off."""
        scans, scan = np.unique(self.scan, return_inverse=True)
        groups = np.ravel_multi_index((self.was, self.now, self.kind, scan), (256, 256, SPREAD + 1, len(scans) + 1))
        rows = max(KEPT_ROWS // max(len(scans), 1), FEWEST_KEPT_ROWS)
        chosen, stands_for = balanced_sample(groups, rows, np.random.default_rng(0))
        return replace(self[chosen], area_mm2=(self.area_mm2[chosen] * stands_for).astype(np.float32))

    def to_stage(self, features: Sequence[str]) -> Stage:
        """As a stage of a model. Labelling does not read it."""
        return Stage("rows", LESSONS, {"features": list(features)}, dict(vars(self)))

    @classmethod
    def from_stage(cls, stage: Stage) -> "Lessons":
        """Read a stage, and refuse one whose arrays do not fit together."""
        with refusing_damage("The model"):
            lessons = cls(**stage.arrays)
            rows, *columns = vars(lessons).values()
            fitting = rows.shape[1:] == (len(stage.settings["features"]),) and np.isfinite(rows).all()
            if not fitting or any(column.shape != (len(rows),) for column in columns):
                raise ValueError("its training rows are broken")
        return lessons


def checksum(scan: Scan) -> int:
    """The same for the same voxels, whatever file they came from."""
    return scan.keep("checksum", lambda: zlib.crc32(scan.volume.hu[:, ::4, ::4].tobytes()))


def learn_lessons(
    base: Segmenter,
    features: Sequence[Feature],
    scan: Scan,
    edits: NDArray[np.uint8],
    classes: Sequence[LabelClass],
    progress: Progress,
) -> Lessons:
    """Sample the edits of a scan, and anchors from the rest of it. ``base`` has no corrections."""
    edited = telling_slices(edits)
    others = evenly([k for k, plane in enumerate(edits) if plane.min() == UNLABELLED], ANCHOR_SLICES)
    identity, _ = checksum(scan), scan.coarse

    def from_slice(k: int) -> Lessons:
        sampler, hu, labels = Sampler(scan, features), scan.volume.hu[k], base.label(scan, [k])[0]
        was = np.where(near_body(scan, k), labels, np.uint8(OUTSIDE))
        now, kind = edits[k].copy(), np.full(was.shape, BESIDE if k in edited else ELSEWHERE, np.uint8)
        for label in classes:  # A brush also covers pixels that its class's range leaves out: they mean nothing.
            if label.hu_range:
                now[(now == label.value) & ~within(hu, label)] = UNLABELLED
        kind[now != UNLABELLED] = EDIT
        for value, patch in list(patches(base, sampler.plane(k), was, now)):
            now[patch], kind[patch] = value, np.where(kind[patch] == EDIT, PATCH, SPREAD)
        now[now == labels] = KEEP
        # With no base, an untouched voxel of the body has no label to be anchored to.
        pixels = np.flatnonzero((kind >= EDIT) | (was == OUTSIDE) | bool(base.forest))
        # Edges get rows of their own: most edits lie there, and must be weighed against the edges that are right.
        edge = grow(ndimage.morphological_gradient(was, 3) > 0) & (now == KEEP) if k in edited else False
        edge = np.where(was == OUTSIDE, hu > SOLID_HU, edge)  # So does the table, which is rare among the air.
        was, now, kind, edge = (image.take(pixels) for image in (was, now, kind, edge))
        groups = np.ravel_multi_index((was, now, kind, edge), (256, 256, SPREAD + 1, 2))
        count = ROWS_A_GROUP // len(edited if k in edited else others)
        chosen, voxels = balanced_sample(groups, max(count, 1), np.random.default_rng(0))
        areas = voxels * np.prod(scan.volume.spacing_mm[1:]) / scan.size**2
        rows = sampler.rows(k, pixels[chosen]).astype(np.float16)
        scans = np.full(len(rows), identity, np.uint32)
        return Lessons(rows, was[chosen], now[chosen], kind[chosen], areas.astype(np.float32), scans)

    lessons = Lessons.join(in_threads(from_slice, [*edited, *others], progress, "Reading the corrections"))
    return lessons[np.lexsort(lessons.rows.T)]

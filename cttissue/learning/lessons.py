"""What the edits of one scan teach, as rows of features. A model keeps them, so that corrections build up."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.classes import UNLABELLED, LabelClass
from cttissue.features.bank import Sampler
from cttissue.features.feature import FINE_SCALES_MM, Feature
from cttissue.features.scan import Plane, Scan
from cttissue.imaging.body import grow
from cttissue.learning.compartments import within
from cttissue.learning.corrector import KEEP, OUTSIDE
from cttissue.learning.modelfile import Stage, refusing_damage
from cttissue.learning.sampling import balanced_sample
from cttissue.learning.segmenter import Segmenter, near_body
from cttissue.progress import Progress
from cttissue.threads import in_threads

LESSONS = "lessons"
ELSEWHERE, BESIDE, EDIT, PATCH = range(4)
"""Kinds of row. The first two are anchors, which the user left alone on other slices and on edited ones. A patch is
an edit that changes the inside of a region, not just its edge, together with the part of the region that is like it."""
WEIGHTS = np.array([0.05, 0.3, 1.0, 1.0])
SLICES_A_LABEL = 6
ANCHOR_SLICES = 8
ROWS_A_GROUP = 1200
"""A scan gives about this many rows of each kind for each label of the base and each answer."""
EDGE_MM = 2.0
SPREAD_MM = {"known": 12.0, "added": 60.0}
"""How far a stroke spreads within its slice. A stroke of an added class most likely means the whole structure."""
SPREAD_HU = 15


@dataclass(frozen=True, eq=False)
class Lessons:
    """Voxels, in an order that says nothing of where they lay."""

    rows: NDArray[np.float16]
    was: NDArray[np.uint8]
    """The base's label, or ``OUTSIDE``."""
    now: NDArray[np.uint8]
    """The user's label, or ``KEEP`` where it is the base's."""
    kind: NDArray[np.uint8]
    weight: NDArray[np.float32]
    scan: NDArray[np.uint32]
    """A checksum of Hounsfield units, by which a scan's rows are replaced when it is corrected again."""

    def __getitem__(self, chosen: NDArray) -> "Lessons":
        return Lessons(*(array[chosen] for array in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence["Lessons"]) -> "Lessons":
        """All the rows together."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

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
    return scan.keep("checksum", lambda: zlib.crc32(np.ascontiguousarray(scan.volume.hu[:, ::4, ::4])))


def learn_lessons(
    base: Segmenter,
    features: Sequence[Feature],
    scan: Scan,
    edits: NDArray[np.uint8],
    classes: Sequence[LabelClass],
    progress: Progress,
) -> Lessons:
    """Sample the edits of a scan, and anchors from the rest of it. ``base`` has no corrections."""
    edited = _edited_slices(edits)
    evenly = np.linspace(0, len(edits), 2 * ANCHOR_SLICES + 1)[1::2].astype(int).tolist()
    others = sorted({k for k in evenly if edits[k].min() == UNLABELLED}) if base.forest else []
    identity, _ = checksum(scan), scan.coarse

    def from_slice(k: int) -> Lessons:
        sampler = Sampler(scan, features)
        labels = base.label(scan, [k])[0]
        was = np.where(near_body(scan, k), labels, np.uint8(OUTSIDE))
        now, kind = edits[k].copy(), np.full(was.shape, BESIDE if k in edited else ELSEWHERE, np.uint8)
        for label in classes:  # A brush also covers pixels that its class's range leaves out: they mean nothing.
            if label.hu_range:
                now[(now == label.value) & ~within(scan.volume.hu[k], label)] = UNLABELLED
        kind[now != UNLABELLED] = EDIT
        for value, patch in list(_patches(sampler.plane(k), was, now, base)):
            now[patch], kind[patch] = value, PATCH
        now[now == labels] = KEEP
        # With no base, an untouched voxel of the body has no label to be anchored to.
        pixels = np.flatnonzero((kind >= EDIT) | (was == OUTSIDE) | bool(base.forest))
        was, now, kind = was.ravel()[pixels], now.ravel()[pixels], kind.ravel()[pixels]
        groups = (kind.astype(np.int32) << 16) + (was.astype(np.int32) << 8) + now
        count = ROWS_A_GROUP // len(edited if k in edited else others)
        chosen, voxels = balanced_sample(groups, max(count, 1), np.random.default_rng(0))
        weight = voxels * WEIGHTS[kind[chosen]] * np.prod(scan.volume.spacing_mm[1:]) / scan.size**2
        rows = sampler.rows(k, pixels[chosen]).astype(np.float16)
        scans = np.full(len(rows), identity, np.uint32)
        return Lessons(rows, was[chosen], now[chosen], kind[chosen], weight.astype(np.float32), scans)

    lessons = Lessons.join(in_threads(from_slice, [*edited, *others], progress, "Reading the corrections"))
    return lessons[np.lexsort(lessons.rows.T)]


def _edited_slices(edits: NDArray[np.uint8]) -> list[int]:
    """For each label, evenly spaced ones of the slices on which it is painted."""
    slices: dict[int, list[int]] = {}
    for k, plane in enumerate(edits):
        if plane.min() != UNLABELLED:
            for value in np.flatnonzero(np.bincount(plane[plane != UNLABELLED])):
                slices.setdefault(value, []).append(k)
    return sorted({k for ks in slices.values() for k in ks[:: -(-len(ks) // SLICES_A_LABEL)]})


def _patches(plane: Plane, was: NDArray, now: NDArray, base: Segmenter) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Spread each stroke over what looks the same and has the same label of the base, as far as other strokes."""
    pixel_mm = max(plane.grid.spacing_mm[1:]) / plane.scan.size
    edge, known = max(1, round(EDGE_MM / pixel_mm)), {0, *(label.value for label in base.model.classes)}
    changed = (now != UNLABELLED) & (now != np.where(was == OUTSIDE, 0, was)) & ((was == OUTSIDE) | bool(base.forest))
    for before, after in sorted(set(zip(was[changed].tolist(), now[changed].tolist(), strict=True))):
        hu = plane.smooth(FINE_SCALES_MM[-1], across_slices=False)
        stroke, region = (was == before) & (now == after), (was == before) & ((now == after) | (now == UNLABELLED))
        inner = ~grow(was != before, edge)
        if not (seeds := stroke & inner).any():
            continue
        low, high = np.percentile(hu[seeds], [10, 90])
        alike = region & ~grow((hu < low - SPREAD_HU) | (hu > high + SPREAD_HU)) & inner
        steps = round(SPREAD_MM["known" if after in known else "added"] / pixel_mm)
        reached = ndimage.binary_dilation(seeds, iterations=max(steps, 1), mask=alike)
        yield after, grow(reached, edge + 1) & region

"""What a stroke means. Users paint a part of a mistake, and expect the rest of it to follow."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.classes import UNLABELLED
from cttissue.features.bank import Sampler
from cttissue.features.feature import FINE_SCALES_MM
from cttissue.features.scan import Plane
from cttissue.imaging.body import grow
from cttissue.learning.corrector import OUTSIDE
from cttissue.learning.segmenter import Segmenter

EDGE_MM = 2.0
"""An edit that stays this near to the edge of a region only trims it, and does not spread."""
MISTAKE_MM, STRUCTURE_MM = 12.0, 60.0
"""How far a stroke spreads: from one of the base's classes to another, and otherwise."""
SLACK_HU, SLACK_PROBABILITY = 15, 10
MAX_RUNS, FILLED_SLICES = 48, 12

Mask = NDArray[np.bool_]


def telling_slices(edits: NDArray[np.uint8]) -> list[int]:
    """The edited slices to learn from: all of a few. Of many, the fullest of each stroke, and evenly spaced others."""
    edited = [k for k, plane in enumerate(edits) if plane.min() != UNLABELLED]
    areas = np.zeros((len(edits), UNLABELLED), np.int64)
    for k in edited:
        areas[k] = np.bincount(edits[k][edits[k] != UNLABELLED], minlength=UNLABELLED)
    runs, count = ndimage.label(areas, [[0, 1, 0]] * 3)
    fullest = sorted({int(k) for k, _ in ndimage.maximum_position(areas, runs, range(1, count + 1))})
    return sorted({*evenly(fullest, MAX_RUNS), *evenly(edited, FILLED_SLICES)})


def evenly(slices: list[int], most: int) -> list[int]:
    """The middles of at most so many equal parts of a list."""
    count = min(most, len(slices))
    return [slices[(2 * index + 1) * len(slices) // (2 * count)] for index in range(count)]


def patches(base: Segmenter, plane: Plane, was: NDArray, now: NDArray) -> Iterator[tuple[int, Mask]]:
    """Each label's strokes, spread over untouched pixels that had the same label and look the same.

    ``was`` holds the base's labels, and ``now`` the edits of the slice.
    """
    pixel_mm = max(plane.grid.spacing_mm[1:]) / plane.scan.size
    edge, known = max(1, round(EDGE_MM / pixel_mm)), {0, *(label.value for label in base.model.classes)}
    hu = plane.smooth(FINE_SCALES_MM[-1], across_slices=False)[..., None]
    for before in np.unique(was[now != UNLABELLED]):
        if not base.forest and before != OUTSIDE:
            continue
        region = was == before
        inner, painted = ~grow(~region, edge), region & (now != UNLABELLED)
        values, nearest, untouched = np.unique(now[painted]).tolist(), now, not painted[region].all()
        if len(values) > 1 and untouched:
            indices = ndimage.distance_transform_edt(~painted, return_distances=False, return_indices=True)
            nearest = now[tuple(indices)]
        for after in values:
            own = region & (nearest == after) if len(values) > 1 else region
            if not (seeds := own & painted & inner).any():
                continue
            if not untouched:
                yield after, own
                continue
            mistake = after in known and before not in (after, OUTSIDE)
            steps = max(1, round((MISTAKE_MM if mistake else STRUCTURE_MM) / pixel_mm))
            alike = own & inner & grow(seeds, steps) & ~grow(~_like(hu, hu[seeds], SLACK_HU))
            if mistake and base.network:  # It ends where the network sees something else.
                sampler = Sampler(plane.scan, base.network.features())
                rows, examples = (sampler.rows(plane.k, np.flatnonzero(mask)) for mask in (alike, seeds))
                alike[alike] = _like(rows, examples, SLACK_PROBABILITY)
            reached = ndimage.binary_dilation(seeds, iterations=steps, mask=alike)
            yield after, own & (reached | grow(reached, edge + 1) & (~inner | (not mistake)))


def _like(rows: NDArray, examples: NDArray, slack: float) -> Mask:
    low, high = np.percentile(examples, [10, 90], axis=0)
    return ((rows >= low - slack) & (rows <= high + slack)).all(-1)

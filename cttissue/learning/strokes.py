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
    painted = now != UNLABELLED
    for before in np.unique(was[painted]).tolist():
        if not base.forest and before != OUTSIDE:
            continue
        region = was == before
        values, nearest = np.unique(now[region & painted]).tolist(), now
        if len(values) > 1 and not painted[region].all():
            indices = ndimage.distance_transform_edt(~(region & painted), return_distances=False, return_indices=True)
            nearest = now[tuple(indices)]
        for after in values:
            stroke, own = region & (now == after), (nearest == after) | (len(values) == 1)
            own &= ~painted | (now == after)
            if after in base.values:
                mistake = before not in (after, OUTSIDE)
                yield after, _spread(base, plane, stroke, region, own, mistake) & region
            else:  # A structure that the base does not know is often speckled with other labels.
                whole = ~grow(~grow(region, _pixels(plane, EDGE_MM)), _pixels(plane, EDGE_MM))
                yield after, _spread(base, plane, stroke, whole, own, False) & np.isin(was, was[now == after])


def _spread(base: Segmenter, plane: Plane, stroke: Mask, region: Mask, own: Mask, mistake: bool) -> Mask:
    """Grow a stroke within a region, over the pixels that are its ``own``: those that no other stroke is nearer to."""
    edge, steps = _pixels(plane, EDGE_MM), _pixels(plane, MISTAKE_MM if mistake else STRUCTURE_MM)
    inner, own = ~grow(~region, edge), own & region
    if not (seeds := stroke & inner).any():
        return seeds
    if np.array_equal(own, stroke):
        return stroke
    hu = plane.smooth(FINE_SCALES_MM[-1], across_slices=False)[..., None]
    alike = own & inner & grow(seeds, steps) & ~grow(~_like(hu, hu[seeds], SLACK_HU))
    if mistake and base.network:  # It ends where the network sees something else.
        sampler = Sampler(plane.scan, base.network.features())
        rows, examples = (sampler.rows(plane.k, np.flatnonzero(mask)) for mask in (alike, seeds))
        alike[alike] = _like(rows, examples, SLACK_PROBABILITY)
    reached = ndimage.binary_dilation(seeds, iterations=steps, mask=alike)
    rim = grow(reached, edge + 1) & ~inner
    if not mistake:  # Smoothing has held the growth back from the structure's own edge.
        sharp = plane.smooth(FINE_SCALES_MM[0], across_slices=False)[..., None]
        rim |= grow(reached, 2 * edge + 1) & _like(sharp, sharp[seeds], 2 * SLACK_HU)
    return own & (reached | rim)


def _pixels(plane: Plane, mm: float) -> int:
    return max(1, round(mm * plane.scan.size / max(plane.grid.spacing_mm[1:])))


def _like(rows: NDArray, examples: NDArray, slack: float) -> Mask:
    low, high = np.percentile(examples, [10, 90], axis=0)
    return ((rows >= low - slack) & (rows <= high + slack)).all(-1)

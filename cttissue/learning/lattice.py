"""Coarse to fine: classify a lattice of a slice's pixels, and halve its step only where the answer may change."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import Image, compiled

FIRST_STEP_MM = 3.5
HU_SLACK = 20
"""A pixel takes the label of its cell's corners if they agree, and its smoothed HU is within this of their range."""
SOFT_HU = (-400, 400)
"""Beyond these, more or less HU does not make another tissue."""


def coarse_to_fine(
    classify: Callable[[NDArray[np.intp]], NDArray], smooth_hu: Image, inside: NDArray[np.bool_], pixel_mm: float
) -> NDArray[np.uint8]:
    """Label the pixels ``inside``, calling ``classify`` with the flat indices of as few as need it."""
    step = 2 ** max(0, round(np.log2(FIRST_STEP_MM / pixel_mm)))
    labels = np.zeros(inside.shape, np.uint8)
    rows, columns = np.nonzero(inside[::step, ::step])
    pixels = (rows * inside.shape[1] + columns) * step
    hu = smooth_hu.clip(*SOFT_HU)
    while True:
        labels.ravel()[pixels] = classify(pixels)
        if step == 1:
            return labels
        step //= 2
        pixels = _refine(labels, hu, inside, step)


@compiled
def _refine(labels: NDArray[np.uint8], hu: Image, inside: NDArray[np.bool_], step: int) -> NDArray[np.intp]:
    """Fill what is certain of the lattice of this step from the one twice as wide, and return the rest."""
    height, width = labels.shape
    doubtful, count = np.empty(labels.size, np.int64), 0
    for top in range(0, height, 2 * step):
        for left in range(0, width, 2 * step):
            bottom, right = top + 2 * step, left + 2 * step
            label, agreed, low, high = labels[top, left], False, hu[top, left], hu[top, left]
            if label and bottom < height and right < width:
                agreed = label == labels[top, right] == labels[bottom, left] == labels[bottom, right]
                corners = hu[top, left], hu[top, right], hu[bottom, left], hu[bottom, right]
                low, high = min(corners), max(corners)
            for y, x in ((top, left + step), (top + step, left), (top + step, left + step)):
                if y < height and x < width and inside[y, x]:
                    if agreed and low - HU_SLACK <= hu[y, x] <= high + HU_SLACK:
                        labels[y, x] = label
                    else:
                        doubtful[count] = y * width + x
                        count += 1
    return doubtful[:count]

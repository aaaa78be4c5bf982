"""The bilateral filter: a mean of the grey levels that are near in both place and value."""

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import Image, compiled
from cttissue.features.paper.grids import grey, in_slice
from cttissue.features.scan import Plane

RADII_MM = (5, 10)
RANGES = (50, 100)
"""In grey levels."""


@compiled
def _weighted_mean(padded: NDArray, by_place: Image, by_value: Image, out: Image) -> None:
    """``by_value`` is indexed by the difference in level plus 255."""
    side = len(by_place)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            weights = by_value[255 - padded[y + side // 2, x + side // 2] :]
            total = shares = np.float32(0)
            for i in range(side):
                row = padded[y + i, x:]
                for j in range(side):
                    share = by_place[i] * by_place[j] * weights[row[j]]
                    total, shares = total + share * np.float32(row[j]), shares + share
            out[y, x] = total / shares


def _bell(radius: int, reach: int) -> Image:
    offsets = np.arange(-reach, reach + 1)
    return (np.exp(-0.5 * (offsets / (0.4 * (radius + 1))) ** 2) * (np.abs(offsets) <= radius)).astype(np.float32)


def _bilateral(mm: int, levels: int, plane: Plane) -> Image:
    out = np.empty(plane.hu.shape, np.float32)
    _weighted_mean(np.pad(grey(plane).astype(np.uint8), mm, "edge"), _bell(mm, mm), _bell(levels, 255), out)
    return out


FEATURES_2D = [in_slice(f"bilateral({mm}mm,{levels})", _bilateral, mm, levels) for mm in RADII_MM for levels in RANGES]

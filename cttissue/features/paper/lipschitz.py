"""The Lipschitz top hat: how far a pixel lies under the cones that hang from all others."""

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import Image, compiled
from cttissue.features.paper.grids import grey, in_slice
from cttissue.features.scan import Plane

SLOPES = (5, 10, 15, 20, 25)
"""In grey levels a millimetre."""


@compiled
def _sweep(cover: NDArray, straight: int, diagonal: int) -> None:
    """One raster pass over all but the rim."""
    for y in range(1, cover.shape[0] - 1):
        above, row = cover[y - 1], cover[y]
        for x in range(1, row.size - 1):
            row[x] = max(row[x], max(row[x - 1], above[x]) - straight, max(above[x - 1], above[x + 1]) - diagonal)


def _lipschitz(slope: int, plane: Plane) -> Image:
    cover = np.pad(grey(plane), 1)
    for _ in range(2):
        _sweep(cover, slope, int(slope * np.sqrt(2)))
        cover = cover[::-1, ::-1].copy()
    return 255 - (cover[1:-1, 1:-1] - grey(plane))


FEATURES_2D = [in_slice(f"lipschitz({slope}/mm)", _lipschitz, slope) for slope in SLOPES]

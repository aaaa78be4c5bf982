"""The values at the eight points of a square around a pixel."""

from itertools import product

import numpy as np

from cttissue.features.kernels import Image
from cttissue.features.paper.grids import SCALES_2D_MM, in_slice
from cttissue.features.scan import Plane

REACH = max(SCALES_2D_MM)


def _neighbour(down: int, across: int, plane: Plane) -> Image:
    rows, columns = plane.hu.shape
    padded = plane.share("padded", lambda: np.pad(plane.hu, REACH, "edge"))
    return padded[REACH + down :, REACH + across :][:rows, :columns].copy()


FEATURES_2D = [
    in_slice(f"neighbour({down}mm,{across}mm)", _neighbour, down, across)
    for mm in SCALES_2D_MM
    for down, across in product((-mm, 0, mm), repeat=2)
    if down or across
]

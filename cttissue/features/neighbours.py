"""The smoothed scan a few millimetres away from a voxel, in each of the patient's six directions."""

from functools import partial

import numpy as np

from cttissue.features.feature import COARSE_SCALES_MM, Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import Plane

DIRECTIONS = (("below", "above"), ("before", "behind"), ("right", "left"))
DISTANCES_MM = (4, 8, 16)


def _neighbour(axis: int, offset_mm: float, plane: Plane) -> Image:
    offset, sigma_mm = offset_mm / plane.grid.spacing_mm[axis], COARSE_SCALES_MM[0]
    if axis == 0:
        return plane.blur(plane.grid.at(plane.k + offset), sigma_mm)
    image = plane.smooth(sigma_mm, across_slices=False)
    return image.take(np.arange(image.shape[axis - 1]) + round(offset), axis - 1, mode="clip")


FEATURES = [
    Feature(f"neighbour.{name}({mm}mm)", partial(_neighbour, axis, sign * mm), coarse=True)
    for axis, names in enumerate(DIRECTIONS)
    for name, sign in zip(names, (-1, 1), strict=True)
    for mm in DISTANCES_MM
]

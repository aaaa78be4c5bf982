"""The minimum, maximum and variance around a voxel, within its slice."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cttissue.features.feature import COARSE_SCALES_MM, FINE_SCALES_MM, Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import Plane


def _extreme(pick: np.ufunc, radius_mm: float, plane: Plane) -> Image:
    """Over a square that reaches ``radius_mm``, and at least one pixel, each way."""
    image = plane.hu
    for axis, pixel_mm in enumerate(plane.grid.spacing_mm[1:]):
        for _ in range(max(1, round(radius_mm / pixel_mm))):
            before, image = image.swapaxes(0, axis), image.copy()
            after = image.swapaxes(0, axis)
            pick(after[1:], before[:-1], out=after[1:])
            pick(after[:-1], before[1:], out=after[:-1])
    return image


def _variance(sigma_mm: float, plane: Plane) -> Image:
    """With Gaussian weights."""
    return np.maximum(plane.blur(plane.hu**2, sigma_mm) - plane.smooth(sigma_mm, across_slices=False) ** 2, 0)


_MEASURES: dict[str, Callable[[float, Plane], Image]] = {
    "minimum": partial(_extreme, np.minimum),
    "maximum": partial(_extreme, np.maximum),
    "variance": _variance,
}
FEATURES = [
    Feature(f"{name}({mm:g}mm)", partial(compute, mm), coarse=mm in COARSE_SCALES_MM)
    for name, compute in _MEASURES.items()
    for mm in (FINE_SCALES_MM[-1], *COARSE_SCALES_MM)
]

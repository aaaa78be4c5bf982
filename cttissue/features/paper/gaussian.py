"""Gaussian smoothing and differences of Gaussians."""

from itertools import combinations

from cttissue.features.kernels import Image
from cttissue.features.paper.grids import SCALES_2D_MM, SCALES_3D_MM, in_slice, in_space
from cttissue.features.scan import Plane

NARROWING = 0.4
"""In 2D, and for the Sobel filters too, the Gaussian of a scale has this share of it as its standard deviation."""


def _gaussian(sigma_mm: float, plane: Plane) -> Image:
    return plane.smooth(sigma_mm)


def _difference(narrow_mm: float, wide_mm: float, plane: Plane) -> Image:
    return plane.smooth(narrow_mm) - plane.smooth(wide_mm)


FEATURES_2D = [in_slice(f"gaussian({mm}mm)", _gaussian, NARROWING * mm) for mm in SCALES_2D_MM] + [
    in_slice(f"difference({narrow}mm,{wide}mm)", _difference, NARROWING * narrow, NARROWING * wide)
    for narrow, wide in combinations(SCALES_2D_MM, 2)
]
FEATURES_3D = [in_space(f"gaussian({mm}mm)", mm, _gaussian, mm) for mm in SCALES_3D_MM] + [
    in_space(f"difference({narrow}mm,{wide}mm)", narrow, _difference, narrow, wide)
    for narrow, wide in combinations(SCALES_3D_MM, 2)
]

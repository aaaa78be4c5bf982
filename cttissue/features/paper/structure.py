"""The largest and the smallest eigenvalue of the structure tensor."""

import numpy as np

from cttissue.features.derivatives import eigenvalues
from cttissue.features.kernels import Image, gaussian_kernel
from cttissue.features.paper.derivatives import AXES, PAIRS, derivative, eigenvalues_3d
from cttissue.features.paper.grids import SCALES_2D_MM, SCALES_3D_MM, in_slice, in_space
from cttissue.features.scan import COARSE_PIXEL_MM, Plane

AVERAGING_MM = (1, 3)
ENDS = {"largest": 0, "smallest": -1}


def _gradient(plane: Plane, sigma_mm: float, dimensions: int) -> list[Image]:
    axes = AXES[-dimensions:]
    return plane.share(("gradient", sigma_mm), lambda: [derivative(plane, sigma_mm, axis) for axis in axes])


def _in_slice(which: int, sigma_mm: float, rho_mm: float, plane: Plane) -> Image:
    y, x = _gradient(plane, sigma_mm, 2)
    entries = (plane.blur(first * second, rho_mm) for first, second in ((y, y), (y, x), (x, x)))
    return plane.share(("tensor", sigma_mm, rho_mm), lambda: eigenvalues(*entries))[which]


def _in_space(which: int, sigma_mm: float, rho_mm: float, plane: Plane) -> Image:
    def compute() -> Image:
        weights = gaussian_kernel(rho_mm / plane.grid.spacing_mm[0])
        gradients = [_gradient(plane.beside(n - weights.size // 2), sigma_mm, 3) for n in range(weights.size)]
        products = (np.sum([w * g[i] * g[j] for w, g in zip(weights, gradients, strict=True)], 0) for i, j in PAIRS)
        return eigenvalues_3d([plane.blur(product, rho_mm) for product in products])

    return plane.share(("tensor", sigma_mm, rho_mm), compute)[which]


FEATURES_2D = [
    in_slice(f"structure.{name}({mm}mm,{rho}mm)", _in_slice, which, mm, rho)
    for mm in SCALES_2D_MM
    for rho in AVERAGING_MM
    for name, which in ENDS.items()
]
# All on the coarse grid: on the working one, a slice would need the gradients of up to 37 others.
FEATURES_3D = [
    in_space(f"structure.{name}({mm}mm,{rho}mm)", COARSE_PIXEL_MM, _in_space, which, mm, rho)
    for mm in SCALES_3D_MM
    for rho in AVERAGING_MM
    for name, which in ENDS.items()
]

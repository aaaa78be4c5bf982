"""Derivatives of the Gaussian: the mixed ones of high order, the Laplacian, and in 3D the gradient and the Hessian."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import combinations_with_replacement

import numpy as np

from cttissue.features.derivatives import STENCILS
from cttissue.features.kernels import Image, correlate, gaussian_kernel
from cttissue.features.paper.grids import SCALES_2D_MM, SCALES_3D_MM, in_slice, in_space
from cttissue.features.scan import Plane

AXES = np.eye(3, dtype=int)
PAIRS = list(combinations_with_replacement(range(3), 2))
"""The entries of a symmetric 3×3 matrix, row by row."""


@cache
def _kernel(sigma_mm: float, step_mm: float, order: int) -> Image:
    """Central differences of a Gaussian, per millimetre. Unlike its sampled derivative, they hold for thick slices."""
    sigma = sigma_mm / step_mm
    if order == 0:
        return gaussian_kernel(sigma)
    half = (order + 1) // 2
    reach = int((4 if order < 3 else 5) * sigma) + 2 * half
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    kernel = bell = bell / bell.sum()
    for part in [2] * (order // 2) + [1] * (order % 2):
        kernel = np.convolve(kernel, STENCILS[part], "valid")
    # What was cut off the ends would otherwise answer to the HU themselves.
    return ((kernel - kernel.sum() * bell[half:-half]) / step_mm**order).astype(np.float32)


def derivative(plane: Plane, sigma_mm: float, orders: Iterable[int]) -> Image:
    """Of the smoothed scan, with an order for the slices', the rows' and the columns' index."""
    up, down, across = (_kernel(sigma_mm, *axis) for axis in zip(plane.grid.spacing_mm, orders, strict=True))
    return correlate(plane.grid.mix(plane.k + np.arange(up.size) - up.size // 2, up), down, across)


def eigenvalues_3d(entries: Sequence[np.ndarray]) -> Image:
    """Of the symmetric matrices with the entries ``PAIRS``, the largest first, by the trigonometric formula."""
    a, b, c, d, e, f = entries
    mean = (a + d + f) / 3
    a, d, f = a - mean, d - mean, f - mean
    spread = np.sqrt((a * a + d * d + f * f + 2 * (b * b + c * c + e * e)) / 6)
    a, b, c, d, e, f = (entry / (spread + 1e-12) for entry in (a, b, c, d, e, f))
    determinant = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
    angle = np.arccos(np.clip(determinant / 2, -1, 1)) / 3
    return np.array([mean + 2 * spread * np.cos(angle - turn * 2 * np.pi / 3) for turn in range(3)])


def _mixed(orders: tuple[int, ...], sigma_mm: float, plane: Plane) -> Image:
    """Per sigma, not per millimetre: scikit-learn's trees take values less than 1e-7 apart for equal."""
    return derivative(plane, sigma_mm, orders) * float(sigma_mm) ** sum(orders)


def _laplacian(dimensions: int, sigma_mm: float, plane: Plane) -> Image:
    return np.sum([derivative(plane, sigma_mm, 2 * axis) for axis in AXES[-dimensions:]], 0)


def _edges(sigma_mm: float, plane: Plane) -> Image:
    return np.linalg.norm([derivative(plane, sigma_mm, axis) for axis in AXES], axis=0)


def _hessian(which: int, sigma_mm: float, plane: Plane) -> Image:
    def sizes() -> tuple[Image, Image, Image]:
        a, b, c = np.abs(eigenvalues_3d([derivative(plane, sigma_mm, AXES[i] + AXES[j]) for i, j in PAIRS]))
        outer = np.minimum(a, c)  # the middle eigenvalue cannot be the largest in size
        return np.maximum(a, c), np.maximum(b, outer), np.minimum(b, outer)

    return plane.share(("hessian sizes", sigma_mm), sizes)[which]


FEATURES_2D = [in_slice(f"laplacian({mm}mm)", _laplacian, 2, mm) for mm in SCALES_2D_MM] + [
    in_slice(f"derivative.{2 * n}({mm}mm)", _mixed, (0, n, n), mm) for mm in SCALES_2D_MM for n in range(2, 6)
]
_IN_SPACE: dict[str, Callable[[float, Plane], Image]] = {
    "laplacian": partial(_laplacian, 3),
    "edges": _edges,
    **{f"hessian.{name}": partial(_hessian, which) for which, name in enumerate(("largest", "middle", "smallest"))},
    **{f"derivative.{3 * n}": partial(_mixed, (n, n, n)) for n in range(1, 6)},
}
FEATURES_3D = [in_space(f"{name}({mm}mm)", mm, _IN_SPACE[name], mm) for name in _IN_SPACE for mm in SCALES_3D_MM]

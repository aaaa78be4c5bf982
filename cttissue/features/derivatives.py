"""Gradient, Laplacian, Hessian and structure tensor, as central differences of the smoothed scan, per millimetre.

They are taken within the axial slice, because slices may be ten times as far apart as pixels.
``slope`` is the change from slice to slice.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from cttissue.features.feature import COARSE_SCALES_MM, Feature
from cttissue.features.kernels import Image, correlate
from cttissue.features.scan import Plane

STENCILS = ([1.0], [-0.5, 0.0, 0.5], [1.0, -2.0, 1.0])


def derivative(plane: Plane, sigma_mm: float, down: int, across: int) -> Image:
    """The derivative of these orders along the rows' and the columns' index."""

    def compute() -> Image:
        orders = zip((down, across), plane.grid.spacing_mm[1:], strict=True)
        kernels = (np.array(STENCILS[order], np.float32) / mm**order for order, mm in orders)
        return correlate(plane.smooth(sigma_mm), *kernels)

    return plane.share(("derivative", sigma_mm, down, across), compute)


def eigenvalues(a: Image, b: Image, d: Image) -> tuple[Image, Image]:
    """The larger and the smaller eigenvalue of [[a, b], [b, d]]."""
    mean, spread = (a + d) / 2, np.sqrt(((a - d) / 2) ** 2 + b * b)
    return mean + spread, mean - spread


def _gradient(sigma_mm: float, plane: Plane) -> Image:
    y, x = derivative(plane, sigma_mm, 1, 0), derivative(plane, sigma_mm, 0, 1)
    return np.sqrt(y * y + x * x)


def _slope(sigma_mm: float, plane: Plane) -> Image:
    reach = sigma_mm / plane.grid.spacing_mm[0]
    rise = plane.grid.at(plane.k + reach) - plane.grid.at(plane.k - reach)
    return np.abs(plane.blur(rise, sigma_mm) * np.float32(0.5 / sigma_mm))


def _laplacian(sigma_mm: float, plane: Plane) -> Image:
    return derivative(plane, sigma_mm, 2, 0) + derivative(plane, sigma_mm, 0, 2)


def _hessian(which: int, sigma_mm: float, plane: Plane) -> Image:
    entries = (derivative(plane, sigma_mm, down, 2 - down) for down in range(3))
    return plane.share(("hessian", sigma_mm), lambda: eigenvalues(*entries))[which]


def _structure(which: int, sigma_mm: float, plane: Plane) -> Image:
    y, x = derivative(plane, sigma_mm, 1, 0), derivative(plane, sigma_mm, 0, 1)
    entries = (plane.blur(first * second, sigma_mm) for first, second in ((y, y), (y, x), (x, x)))
    return plane.share(("structure", sigma_mm), lambda: eigenvalues(*entries))[which]


_MEASURES: dict[str, Callable[[float, Plane], Image]] = {
    "gradient": _gradient,
    "slope": _slope,
    "laplacian": _laplacian,
    "hessian.largest": partial(_hessian, 0),
    "hessian.smallest": partial(_hessian, 1),
    "structure.largest": partial(_structure, 0),
    "structure.smallest": partial(_structure, 1),
}
FEATURES = [
    Feature(f"{name}({mm:g}mm)", partial(compute, mm), coarse=True)
    for name, compute in _MEASURES.items()
    for mm in COARSE_SCALES_MM
]

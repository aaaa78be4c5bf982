"""The Sobel gradient, and eight measures of the Hessian that Sobel's operator gives when applied twice."""

from collections.abc import Callable

import numpy as np

from cttissue.features.derivatives import eigenvalues
from cttissue.features.kernels import Image, correlate
from cttissue.features.paper.gaussian import NARROWING
from cttissue.features.paper.grids import SCALES_2D_MM, in_slice
from cttissue.features.scan import Plane

SLOPE, MEAN = np.array([[-1, 0, 1], [1, 2, 1]], np.float32)

HESSIAN: dict[str, Callable[[Image, Image, Image], Image]] = {
    "module": lambda a, b, d: np.sqrt(a * a + b * b + d * d),
    "trace": lambda a, b, d: a + d,
    "determinant": lambda a, b, d: a * d - b * b,
    "largest": lambda a, b, d: eigenvalues(a, b, d)[0],
    "smallest": lambda a, b, d: eigenvalues(a, b, d)[1],
    "orientation": lambda a, b, d: np.arctan2(2 * b, a - d) / 2,
    "weighted_gap": lambda a, b, d: (a + d) ** 2 * ((a - d) ** 2 + 4 * b * b),
    "gap": lambda a, b, d: (a - d) ** 2 + 4 * b * b,
}
"""Of [[a, b], [b, d]]. The gap is the squared difference of its eigenvalues."""


def _sobel(image: Image) -> tuple[Image, Image]:
    return correlate(image, SLOPE, MEAN), correlate(image, MEAN, SLOPE)


def _magnitude(mm: float, plane: Plane) -> Image:
    down, across = _sobel(plane.smooth(NARROWING * mm))
    return np.sqrt(down * down + across * across)


def _hessian(measure: str, mm: float, plane: Plane) -> Image:
    def entries() -> tuple[Image, Image, Image]:
        down, across = _sobel(plane.smooth(NARROWING * mm))
        return *_sobel(down), correlate(across, MEAN, SLOPE)

    return HESSIAN[measure](*plane.share(("sobel twice", mm), entries))


FEATURES_2D = [in_slice(f"sobel({mm}mm)", _magnitude, mm) for mm in (0, *SCALES_2D_MM)] + [
    in_slice(f"hessian.{measure}({mm}mm)", _hessian, measure, mm) for mm in (0, *SCALES_2D_MM) for measure in HESSIAN
]

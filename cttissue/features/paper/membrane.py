"""Membrane projections: statistics, over ten directions, of the mean along a bar through the pixel."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cttissue.features.kernels import Image, compiled
from cttissue.features.paper.grids import in_slice
from cttissue.features.scan import Plane

REACH = 9
ANGLES = np.arange(10) * np.pi / 10
_STEPS = np.column_stack([np.sin(ANGLES), np.cos(ANGLES)])[:, None]
BARS = REACH + np.rint(np.arange(-REACH, REACH + 1)[:, None] * _STEPS).astype(np.int64)
"""For each angle, the row and column of 19 points a millimetre apart, in an image padded by ``REACH``."""

PROJECTIONS: dict[str, Callable] = {
    "mean": np.mean,
    "maximum": np.max,
    "minimum": np.min,
    "sum": np.sum,
    "deviation": partial(np.std, ddof=1),
    "median": lambda means, axis: np.sort(means, axis)[4:6].mean(axis),  # a third of np.median's time
}


@compiled
def _add_along(padded: Image, bar: np.ndarray, out: Image) -> None:
    for y in range(out.shape[0]):
        target = out[y]
        for down, across in bar:
            source = padded[y + down, across:]
            for x in range(target.size):
                target[x] += source[x]


def bar_means(plane: Plane, power: int = 1) -> Image:
    """The mean of a power of the HU along each bar, shaped (angles, rows, columns)."""

    def compute() -> Image:
        padded, sums = np.pad(plane.hu**power, REACH, "edge"), np.zeros((len(BARS), *plane.hu.shape), np.float32)
        for bar, out in zip(BARS, sums, strict=True):
            _add_along(padded, bar, out)
        return sums / BARS.shape[1]

    return plane.share(("bars", power), compute)


def _projection(name: str, plane: Plane) -> Image:
    return PROJECTIONS[name](bar_means(plane), axis=0)


FEATURES_2D = [in_slice(f"membrane.{name}(19mm)", _projection, name) for name in PROJECTIONS]

"""Features by name, and their values at chosen voxels. The whole feature matrix of a scan is never held."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.features import derivatives, local, neighbours, position, smoothing
from cttissue.features.feature import Feature
from cttissue.features.kernels import Image, compiled
from cttissue.features.scan import Plane, Scan

FILTERS = [feature for family in (smoothing, derivatives, local, neighbours, position) for feature in family.FEATURES]


def features_named(names: Iterable[str], others: Iterable[Feature] = ()) -> list[Feature]:
    """Look names up among the filters and ``others``, such as a network's."""
    names = list(names)
    if any(name.startswith("paper.") for name in names):
        from cttissue.features import paper

        others = [*paper.FEATURES, *others]
    known = {feature.name: feature for feature in (*FILTERS, *others)}
    try:
        return [known[name] for name in names]
    except KeyError as error:
        raise InputError(f"The model needs the feature {error}, which this CTTissue lacks. Update CTTissue.") from error


class Sampler:
    """Reads features at voxels. It keeps the last slice's images, so take slices in order, one sampler a thread."""

    def __init__(self, scan: Scan, features: Sequence[Feature]) -> None:
        self.scan = scan
        self._features = features
        self._coarse_columns = np.flatnonzero([feature.coarse for feature in features])
        self._fine_columns = [column for column, feature in enumerate(features) if not feature.coarse]
        self._stacks: dict[int, Image] = {}
        self._plane: Plane | None = None
        self._images: list[Image] = []

    def plane(self, k: int) -> Plane:
        """Move to slice ``k`` of the working grid."""
        if self._plane is None or self._plane.k != k:
            self._plane = Plane(self.scan, self.scan.fine, k)
            computed = (self._features[column].compute(self._plane) for column in self._fine_columns)
            self._images = [np.ascontiguousarray(image, np.float32).ravel() for image in computed]
        return self._plane

    def rows(self, k: int, pixels: NDArray[np.intp]) -> Image:
        """The features, shaped (pixels, features), at flat indices into slice ``k``."""
        self.plane(k)
        pixels = np.ascontiguousarray(pixels, np.int64)
        rows = np.empty((len(pixels), len(self._features)), np.float32)
        for column, image in zip(self._fine_columns, self._images, strict=True):
            rows[:, column] = image.take(pixels)
        if self._coarse_columns.size:
            z = np.clip(self.scan.to_coarse(k), 0, len(self.scan.coarse.hu) - 1)
            below, above = int(np.floor(z)), int(np.ceil(z))
            self._stacks = {n: self._stacks[n] if n in self._stacks else self._stack(n) for n in {below, above}}
            ys, xs = (self.scan.to_coarse(np.arange(self.scan.fine.hu.shape[axis]), axis) for axis in (1, 2))
            share = np.float32(z - below)
            _interpolate(self._stacks[below], self._stacks[above], share, ys, xs, pixels, self._coarse_columns, rows)
        return rows

    def _stack(self, k: int) -> Image:
        plane = Plane(self.scan, self.scan.coarse, k)
        images = np.array([feature.compute(plane) for feature in self._features if feature.coarse], np.float32)
        return images.transpose(1, 2, 0).copy()


@compiled
def _interpolate(
    below: Image, above: Image, share: Any, ys: NDArray, xs: NDArray, pixels: NDArray, columns: NDArray, rows: Image
) -> None:
    """Fill ``columns`` of ``rows`` from two coarse slices shaped (rows, columns, features), trilinearly."""
    height, width, count = below.shape
    mixed, one = np.empty(count, np.float32), np.float32(1)
    for i in range(len(pixels)):
        row, column = divmod(np.uint32(pixels[i]), np.uint32(len(xs)))
        y, x = min(max(ys[row], 0), height - 1), min(max(xs[column], 0), width - 1)
        y0, x0 = np.uint32(y), np.uint32(x)
        y1, x1 = np.uint32(min(y0 + 1, height - 1)), np.uint32(min(x0 + 1, width - 1))
        v, u = np.float32(y - y0), np.float32(x - x0)
        a, b, c, d = (one - v) * (one - u), (one - v) * u, v * (one - u), v * u
        for f in range(count):
            low = a * below[y0, x0, f] + b * below[y0, x1, f] + c * below[y1, x0, f] + d * below[y1, x1, f]
            high = a * above[y0, x0, f] + b * above[y0, x1, f] + c * above[y1, x0, f] + d * above[y1, x1, f]
            mixed[f] = low + share * (high - low)
        for f in range(count):
            rows[i, np.uint32(columns[f])] = mixed[f]

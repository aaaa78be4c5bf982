"""The mean, variance, minimum, maximum and median over a disc or a ball, from a histogram that slides along rows."""

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import Image, compiled
from cttissue.features.paper.grids import SCALES_2D_MM, SCALES_3D_MM, in_slice, in_space
from cttissue.features.scan import HIGHEST_HU, Plane
from cttissue.imaging.volume import AIR_HU

STATISTICS = ("mean", "variance", "minimum", "maximum", "median")
LEVELS = HIGHEST_HU - AIR_HU + 1


def surroundings(plane: Plane, radius_mm: float) -> tuple[NDArray[np.int16], NDArray[np.uint64], NDArray[np.uint64]]:
    """The padded slices in reach, as HU above the lowest; and the ball around the first pixel, as runs along rows.

    A run is the flat index of its first voxel and of the one after its last. The ball reaches at least the next pixel.
    """
    radii = np.maximum(radius_mm / np.array(plane.grid.spacing_mm), [0.5, 1, 1]) + 1e-6
    reach = radii.astype(int)
    offsets = np.meshgrid(*(np.arange(-n, n + 1) for n in reach), indexing="ij")
    lengths = (np.sum([(offset / radius) ** 2 for offset, radius in zip(offsets, radii, strict=True)], 0) <= 1).sum(2)
    slab = plane.grid.hu.take(plane.k + np.arange(-reach[0], reach[0] + 1), 0, mode="clip").clip(AIR_HU, HIGHEST_HU)
    padded = np.pad(slab - AIR_HU, [(0, 0), (reach[1],) * 2, (reach[2], reach[2] + 1)], "edge")
    slices, rows = np.nonzero(lengths)
    starts = np.ravel_multi_index((slices, rows, reach[2] - lengths[slices, rows] // 2), padded.shape)
    return padded, starts.astype(np.uint64), (starts + lengths[slices, rows]).astype(np.uint64)


@compiled
def _slide(padded: NDArray, starts: NDArray, ends: NDArray, out: Image) -> None:
    values, counts, size = padded.ravel(), np.zeros(LEVELS, np.int32), np.int64((ends - starts).sum())
    median = 0
    for y in range(out.shape[1]):
        row = values[y * padded.shape[2] :]
        counts[:] = 0
        total, squares, low, high, below = 0, 0, LEVELS, 0, 0  # below: how many lie under the median
        for run in range(len(starts)):
            for new in row[starts[run] : ends[run]]:
                counts[new] += 1
                total, squares, below = total + new, squares + new * new, below + (new < median)
                low, high = min(low, new), max(high, new)
        for x in range(out.shape[2]):
            while not counts[np.uint64(low)]:
                low += 1
            while not counts[np.uint64(high)]:
                high -= 1
            while below > size // 2:
                median -= 1
                below -= counts[np.uint64(median)]
            while below + counts[np.uint64(median)] <= size // 2:
                below += counts[np.uint64(median)]
                median += 1
            out[0, y, x], out[1, y, x] = total / size + AIR_HU, (size * squares - total * total) / size**2
            out[2, y, x], out[3, y, x], out[4, y, x] = low + AIR_HU, high + AIR_HU, median + AIR_HU
            for run in range(len(starts)):
                old, new = row[starts[run] + np.uint64(x)], row[ends[run] + np.uint64(x)]
                counts[np.uint64(old)] -= 1
                counts[np.uint64(new)] += 1
                total, squares = total + new - old, squares + new * new - old * old
                low, high, below = min(low, new), max(high, new), below + (new < median) - (old < median)


def _statistic(which: int, radius_mm: float, plane: Plane) -> Image:
    def compute() -> Image:
        out = np.empty((len(STATISTICS), *plane.grid.hu.shape[1:]), np.float32)
        _slide(*surroundings(plane, radius_mm), out)
        return out

    return plane.share(("statistics", radius_mm), compute)[which]


FEATURES_2D = [
    in_slice(f"{name}({mm}mm)", _statistic, which, np.hypot(mm, 1))  # ImageJ's disc
    for mm in SCALES_2D_MM
    for which, name in enumerate(STATISTICS)
]
FEATURES_3D = [
    in_space(f"{name}({mm}mm)", mm, _statistic, which, mm)
    for mm in SCALES_3D_MM
    for which, name in enumerate(STATISTICS)
]

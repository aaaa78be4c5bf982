"""A scan as the filters see it: its own voxels, and a coarse grid on which every body looks adult-sized."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import Image, correlate, gaussian_kernel, mix_rows, resample
from cttissue.imaging.body import arms, body_mask, body_size
from cttissue.imaging.volume import Volume
from cttissue.threads import in_threads

COARSE_PIXEL_MM = 2.0
COARSE_SLICE_MM = 3.0
"""Thinner slices are averaged in groups of about this thickness."""
HIGHEST_HU = 3071

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Grid:
    """Slices of Hounsfield units and the distances between slices, rows and columns."""

    hu: NDArray[np.int16]
    spacing_mm: tuple[float, float, float]

    def mix(self, slices: NDArray, weights: NDArray) -> Image:
        """A weighted sum of slices. Those past either end repeat the last one."""
        index = np.clip(slices, 0, len(self.hu) - 1).astype(np.int64)[None]
        mixed = mix_rows(self.hu.reshape(len(self.hu), -1), index, np.asarray(weights, np.float32)[None])
        return mixed.reshape(self.hu.shape[1:])

    def at(self, k: float) -> Image:
        """The slice at a fractional position."""
        below = np.floor(k)
        return self.mix(np.array([below, below + 1]), np.array([1 - (k - below), k - below]))


class Scan:
    """A volume with what has been computed from it. Keep it to label the same volume again more quickly."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        self.fine = Grid(volume.hu, volume.spacing_mm)
        self._kept: dict[Hashable, Any] = {}

    def keep(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a small value once for as long as the scan lives."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    @cached_property
    def size(self) -> float:
        """1 for an adult, and down to 0.3 for a smaller body, whose coarse grid is finer by this factor."""
        _, row_mm, column_mm = self.volume.spacing_mm
        steps = (COARSE_PIXEL_MM / row_mm, COARSE_PIXEL_MM / column_mm)
        chosen = np.unique(np.linspace(0, len(self.volume.hu) - 1, 16).round())
        return body_size(np.array([resample(self.fine.at(k), steps) for k in chosen]), COARSE_PIXEL_MM)

    @cached_property
    def steps(self) -> tuple[int, float, float]:
        """How many slices, rows and columns one coarse voxel spans. The two grids share their first corner."""
        slice_mm, row_mm, column_mm = (round(mm, 4) / self.size for mm in self.volume.spacing_mm)
        group = min(max(1, round(COARSE_SLICE_MM / slice_mm)), len(self.volume.hu))
        return group, COARSE_PIXEL_MM / row_mm, COARSE_PIXEL_MM / column_mm

    @cached_property
    def coarse(self) -> Grid:
        """The coarse grid. Its millimetres are an adult's: the real ones divided by ``size``."""
        group, *in_plane = self.steps

        def shrink(first: int) -> NDArray[np.int16]:
            mean = self.fine.mix(first + np.arange(group), np.full(group, 1 / group))
            return resample(mean, (in_plane[0], in_plane[1])).clip(-1024, HIGHEST_HU).round().astype(np.int16)

        hu = np.array(in_threads(shrink, range(0, len(self.volume.hu), group)))
        return Grid(hu, (group * self.volume.spacing_mm[0] / self.size, COARSE_PIXEL_MM, COARSE_PIXEL_MM))

    def to_coarse(self, index: Any, axis: int = 0) -> Any:
        """Positions along an axis of the working grid as positions on the coarse one."""
        return (index + 0.5) / self.steps[axis] - 0.5

    def to_fine(self, index: Any, axis: int = 0) -> Any:
        """Positions along an axis of the coarse grid as positions on the working one."""
        return (index + 0.5) * self.steps[axis] - 0.5

    def coarse_body(self, k: int) -> NDArray[np.bool_]:
        """The body mask of coarse slice ``k``."""
        return self.keep(("body", k), lambda: body_mask(self.coarse.hu[k], COARSE_PIXEL_MM))

    def coarse_arms(self, k: int) -> NDArray[np.bool_]:
        """The arms on coarse slice ``k``."""
        return self.keep(("arms", k), lambda: arms(self.coarse.hu[k], self.coarse_body(k), COARSE_PIXEL_MM))

    def enlarge(self, coarse: NDArray) -> NDArray:
        """A coarse slice on the working grid, by nearest neighbour."""
        rows, columns = (
            np.minimum((np.arange(self.volume.hu.shape[axis]) + 0.5) / self.steps[axis], coarse.shape[axis - 1] - 1)
            for axis in (1, 2)
        )
        return coarse.take(columns.astype(np.intp), 1).take(rows.astype(np.intp), 0)

    def body_mask(self, k: int) -> NDArray[np.bool_]:
        """The patient on slice ``k`` of the working grid, to within a coarse pixel."""
        return self.enlarge(self.coarse_body(k // self.steps[0]))


@dataclass(frozen=True, eq=False)
class Plane:
    """One slice of one of a scan's grids. The features of a slice share their intermediate images through it."""

    scan: Scan
    grid: Grid
    k: int
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def share(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value once for this slice."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    @property
    def hu(self) -> Image:
        """The slice itself."""
        return self.share("hu", lambda: self.grid.hu[self.k].astype(np.float32))

    def beside(self, slices: int) -> "Plane":
        """The plane so many slices towards the head. Past either end it is the last one."""
        k = min(max(self.k + slices, 0), len(self.grid.hu) - 1)
        return self if k == self.k else self.share(("beside", k), lambda: Plane(self.scan, self.grid, k))

    def blur(self, image: Image, sigma_mm: float) -> Image:
        """Smooth an image of this plane within the plane."""
        _, row_mm, column_mm = self.grid.spacing_mm
        return correlate(image, gaussian_kernel(sigma_mm / row_mm), gaussian_kernel(sigma_mm / column_mm))

    def smooth(self, sigma_mm: float, *, across_slices: bool = True) -> Image:
        """This slice of the scan smoothed by a Gaussian, in three dimensions or within the slice."""

        def compute() -> Image:
            kernel = gaussian_kernel(sigma_mm / self.grid.spacing_mm[0] * across_slices)
            slices = self.k + np.arange(kernel.size) - kernel.size // 2
            return self.blur(self.grid.mix(slices, kernel) if kernel.size > 1 else self.hu, sigma_mm)

        return self.share(("smooth", sigma_mm, across_slices), compute)

"""Where a volume node's voxels lie in the scene."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.imaging.volume import RAS_TO_LPS, to_working_grid
from CTTissueLib import Node

SAME_VOXEL = 0.05
"""Two grids are one if no voxel is further off than this share of its size."""


def matrixOf(getter: Callable[[Any], None]) -> NDArray:
    """The matrix that a VTK getter such as ``GetIJKToRASMatrix`` fills in."""
    getter(matrix := vtk.vtkMatrix4x4())
    return slicer.util.arrayFromVTKMatrix(matrix)


def toWorld(node: Node) -> NDArray | None:
    """The transforms above a node as one matrix, or None if they are not linear."""
    parent = node.GetParentTransformNode()
    if parent is None:
        return np.eye(4)
    return matrixOf(parent.GetMatrixTransformToWorld) if parent.IsTransformToWorldLinear() else None


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxels of a volume node that is under no transform or a linear one."""

    shape: tuple[int, ...]
    ijkToWorld: NDArray

    @classmethod
    def of(cls, volume: Node) -> "Grid":
        """The grid of a volume node."""
        if (world := toWorld(volume)) is None:
            raise InputError(f"{volume.GetName()} is now under a non-linear transform. Press Apply again.")
        return cls(volume.GetImageData().GetDimensions()[::-1], world @ matrixOf(volume.GetIJKToRASMatrix))

    def working(self, array: NDArray) -> NDArray:
        """View an array of this shape on the core's working grid: axial slices from the feet."""
        return to_working_grid(array, RAS_TO_LPS @ self.ijkToWorld)[0]

    def centre(self, k: int) -> NDArray:
        """The middle of axial slice ``k``, in world RAS."""
        (_, rows, columns), toWorld = self._axial()
        return (toWorld @ [(columns - 1) / 2, (rows - 1) / 2, k, 1])[:3]

    def sliceAt(self, point: NDArray) -> int | None:
        """The axial slice through a point in world RAS, or None past the scan's ends."""
        (count, _, _), toWorld = self._axial()
        k = round(np.linalg.solve(toWorld, [*point, 1])[2])
        return k if 0 <= k < count else None

    def slicesOf(self, voxels: NDArray) -> NDArray:
        """The axial slice of each voxel, given by its flat index."""
        k, j, i = np.unravel_index(voxels, self.shape)
        return np.linalg.solve(self._axial()[1], self.ijkToWorld @ [i, j, k, np.ones_like(i)])[2].round().astype(int)

    def overlap(self, array: NDArray, ijkToWorld: NDArray) -> tuple[NDArray, tuple[slice, ...]] | None:
        """The part of another array that lies on this grid, and where. None if its voxels are not this grid's."""
        exact = np.linalg.solve(self.ijkToWorld, ijkToWorld)
        whole, last = exact.round(), [*np.subtract(array.shape[::-1], 1), 1]
        if (np.abs(exact - whole) @ last).max() > SAME_VOXEL or (whole[:3, :3] @ whole[:3, :3].T != np.eye(3)).any():
            return None
        array, turned = to_working_grid(array, whole)
        first = turned[2::-1, 3].astype(int)
        start, stop = first.clip(0, self.shape), (first + array.shape).clip(0, self.shape)
        return array[tuple(map(slice, start - first, stop - first))], tuple(map(slice, start, stop))

    def _axial(self) -> tuple[tuple[int, ...], NDArray]:
        array, affine = to_working_grid(np.broadcast_to(0, self.shape), RAS_TO_LPS @ self.ijkToWorld)
        return array.shape, RAS_TO_LPS @ affine

"""A CT scan: Hounsfield units together with their place in the patient.

Arrays are indexed ``[k, j, i]``, as in SimpleITK and Slicer. An affine takes ``(i, j, k, 1)`` to LPS millimetres.
"""

from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

AIR_HU = -1024
"""The lowest value in a volume. Padding outside the field of view is raised to it."""
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""It is its own inverse."""

SCAN_FLAGS = {
    "missing_slices": "Slices are missing or unreadable, and were filled in from their neighbours.",
    "resampled": "The scan was tilted or unevenly spaced, and was resampled.",
    "oblique_slices": "The slices are more than 8° from axial, which enlarges areas.",
    "derived_series": "The series is derived (a reformat, projection or virtual non-contrast), not an original.",
    "lossy_compression": "The images went through lossy compression.",
}


@dataclass(frozen=True)
class ScanInfo:
    """What the files say of the patient and the acquisition. Never a name or a birth date. Unknown is None."""

    sex: str | None = None
    """``"F"`` or ``"M"``."""
    age_years: float | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    kvp: float | None = None
    kernel: str | None = None
    thickness_mm: float | None = None
    study_date: str | None = None
    """As YYYY-MM-DD."""
    contrast_agent: bool | None = None
    series: str | None = None
    """The series that was read, in words."""
    series_key: str | None = None
    """What ``--series`` takes to read it again."""
    resampled: bool = False
    """The files had no regular grid, so labels fit only the scan as it was resampled."""
    gaps: tuple[int, ...] = ()
    """Slices of the working grid that hold no data of their own: they are filled in across missing ones."""
    flags: tuple[str, ...] = ()
    """Keys of ``SCAN_FLAGS``."""

    def flagged(self, *flags: str) -> "ScanInfo":
        """The same facts with more flags."""
        return replace(self, flags=tuple(dict.fromkeys((*self.flags, *flags))))


@dataclass(frozen=True, eq=False)
class Volume:
    """A scan on the working grid: axial slices from the feet, rows from the front, columns from the patient's right."""

    hu: NDArray[np.int16]
    affine: NDArray[np.float64]
    own_affine: NDArray[np.float64]
    """The affine of the scan as it was stored, which has the same voxels in its own axis order."""
    info: ScanInfo = field(default_factory=ScanInfo)

    @classmethod
    def from_array(cls, hu: NDArray, affine: NDArray[np.float64], info: ScanInfo | None = None) -> "Volume":
        """Turn whole-number HU, in any axis order, to the working grid."""
        hu, turned = to_working_grid(hu, affine)
        return cls(np.ascontiguousarray(hu, np.int16), turned, affine, info or ScanInfo())

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        """Between slices, rows and columns."""
        x, y, z = np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        return z, y, x

    @property
    def pixel_cm2(self) -> float:
        """The area of one pixel of a slice."""
        _, row_mm, column_mm = self.spacing_mm
        return row_mm * column_mm / 100

    def position_mm(self, k: float) -> float:
        """The LPS z of the middle of slice ``k``."""
        _, rows, columns = self.hu.shape
        return float(self.affine[2] @ [(columns - 1) / 2, (rows - 1) / 2, k, 1])

    def from_own(self, array: NDArray) -> NDArray:
        """View an array in the scan's own axis order on the working grid."""
        return _turn(array, self.own_affine)

    def to_own(self, array: NDArray) -> NDArray:
        """View an array on the working grid in the scan's own axis order."""
        order, flipped = _axes(self.own_affine)
        return np.flip(array.T, tuple(np.flatnonzero(flipped))).transpose(np.argsort(order)).T


def to_working_grid(array: NDArray, affine: NDArray[np.float64]) -> tuple[NDArray, NDArray[np.float64]]:
    """View an array in the working grid's axis order, and give the affine of that view."""
    order, flipped = _axes(affine)
    turned = affine[:, [*order, 3]].astype(float)
    for axis in np.flatnonzero(flipped):
        turned[:, 3] += turned[:, axis] * (array.shape[2 - order[axis]] - 1)
        turned[:, axis] *= -1
    return _turn(array, affine), turned


def _axes(affine: NDArray[np.float64]) -> tuple[tuple[int, ...], NDArray[np.bool_]]:
    """For each of L, P and S: the stored axis that runs nearest to it, and whether it runs against it."""
    cosines = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    order = max(permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum())
    return order, cosines[range(3), order] < 0


def _turn(array: NDArray, affine: NDArray[np.float64]) -> NDArray:
    order, flipped = _axes(affine)
    return np.flip(array.T.transpose(order), tuple(np.flatnonzero(flipped))).T

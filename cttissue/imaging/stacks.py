"""The geometry of a stack of parallel slices, from the place of each. No header's word on spacing is trusted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError

SQUARE_COSINE = 2e-3
"""Axes count as perpendicular up to this cosine, about 0.1°."""
ROUNDING_STEPS = 0.3
"""Slices this near to a regular grid, in steps, lie on it: their positions were only rounded."""
ROUNDING_MM = 0.75
"""As far as rounding moves a slice sideways."""
MAX_SIDEWAYS_MM = 1000


@dataclass(frozen=True, eq=False)
class Stack:
    """Where slices lie in the grid of ``affine``, which is sheared if the gantry was tilted."""

    affine: NDArray[np.float64]
    places: NDArray[np.float64]
    """Each slice's third index, which is its own number if the spacing is even."""
    shifts: NDArray[np.intp]
    """The row and column of each slice's first pixel, which are 0 if the slices line up."""


def stack_of(origins: NDArray[np.float64], steps: NDArray[np.float64], thickness_mm: float | None) -> Stack:
    """Lay out slices, given in order by their first pixels and the vectors from column to column and row to row."""
    across, down = steps
    if not abs(across @ down) < 0.02 * np.linalg.norm(across) * np.linalg.norm(down):
        raise InputError("Its rows and columns are not perpendicular. Resample it to a square grid in Slicer first.")
    normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
    affine = np.eye(4)
    affine[:3] = np.column_stack([across, down - across * (across @ down) / (across @ across), normal, origins[0]])
    if len(origins) == 1:
        affine[:3, 2] *= thickness_mm if thickness_mm and 0.1 <= thickness_mm <= 20 else 1
        return Stack(affine, np.zeros(1), np.zeros((1, 2), int))
    depths_mm = (origins - origins[0]) @ normal
    if not (np.diff(depths_mm) * depths_mm[-1] > 0).all():
        raise InputError("Its slices repeat a position or are out of order. Load one acquisition of the series.")

    along = np.polyfit(depths_mm, origins, 1)[0]
    if not _is_gantry_tilt(affine, along, abs(depths_mm[-1])):
        along = normal
    sideways_mm = origins - origins[0] - np.outer(depths_mm, along)
    if np.ptp(sideways_mm, axis=0).max() > MAX_SIDEWAYS_MM:
        raise InputError("Its slices lie far to the side of one another, so they are no stack. Export it again.")
    shifts = np.rint(np.linalg.solve(affine[:3, :3], sideways_mm.T)[:2].T).astype(int)
    shifts *= np.abs(sideways_mm).max() > 1.5 * ROUNDING_MM
    affine[:3, 3] += affine[:3, :2] @ shifts.min(axis=0)

    index = np.arange(len(origins), dtype=float)
    # Whole millimetres are far from steps of 1.25 mm. Steps near 1 mm get no such leave: it would hide a gap.
    coarse = np.allclose(depths_mm, np.rint(depths_mm)) and 1.2 < abs(depths_mm[-1]) / index[-1] < 1.7
    fit = even_fit(index, np.abs(depths_mm), 1.5 * ROUNDING_STEPS if coarse else ROUNDING_STEPS)
    first_mm, step_mm = np.sign(depths_mm[-1]) * np.array(fit or (0, np.median(np.abs(np.diff(depths_mm)))))
    affine[:3, 2] = along * step_mm
    affine[:3, 3] += along * first_mm
    return Stack(affine, index if fit else depths_mm / step_mm, (shifts - shifts.min(axis=0))[:, ::-1])


def even_fit(index: NDArray, places: NDArray, tolerance: float = ROUNDING_STEPS) -> tuple[float, float] | None:
    """The start and step that put ascending places at their indices but for rounding, if there are such."""
    step, start = np.round(np.polyfit(index, places, 1), 9).tolist()
    return (start, step) if np.abs(start + step * index - places).max() <= tolerance * step else None


def is_sheared(axes: NDArray[np.float64]) -> bool:
    """Whether the columns of a 3 × 3 matrix, or the axes of an affine, are not perpendicular."""
    cosines = axes[:3, :3] / np.linalg.norm(axes[:3, :3], axis=0)
    return bool(np.abs(cosines.T @ cosines - np.eye(3)).max() > SQUARE_COSINE)


def _is_gantry_tilt(affine: NDArray[np.float64], along: NDArray[np.float64], length_mm: float) -> bool:
    """Whether it is the slices that lean, about one of their own axes, and not the line that they lie on."""
    normal, table = affine[:3, 2], along / np.linalg.norm(along)
    upright = np.column_stack([affine[:3, :2] - np.outer(table, table @ affine[:3, :2]), table])
    drifts = np.linalg.norm(along - normal) * length_mm > ROUNDING_MM
    return bool(drifts and np.abs(table).max() > np.abs(normal).max() and not is_sheared(upright))

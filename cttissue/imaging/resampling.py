"""One regular, square grid for slices that are tilted, unevenly spaced or missing.

Pixels move only along the table, so a tilted series becomes truly axial and nothing is blurred within a slice.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.imaging.stacks import ROUNDING_STEPS, SQUARE_COSINE, Stack, even_fit
from cttissue.imaging.stored import check_size
from cttissue.imaging.volume import AIR_HU, ScanInfo, Volume

GAP_STEPS = 1.5
"""A step this many times the usual one has slices missing."""
THICKEST_MM = 10
"""Where steps widen past this, the scanner skipped ground: it did not take thicker slices."""
MAX_GROWTH = 20
"""The most slices that the new grid may have for each that was given."""
_TISSUE_HU = -500


def resample(hu: NDArray[np.int16], stack: Stack, readable: list[int], info: ScanInfo) -> Volume:
    """Resample a stack from its ``readable`` slices. The grid spans the others too, so that slices keep their numbers.

    The result's ``info.gaps`` lists the slices that lack data for the body.
    """
    affine, known = stack.affine, np.array(readable)
    length_mm = np.linalg.norm(affine[:3, 2])
    along = affine[:3, 2] / length_mm
    lean_mm = along @ affine[:3, :2]  # how far along the table one column, and one row, leads
    lean_mm[np.abs(lean_mm) < SQUARE_COSINE * np.linalg.norm(affine[:3, :2], axis=0)] = 0
    square = affine.copy()
    square[:3, :2] -= np.outer(along, lean_mm)

    places_mm, anchor_mm, step_mm = _lattice(stack.places * length_mm)
    if np.ptp(places_mm) > MAX_GROWTH * step_mm * len(places_mm):
        raise InputError(
            f"Its {len(places_mm)} slices are strewn over {np.ptp(places_mm):.4g} mm, so a position is wrong or nearly "
            "all are missing. Take out the stray images, or export the series again."
        )
    known_mm = places_mm[known]
    columns, rows = (np.arange(size if lean else 1) * lean for size, lean in zip(hu.shape[:0:-1], lean_mm, strict=True))
    ahead_mm = rows[:, None] + columns
    first = round((places_mm[0] + ahead_mm.min() - anchor_mm) / step_mm)
    last = round((places_mm[-1] + ahead_mm.max() - anchor_mm) / step_mm)
    shape = (last - first + 1, *hu.shape[1:])
    check_size(shape)
    square[:3, 2] = along * step_mm
    square[:3, 3] += along * (anchor_mm + first * step_mm)

    steps_mm = np.diff(known_mm)
    usual_mm = _usual_steps(steps_mm).clip(max=max(THICKEST_MM, step_mm))
    is_gap = steps_mm > GAP_STEPS * usual_mm
    out, lacking = np.empty(shape, np.int16), np.zeros(shape[0], bool)
    for k in range(shape[0]):
        wanted_mm = anchor_mm + (first + k) * step_mm - ahead_mm
        below = np.clip(np.searchsorted(known_mm, wanted_mm) - 1, 0, len(steps_mm) - 1)
        weight = ((wanted_mm - known_mm[below]) / steps_mm[below]).clip(0, 1).astype(np.float32)
        out[k] = np.rint(_pick(hu, known[below]) * (1 - weight) + _pick(hu, known[below + 1]) * weight)
        far = np.abs(wanted_mm - known_mm[below + (weight > 0.5)]) > 0.501 * usual_mm[below]
        outside = far & ((wanted_mm < known_mm[0]) | (wanted_mm > known_mm[-1]))
        lacking[k] = np.any((outside | far & is_gap[below]) & (out[k] > _TISSUE_HU))
        np.copyto(out[k], AIR_HU, where=outside)

    volume = Volume.from_array(out, square)
    crossed = volume.from_own(lacking[:, None, None]).any(axis=(1, 2))  # a coronal gap crosses every axial slice
    gaps = np.flatnonzero(np.broadcast_to(crossed, len(volume.hu)))
    info = info.flagged("missing_slices") if is_gap.any() else info
    if lean_mm.any() or even_fit(np.rint((known_mm - anchor_mm) / step_mm), known_mm, 1e-6) is None:
        info = info.flagged("resampled")
    return replace(volume, info=replace(info, resampled=True, gaps=tuple(gaps.tolist())))


def _pick(hu: NDArray[np.int16], slices: NDArray[np.intp]) -> NDArray[np.int16]:
    """Each pixel from its own slice."""
    if slices.shape[1] == 1:
        return hu[slices[:, 0], np.arange(hu.shape[1])]
    return np.take_along_axis(hu, slices[None], 0)[0]


def _lattice(known_mm: NDArray[np.float64]) -> tuple[NDArray[np.float64], float, float]:
    """The places, one place on the new grid, and its step: the finest step that is common, so that most slices stay."""
    steps_mm = np.diff(known_mm)
    common = np.argsort(steps_mm, kind="stable")[len(steps_mm) // 5]
    step_mm = steps_mm[np.abs(steps_mm / steps_mm[common] - 1) < ROUNDING_STEPS].mean()
    index = np.cumsum([0, *np.rint(steps_mm / step_mm).clip(1)])
    if fit := even_fit(index, known_mm):  # a regular series with slices missing: keep every slice's pixels as they are
        return fit[0] + fit[1] * index, *fit
    return known_mm, known_mm[common], step_mm


def _usual_steps(steps_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each step, the wider of the steps usual before it and after it, so that a change of thickness is no gap."""
    usual_mm = np.empty_like(steps_mm)
    for k in range(len(steps_mm)):
        sides = [side for side in (steps_mm[max(k - 5, 0) : k], steps_mm[k + 1 : k + 6]) if len(side) > 2]
        usual_mm[k] = max((np.sort(side)[(len(side) - 1) // 2] for side in sides), default=steps_mm.min())
    return usual_mm

"""Telling the patient from the table, blankets and leads, on slices with pixels of about 2 mm."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SOLID_HU = -500
LIGHTEST_LUNG_HU = -950
FLESH_HU = 150
"""Fat and soft tissue lie within this of water. Tables, foam and wires mostly do not."""
THINNEST_PART_MM = 20
SMALLEST_LUNG_MM2 = 1200
LEAN_ADULT_MM = (240, 295)
"""The smallest and the median width of an adult's trunk without its subcutaneous fat."""
SMALLEST_SIZE = 0.3
ARM_MUSCLE_MM2 = 400


def body_mask(hu: NDArray, pixel_mm: float) -> NDArray[np.bool_]:
    """The patient on one slice, with lungs and bowel gas."""
    reach = max(1, round(3 / pixel_mm))
    solid = grow(~grow(hu <= SOLID_HU, reach), reach)
    parts, count = ndimage.label(solid)

    def tally(where: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(parts[where], minlength=count + 1)

    area, flesh = tally(solid), tally(solid & (np.abs(hu) < FLESH_HU))
    thick = tally(~grow(~solid, round(THINNEST_PART_MM / 2 / pixel_mm))) > 0
    # A table is thin, and its fittings small and dense. A skull is dense too, but nothing much larger lies beside it.
    fleshy = flesh > area * np.where(area > 0.2 * area.max(), 0.3, 0.7)
    body = (fleshy & (thick | (area == area.max())))[parts]
    return _fill(body | _lungs(hu, body, pixel_mm))


def grow(mask: NDArray[np.bool_], steps: int = 1) -> NDArray[np.bool_]:
    """Dilate by a cross, as ``scipy.ndimage.binary_dilation`` does in twenty times the time."""
    for _ in range(steps):
        before, mask = mask, mask.copy()
        mask[1:] |= before[:-1]
        mask[:-1] |= before[1:]
        mask[:, 1:] |= before[:, :-1]
        mask[:, :-1] |= before[:, 1:]
    return mask


def depth_under_skin(body: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each pixel's distance, in pixels, from outside the body or the image."""
    depth = np.zeros(body.shape)
    for box in ndimage.find_objects(body.view(np.uint8)):
        depth[box] = ndimage.distance_transform_edt(np.pad(body[box], 1))[1:-1, 1:-1]
    return depth


def arms(hu: NDArray, body: NDArray[np.bool_], pixel_mm: float) -> NDArray[np.bool_]:
    """Parts of the body that hold muscle and are too narrow to be the trunk, touching it or not."""
    depth = depth_under_skin(body)
    radius = 0.7 * depth.max()
    trunk = ndimage.distance_transform_edt(depth < radius) <= radius + 10 / pixel_mm
    parts, count = ndimage.label(body & ~trunk)
    muscle_mm2 = np.bincount(parts[~grow(hu < 0)], minlength=count + 1) * pixel_mm**2
    muscle_mm2[0] = 0
    return (muscle_mm2 > ARM_MUSCLE_MM2)[parts]


def body_size(slices: NDArray, pixel_mm: float) -> float:
    """1 for an adult; for a smaller body, its lean width as a fraction of an adult's."""
    widths_mm, filled = [], []
    for hu in slices:
        body = body_mask(hu, pixel_mm)
        lean = ~grow(~(body & ((hu > -30) | (hu < -200))))  # the erosion drops the skin
        columns = np.flatnonzero(lean.sum(0) >= 2)
        if columns.size:
            widths_mm.append((columns[-1] - columns[0] + 3) * pixel_mm)
            filled.append(body.mean() > 0.7)
    if not widths_mm or np.mean(filled) > 0.5:  # a field of view inside the body says nothing of its size
        return 1.0
    width_mm, (smallest, median) = np.percentile(widths_mm, 60), LEAN_ADULT_MM
    size = width_mm / np.interp(width_mm, [0.9 * smallest, smallest], [median, smallest])
    return float(np.clip(round(size * 20) / 20, SMALLEST_SIZE, 1.0))


def _lungs(hu: NDArray, body: NDArray[np.bool_], pixel_mm: float) -> NDArray[np.bool_]:
    """Aerated tissue with body before and behind it: it lies open where the field of view cuts the chest wall."""
    between = np.maximum.accumulate(body) & np.maximum.accumulate(body[::-1])[::-1]
    aerated = grow(~grow(~between | body | (hu <= LIGHTEST_LUNG_HU), 2), 2)
    if not aerated.any():
        return aerated
    parts, _ = ndimage.label(aerated)
    lungs = aerated & (np.bincount(parts[aerated]) * pixel_mm**2 > SMALLEST_LUNG_MM2)[parts]
    return grow(lungs, 3) & between & (hu > LIGHTEST_LUNG_HU)


def _fill(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    spaces, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return spaces[1:-1, 1:-1] != spaces[0, 0]

"""The paper's spatial feature (equations 1 to 6): height along the body and distance from its axis in one number."""

import numpy as np

from cttissue.features.feature import Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import Plane, Scan

BANDS = 200
"""In the patient's height."""
WIDTH_MM = 512
"""The paper's image width. It is fixed, so that a band has the same values whatever the field of view."""

_MONTHS = (0, 0.5, 1.5, 3.5, 6.5, 12, 18, *range(24, 241, 12))
MEDIAN_HEIGHT_CM = {
    "F": (49.3, 51.7, 55.3, 60.5, 66.1, 73.8, 80.3, 85.0, 93.9, 100.8, 107.7, 114.7, 121.5, 127.6,
          132.9, 138.0, 144.0, 151.2, 157.2, 160.4, 161.9, 162.5, 162.9, 163.1, 163.3, 163.3),
    "M": (50.0, 52.7, 56.6, 62.1, 67.9, 75.5, 81.9, 86.5, 95.0, 102.2, 108.9, 115.4, 121.8, 127.9,
          133.5, 138.6, 143.5, 149.1, 156.1, 163.8, 169.9, 173.5, 175.3, 176.2, 176.6, 176.8),
}  # fmt: skip
"""At those ages, from the CDC 2000 growth charts: length under two years, and stature from then on."""


def median_height_cm(age_years: float | None, sex: str | None) -> float:
    """An adult's where the age is unknown, and the mean of both sexes' where the sex is."""
    months = np.inf if age_years is None else 12 * age_years
    charts = [MEDIAN_HEIGHT_CM[sex]] if sex in MEDIAN_HEIGHT_CM else MEDIAN_HEIGHT_CM.values()
    return float(np.mean([np.interp(months, _MONTHS, heights) for heights in charts]))


def _centre(scan: Scan) -> list[float]:
    """Equation 1: the mean row and column of the body's voxels, on the working grid."""
    counts = sum((scan.coarse_body(k) for k in range(len(scan.coarse.hu))), np.full(scan.coarse.hu.shape[1:], 1e-9))
    return [scan.to_fine(np.average(at, weights=counts), axis) for axis, at in enumerate(np.indices(counts.shape), 1)]


def _spatial(plane: Plane) -> Image:
    scan, info, (slice_mm, *pixel_mm) = plane.scan, plane.scan.volume.info, plane.grid.spacing_mm
    axes = zip(plane.hu.shape, scan.keep("body centre", lambda: _centre(scan)), pixel_mm, strict=True)
    down, across = ((np.arange(length) - centre) * mm for length, centre, mm in axes)
    age_years = info.age_years if info.age_years or scan.size < 1 else None  # anonymisers give adults an age of 0
    # The paper's scans all began at the neck, so slices count from the head's end.
    from_top_mm = (len(plane.grid.hu) - 1 - plane.k) * slice_mm
    band = round(from_top_mm / (10 * median_height_cm(age_years, info.sex)) * BANDS)
    return (np.sqrt(down[:, None] ** 2 + across**2) + band * WIDTH_MM).astype(np.float32)


FEATURE = Feature("paper.spatial", _spatial)

"""The scan itself, Gaussian smoothing, and differences of Gaussians.

Below 2 mm a filter runs within the slice at full resolution, where it draws edges. From 2 mm up it runs in three
dimensions on the coarse grid.
"""

from functools import partial
from itertools import pairwise

from cttissue.features.feature import COARSE_SCALES_MM, FINE_SCALES_MM, Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import Plane


def smoothed(sigma_mm: float, plane: Plane) -> Image:
    """The Gaussian of a coarse plane; or of a fine one, whose millimetres likewise shrink with a small body."""
    if plane.grid is plane.scan.fine:
        return plane.smooth(sigma_mm * plane.scan.size, across_slices=False)
    return plane.smooth(sigma_mm)


def _difference(narrow_mm: float, wide_mm: float, plane: Plane) -> Image:
    return smoothed(narrow_mm, plane) - smoothed(wide_mm, plane)


FEATURES = [Feature("hu", lambda plane: plane.hu)]
for _scales, _coarse in ((FINE_SCALES_MM, False), (COARSE_SCALES_MM, True)):
    FEATURES += [Feature(f"gaussian({mm:g}mm)", partial(smoothed, mm), _coarse) for mm in _scales]
    FEATURES += [
        Feature(f"difference({narrow:g}mm,{wide:g}mm)", partial(_difference, narrow, wide), _coarse)
        for narrow, wide in pairwise(_scales)
    ]

"""The scan itself, Gaussian smoothing, and differences of Gaussians.

Below 2 mm a filter runs within the slice at full resolution, where it draws edges. From 2 mm up it runs in three
dimensions on the coarse grid.
"""

from functools import partial
from itertools import pairwise

from cttissue.features.feature import COARSE_SCALES_MM, FINE_SCALES_MM, Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import Plane


def _difference(narrow_mm: float, wide_mm: float, coarse: bool, plane: Plane) -> Image:
    return plane.smooth(narrow_mm, across_slices=coarse) - plane.smooth(wide_mm, across_slices=coarse)


FEATURES = [Feature("hu", lambda plane: plane.hu)]
for _scales, _coarse in ((FINE_SCALES_MM, False), (COARSE_SCALES_MM, True)):
    FEATURES += [
        Feature(f"gaussian({mm:g}mm)", partial(Plane.smooth, sigma_mm=mm, across_slices=_coarse), _coarse)
        for mm in _scales
    ]
    FEATURES += [
        Feature(f"difference({narrow:g}mm,{wide:g}mm)", partial(_difference, narrow, wide, _coarse), _coarse)
        for narrow, wide in pairwise(_scales)
    ]

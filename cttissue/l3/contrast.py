"""Whether a scan is enhanced, judged from the aorta: DICOM's contrast tags are often missing or wrong."""

import numpy as np
from scipy import ndimage

from cttissue.features.scan import Scan

ENHANCED_HU = 80
"""Without contrast a vessel reads 45 HU, or up to 75 in a noisy scan; it is still about 90 in the excretory phase."""
OFFSETS_MM = (-20, -10, 0, 10, 20, 30, 40, 50, 60)
"""Several slices have a say, since opacified bowel may cross in front of the spine on one."""
SLAB_MM = 15
DENSE_HU = 70
SMALLEST_VERTEBRA_MM = 9


def aorta_hu(scan: Scan, k: int) -> float | None:
    """The attenuation of the brightest great vessel before the spine around slice ``k``; None if none is found."""
    slices = {round(scan.to_coarse(k) + offset / scan.coarse.spacing_mm[0]) for offset in OFFSETS_MM}
    found = [value for index in slices if 0 <= index < len(scan.coarse.hu) and (value := _vessel_hu(scan, index))]
    return round(float(np.percentile(found, 40))) if found else None


def _vessel_hu(scan: Scan, k: int) -> float | None:
    slice_mm, pixel_mm, _ = scan.coarse.spacing_mm
    body, reach = scan.coarse_body(k), round(SLAB_MM / slice_mm)
    if not body.any():
        return None
    middle = ndimage.center_of_mass(body)
    back, left = ((index - centre) * pixel_mm for index, centre in zip(np.indices(body.shape), middle, strict=True))
    # The vertebral body is the widest dense disc near the midline. A slab takes in the end plates of a porous one.
    slab = ndimage.uniform_filter(scan.coarse.hu[max(k - reach, 0) : k + reach + 1].mean(axis=0), 3)
    depth = ndimage.distance_transform_edt((slab > DENSE_HU) & body, pixel_mm)
    depth[(np.abs(left) > 25) | (back < -25) | (back > 90)] = 0
    centre = np.unravel_index(depth.argmax(), depth.shape)
    back, left = back - back[centre], left - left[centre]
    distance = np.hypot(back, left) - depth[centre]
    before = (distance > 8) & (distance < 28) & (-back > 0.8 * np.abs(left))
    if depth[centre] < SMALLEST_VERTEBRA_MM or not before.any():
        return None
    # The least value across a centimetre is high in a vessel, but not on a calcified wall or a bony spur.
    smooth = ndimage.gaussian_filter(scan.coarse.hu[k].astype(np.float32), 1.5 / pixel_mm)
    core = np.where(before, ndimage.minimum_filter(smooth, 4), -np.inf)
    return float(smooth.flat[core.argmax()])

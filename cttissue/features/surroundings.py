"""Where in the trunk a voxel lies and what surrounds it, which tells one organ or muscle from another like it."""

from functools import partial

import numpy as np

from cttissue.features.feature import Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import COARSE_PIXEL_MM, Plane

MATERIALS_HU = {"gas": (-np.inf, -300), "fat": (-300, -30), "dense": (200, np.inf)}
REACH_MM = 16.0


def _place(axis: int, plane: Plane) -> Image:
    """From the centre of the lean body, in its standard deviations: fat then moves nothing."""
    lean = plane.scan.coarse_body(plane.k) & (plane.hu > MATERIALS_HU["fat"][1])
    profile = lean.sum(1 - axis) + 1e-9
    offsets = np.arange(len(profile)) - np.average(np.arange(len(profile)), weights=profile)
    offsets /= max(np.sqrt(np.average(offsets**2, weights=profile)), REACH_MM / COARSE_PIXEL_MM)
    return np.broadcast_to((offsets if axis else offsets[:, None]).astype(np.float32), lean.shape)


def _share(material: str, plane: Plane) -> Image:
    """The share of the material around a voxel, within its slice."""
    low, high = MATERIALS_HU[material]
    present = (plane.hu > low) & (plane.hu <= high)
    return plane.share(("share", material), lambda: plane.blur(present.astype(np.float32), REACH_MM))


FEATURES = [
    Feature("place.back", partial(_place, 0), coarse=True),
    Feature("place.left", partial(_place, 1), coarse=True),
    *(Feature(f"share.{name}({REACH_MM:g}mm)", partial(_share, name), coarse=True) for name in MATERIALS_HU),
]

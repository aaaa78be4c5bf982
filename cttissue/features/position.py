"""Where a voxel lies in the body, in millimetres."""

from functools import partial

import numpy as np

from cttissue.features.feature import Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import COARSE_PIXEL_MM, Plane
from cttissue.imaging.body import depth_under_skin


def _depth(plane: Plane) -> Image:
    """Under the skin, within the slice; 0 outside the body."""
    return (depth_under_skin(plane.scan.coarse_body(plane.k)) * COARSE_PIXEL_MM).astype(np.float32)


def _offset(axis: int, plane: Plane) -> Image:
    """From the centre of the body's cross-section: towards the back, or to either side."""
    body = plane.scan.coarse_body(plane.k)
    profile = body.sum(1 - axis) + 1e-9
    places = np.arange(len(profile)) * COARSE_PIXEL_MM
    offsets = (places - np.average(places, weights=profile)).astype(np.float32)
    return np.broadcast_to(np.abs(offsets) if axis else offsets[:, None], body.shape)


FEATURES = [
    Feature("position.depth", _depth, coarse=True),
    Feature("position.back", partial(_offset, 0), coarse=True),
    Feature("position.side", partial(_offset, 1), coarse=True),
]

"""An adult's scan made to stand for a child's: thinner fat and a smaller body."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.features.scan import Scan
from cttissue.imaging.volume import Volume

FAT_KEPT = 0.5
"""Of the depth of the subcutaneous fat."""


def shrink(scan: Scan, labels: NDArray[np.uint8] | None, scale: float) -> tuple[Volume, NDArray[np.uint8] | None]:
    """Squeeze the outer fat of each slice towards the muscle, skin and labels with it, and scale every length.

    The voxels stay as many, as when a scanner's field of view is fitted to a child.
    """
    hu, moved = scan.volume.hu.copy(), None if labels is None else labels.copy()
    for k, image in enumerate(hu):
        shifts = scan.keep(("squeeze", k // scan.steps[0]), lambda k=k: _shifts(scan, k // scan.steps[0]))  # type: ignore[misc]
        source = tuple(
            (index + scan.enlarge(shift) * step).round().clip(0, length - 1).astype(int)
            for index, shift, step, length in zip(
                np.indices(image.shape), shifts, scan.steps[1:], image.shape, strict=True
            )
        )
        hu[k] = image[source]
        if moved is not None:
            moved[k] = moved[k][source]
    return Volume.from_array(hu, scan.volume.affine @ np.diag([scale, scale, scale, 1])), moved


def _shifts(scan: Scan, k: int) -> NDArray[np.float32]:
    """For each coarse pixel, how much further from the lean body it takes its value."""
    body, hu = scan.coarse_body(k), scan.coarse.hu[k]
    lean = ndimage.binary_opening(body & ((hu > -30) | (hu < -200)), iterations=2)
    trunk = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(lean, 12), iterations=12))[12:-12, 12:-12]
    if not trunk.any():
        return np.zeros((2, *hu.shape), np.float32)
    away = np.indices(hu.shape) - ndimage.distance_transform_edt(~trunk, return_distances=False, return_indices=True)
    return ndimage.gaussian_filter(away.astype(np.float32) * (1 / FAT_KEPT - 1), (0, 1.5, 1.5))

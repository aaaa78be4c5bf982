"""What labels say of a whole scan: each class's volume and mean HU, and a profile from slice to slice."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from cttissue.classes import LabelClass
from cttissue.imaging.truncation import cut_pixels
from cttissue.imaging.volume import Volume
from cttissue.threads import in_threads

Row = dict[str, Any]


def tissue_table(volume: Volume, labels: NDArray[np.uint8], classes: Sequence[LabelClass]) -> list[Row]:
    """A row a class: ``value``, ``name``, ``title``, ``volume_ml`` and ``mean_hu`` (None if it is empty)."""
    counts, sums = _totals(volume, labels).sum(axis=0).T
    voxel_ml = abs(np.linalg.det(volume.affine[:3, :3])) / 1000
    return [
        {
            "value": label.value,
            "name": label.name,
            "title": label.title,
            "volume_ml": round(float(counts[label.value] * voxel_ml), 3),
            "mean_hu": round(float(sums[label.value] / counts[label.value]), 2) if counts[label.value] else None,
        }
        for label in classes
    ]


def slice_profile(volume: Volume, labels: NDArray[np.uint8], classes: Sequence[LabelClass]) -> list[Row]:
    """A row for each slice: every class's area, and the water-equivalent diameter of all that is labelled (AAPM 220).

    ``truncated`` marks a body that the field of view cuts, whose diameter is too small. A slice that was
    ``filled_in`` across a gap has no numbers.
    """
    pixel_mm, pixel_cm2, gaps, rows = volume.spacing_mm[1:], volume.pixel_cm2, set(volume.info.gaps), []
    truncated = in_threads(lambda k: cut_pixels(labels[k] > 0, pixel_mm).size > 0, range(len(labels)))
    for k, totals in enumerate(_totals(volume, labels)):
        counts, sums = totals.T
        water_cm2 = max(counts.sum() + sums.sum() / 1000, 0) * pixel_cm2
        numbers = {f"{label.name}_area_cm2": counts[label.value] * pixel_cm2 for label in classes}
        numbers["body_area_cm2"] = counts.sum() * pixel_cm2
        numbers["water_equivalent_diameter_cm"] = 2 * np.sqrt(water_cm2 / np.pi)
        rows.append(
            {"slice": k, "position_mm": round(volume.position_mm(k), 3)}
            | {name: None if k in gaps else round(float(value), 3) for name, value in numbers.items()}
            | {"truncated": truncated[k], "filled_in": k in gaps}
        )
    return rows


def _totals(volume: Volume, labels: NDArray[np.uint8]) -> NDArray[np.int64]:
    """(slices, 256, 2): the count of voxels and the sum of HU for each label value but 0."""
    if labels.shape != volume.hu.shape:
        raise ValueError(f"labels of shape {labels.shape} do not fit a scan of shape {volume.hu.shape}")
    labels = labels.astype(np.uint8, copy=False)
    return np.array(in_threads(lambda k: _add_up(volume.hu[k].ravel(), labels[k].ravel()), range(len(labels))))


@numba.njit(cache=True, nogil=True)
def _add_up(hu: NDArray[np.int16], labels: NDArray[np.uint8]) -> NDArray[np.int64]:
    totals = np.zeros((256, 2), np.int64)
    for index in range(labels.size):
        if labels[index]:
            totals[labels[index], 0] += 1
            totals[labels[index], 1] += hu[index]
    return totals

"""Telling a body that the field of view cuts off."""

import numpy as np
from numpy.typing import NDArray

SHORTEST_CUT_MM = 50
"""An adult's outline that meets the rim over less than this has lost under about 1 cm²."""


def cut_pixels(mask: NDArray[np.bool_], pixel_mm: tuple[float, float], size: float = 1.0) -> NDArray[np.intp]:
    """Rows and columns, as (2, n), where the field of view cuts a slice's mask; none where it is whole.

    The field ends at the image's edge, or at a circle about its centre. ``pixel_mm`` is between rows and columns.
    """
    for pixels in _on_edge(mask), _on_circle(mask, *pixel_mm):
        if pixels.shape[1] * pixel_mm[0] >= SHORTEST_CUT_MM * size:
            return pixels
    return np.empty((2, 0), np.intp)


def _on_edge(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    (rows, side), (end, columns) = np.nonzero(mask[:, [0, -1]]), np.nonzero(mask[[0, -1]])
    return np.block([[rows, end * (mask.shape[0] - 1)], [side * (mask.shape[1] - 1), columns]])


def _on_circle(mask: NDArray[np.bool_], row_mm: float, column_mm: float) -> NDArray[np.intp]:
    height, width = mask.shape
    # Trunks are cut at the sides, so the two ends of each row are outline enough.
    rows = np.flatnonzero(mask.any(axis=1))
    outline = np.block([[rows, rows], [mask[rows].argmax(axis=1), width - 1 - mask[rows, ::-1].argmax(axis=1)]])
    radii = np.hypot((outline[0] - (height - 1) / 2) * row_mm, (outline[1] - (width - 1) / 2) * column_mm)
    furthest, blur_mm = radii.max(initial=0), max(1.25 * column_mm, 1.5)
    on_rim, near_rim = radii > furthest - blur_mm, radii > furthest - 3 * blur_mm
    fills_image = all(abs(furthest - side_mm / 2) < 2 * blur_mm for side_mm in (height * row_mm, width * column_mm))
    # Skin curves away from a circle at once, where a cut follows it. A cylinder follows it all the way round.
    follows_circle = on_rim.sum() > 0.78 * near_rim.sum() and not near_rim.all()
    return outline[:, on_rim & (fills_image or follows_circle)]

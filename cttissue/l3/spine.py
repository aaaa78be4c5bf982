"""Where the spine runs, and the views of it that the level network reads."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.features.kernels import Image, correlate, gaussian_kernel
from cttissue.features.scan import COARSE_PIXEL_MM, Scan

VIEW = (80, 96)
"""Coarse rows and columns: the vertebra with its ribs or transverse processes, the psoas and the iliac wings."""
VIEW_OFFSETS_MM = np.array([-10.0, -5.0, 0.0, 5.0, 10.0])
PROBE_EVERY_MM = 10


def spine_centre(scan: Scan, *, backwards: bool = False) -> NDArray[np.float64]:
    """The coarse row and column of the spine on each coarse slice.

    It is the densest bone near the midline and towards the back, over some centimetres of height, so that neither
    bowel contrast nor the aorta wins. ``backwards`` looks at the front instead.
    """
    grid = scan.coarse
    every = max(1, round(PROBE_EVERY_MM / grid.spacing_mm[0]))
    probed = np.arange(0, len(grid.hu), every)
    rows, columns = (np.arange(length) * COARSE_PIXEL_MM for length in grid.hu.shape[1:])
    kernel = gaussian_kernel(14 / COARSE_PIXEL_MM)

    def likeness(k: int) -> Image:
        hu, body = grid.hu[k], scan.coarse_body(k)
        lean = body & (hu > -30)
        behind = (rows - np.average(rows, weights=lean.sum(1) + 1e-9)) * (-1 if backwards else 1)
        aside = columns - np.average(columns, weights=body.sum(0) + 1e-9)
        place = np.outer(1 + np.tanh(behind / 30), np.exp(-0.5 * (aside / 40) ** 2))
        return correlate((((hu - 120).clip(0, 150) + 1) * lean * place).astype(np.float32), kernel, kernel)

    maps = ndimage.gaussian_filter1d(
        [likeness(k) for k in probed.tolist()], 25 / (every * grid.spacing_mm[0]), 0, truncate=2
    )
    peaks = np.unravel_index(maps.reshape(len(maps), -1).argmax(1), maps.shape[1:])
    smooth = (ndimage.gaussian_filter1d(peak.astype(float), 1.5, mode="nearest") for peak in peaks)
    return np.column_stack([np.interp(np.arange(len(grid.hu)), probed, along) for along in smooth])


def view(
    scan: Scan, k: int, centre: NDArray, shape: tuple[int, int] = VIEW, offsets_mm: NDArray = VIEW_OFFSETS_MM
) -> Image:
    """Coarse slice ``k`` and its neighbours around ``centre``, shaped (offsets, rows, columns)."""
    grid = scan.coarse
    rows, columns = (np.arange(length) - length // 2 + round(at) for length, at in zip(shape, centre, strict=True))
    planes = np.array([grid.at(k + offset) for offset in offsets_mm / grid.spacing_mm[0]])
    seen = planes.take(rows, 1, mode="clip").take(columns, 2, mode="clip")
    seen[:, (rows < 0) | (rows >= planes.shape[1])] = -1000
    seen[:, :, (columns < 0) | (columns >= planes.shape[2])] = -1000
    return seen

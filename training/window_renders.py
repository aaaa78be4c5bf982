"""Slices of CT scans rendered in each window, for the kinds of figure that articles gave too few of."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

# The ranges of the width in Hounsfield units, and of the grey of muscle or brain, from 0 for black to 1 for white.
SETTINGS = {
    "bone": ((1100, 4200), (0.02, 0.62)),
    "brain": ((65, 170), (0.3, 0.7)),
    "soft_tissue": ((220, 520), (0.3, 0.72)),
    "lung": ((1000, 2000), (0.72, 1.0)),
}
SOFT_HU = 35
SIDE = 300


def render(hu: NDArray, level: float, width: float) -> Image.Image:
    """Show Hounsfield units in a window."""
    return Image.fromarray(np.rint(((hu - level) / width + 0.5) * 255).clip(0, 255).astype(np.uint8))


def renders(
    scan: NDArray,
    spacing_mm: Sequence[float],
    window: str,
    count: int,
    heights: tuple[float, float],
    random: np.random.Generator,
) -> Iterator[Image.Image]:
    """Mostly axial slices between these shares of the scan's height, some coronal or sagittal, many enlarged."""
    for _ in range(8 * count):
        axis = random.choice(3, p=[0.7, 0.2, 0.1]) if spacing_mm[0] <= 4.3 else 0
        index = int(random.uniform(*(heights if axis == 0 else (0.2, 0.7))) * scan.shape[axis])
        hu = np.moveaxis(scan, axis, 0)[index, :: -1 if axis else 1].clip(-1000, None)
        rows, columns = (np.flatnonzero((hu > -300).mean(axis=along) > 0.1) for along in (1, 0))
        if min(len(rows), len(columns)) < 25:
            continue
        inside = hu[rows[0] : rows[-1], columns[0] : columns[-1]]
        middle = inside[len(inside) // 5 : -len(inside) // 4, inside.shape[1] // 7 : -inside.shape[1] // 7]
        if window == "lung" and np.mean((middle > -950) & (middle < -500)) < 0.3:
            continue
        if random.random() < 0.7:
            hu = inside if random.random() < 0.4 else _close_up(inside, window, random)
        size_mm = np.delete(spacing_mm, axis) * hu.shape * random.uniform(0.85, 1.15, 2)
        size = np.rint(SIDE * size_mm / np.sqrt(size_mm.prod())).astype(int)[::-1]
        hu = np.asarray(Image.fromarray(hu.astype(np.float32)).resize(tuple(size), Image.Resampling.BICUBIC))
        widths, greys = SETTINGS[window]
        width = np.exp(random.uniform(*np.log(widths)))
        yield render(_rescanned(hu, width, random), SOFT_HU + (0.5 - random.uniform(*greys)) * width, width)
        if not (count := count - 1):
            return


def _close_up(hu: NDArray, window: str, random: np.random.Generator) -> NDArray:
    """A part of the slice around some bone or lung. Only a bone window is ever shown as closely as an inner ear."""
    points = np.argwhere((hu > -900) & (hu < -700) if window == "lung" else hu >= np.percentile(hu, 98))
    size = (random.uniform(0.22 if window == "bone" else 0.4, 0.75) * np.array(hu.shape)).astype(int)
    top, left = np.clip(random.choice(points) - size // 2, 0, hu.shape - size)
    return hu[top : top + size[0], left : left + size[1]]


def _rescanned(hu: NDArray, width: float, random: np.random.Generator) -> NDArray:
    """With denser or lighter bone, and the sharpness and noise of another kernel. Wide windows get the noisy ones."""
    hu = hu + random.uniform(-0.2, 0.9) * np.maximum(hu - 100, 0)
    if width > 1000 and random.random() < 0.6:
        hu = hu + random.uniform(0, 1.5) * (hu - ndimage.gaussian_filter(hu, random.uniform(1, 2.5)))
    noise = ndimage.gaussian_filter(random.standard_normal(hu.shape, np.float32), random.uniform(0.4, 1.3))
    return hu + noise / noise.std() * width * 0.05 * random.random() ** 2 * np.where(hu > -900, 1, 0.4)

"""Slices of CT scans rendered in each window, for the kinds of figure that articles gave too few of."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cttissue.imaging.volume import Volume

# The ranges of level and of width, in Hounsfield units.
SETTINGS = {
    "bone": ((200, 650), (1100, 3200)),
    "brain": ((28, 45), (70, 130)),
    "soft_tissue": ((20, 70), (280, 480)),
    "lung": ((-700, -400), (1100, 1800)),
}


def render(hu: NDArray, level: float, width: float) -> Image.Image:
    """Show Hounsfield units in a window."""
    return Image.fromarray(np.rint(((hu - level) / width + 0.5) * 255).clip(0, 255).astype(np.uint8))


def renders(volume: Volume, window: str, count: int, random: np.random.Generator) -> Iterator[Image.Image]:
    """Mostly axial slices, some coronal or sagittal, some enlarged. The lung window is given only to lung."""
    for _ in range(8 * count):
        axis = random.choice(3, p=[0.7, 0.15, 0.15]) if volume.spacing_mm[0] <= 3.3 else 0
        index = int(random.uniform(*((0.03, 0.92) if axis == 0 else (0.4, 0.65))) * volume.hu.shape[axis])
        hu = np.moveaxis(volume.hu, axis, 0)[index, :: -1 if axis else 1]
        rows, columns = (np.flatnonzero((hu > -300).mean(axis=along) > 0.1) for along in (1, 0))
        if min(len(rows), len(columns)) < 40:
            continue
        inside = hu[rows[0] : rows[-1], columns[0] : columns[-1]]
        middle = inside[len(inside) // 5 : -len(inside) // 4, inside.shape[1] // 7 : -inside.shape[1] // 7]
        if window == "lung" and np.mean((middle > -950) & (middle < -500)) < 0.3:
            continue
        if random.random() < 0.5:
            hu = inside if random.random() < 0.5 else _close_up(inside, window, random)
        height_mm, width_mm = np.delete(volume.spacing_mm, axis) * hu.shape
        picture = render(hu, *(random.uniform(*limits) for limits in SETTINGS[window]))
        yield picture.resize((400, round(400 * height_mm / width_mm)), Image.Resampling.BICUBIC)
        if not (count := count - 1):
            return


def _close_up(hu: NDArray, window: str, random: np.random.Generator) -> NDArray:
    """About half of the slice each way, around some bone or lung."""
    points = np.argwhere((hu > -900) & (hu < -700) if window == "lung" else hu >= np.percentile(hu, 98))
    size = (random.uniform(0.35, 0.65) * np.array(hu.shape)).astype(int)
    top, left = np.clip(random.choice(points) - size // 2, 0, hu.shape - size)
    return hu[top : top + size[0], left : left + size[1]]

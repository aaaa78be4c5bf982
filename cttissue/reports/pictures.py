"""Drawing slices and text with pillow, which starts in a tenth of matplotlib's time."""

import importlib.util
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cttissue.classes import LabelClass

Colour = tuple[int, int, int]
BLACK, WHITE, GREY, AMBER = (0, 0, 0), (240, 240, 240), (160, 166, 174), (255, 176, 48)
SOFT_TISSUE_HU, BONE_HU = (-200, 250), (-150, 750)
OPACITY = 0.45


def slice_picture(
    hu: NDArray,
    pixel_mm: tuple[float, float],
    room: tuple[int, int],
    labels: NDArray[np.uint8] | None = None,
    classes: Sequence[LabelClass] = (),
    window_hu: tuple[int, int] = SOFT_TISSUE_HU,
) -> Image.Image:
    """A plane in its true proportions, as large as ``room`` (width, height) allows, with its labels over it."""
    height_mm, width_mm = np.multiply(hu.shape, pixel_mm)
    scale = min(room[0] / width_mm, room[1] / height_mm)
    size = max(round(width_mm * scale), 1), max(round(height_mm * scale), 1)
    grey = np.interp(hu, window_hu, (0, 255)).astype(np.uint8)
    picture = Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR).convert("RGB")
    if labels is not None:
        palette = np.zeros((256, 4), np.uint8)
        for label in classes:
            palette[label.value] = *label.colour, round(255 * OPACITY)
        colours = Image.fromarray(palette[labels]).resize(size, Image.Resampling.NEAREST)
        picture.paste(colours, mask=colours)
    return picture


def box_around(mask: NDArray[np.bool_], margin: int = 6) -> tuple[slice, ...]:
    """The rows and columns that hold the mask; all of them if it is empty."""
    held = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return tuple(slice(max(at[0] - margin, 0), at[-1] + margin + 1) if at.size else slice(None) for at in held)


class Page:
    """A black picture to put planes and text on."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), BLACK)
        self.draw = ImageDraw.Draw(self.image)

    def place(self, picture: Image.Image, centre: tuple[int, int], sides: str = "") -> tuple[int, int]:
        """Centre a picture, with a letter for the patient's side at its left and right. Gives its top left corner."""
        left, top = centre[0] - picture.width // 2, centre[1] - picture.height // 2
        self.image.paste(picture, (left, top))
        for letter, x, anchor in zip(sides, (left + 3, left + picture.width - 3), ("lt", "rt"), strict=False):
            self.text(x, top + 3, letter, 15, GREY, anchor)
        return left, top

    def text(self, x: float, y: float, words: str, size: int = 17, colour: Colour = WHITE, anchor: str = "lm") -> None:
        """One line, outlined so that it can be read over a scan."""
        self.draw.text((x, y), words, colour, _font(size), anchor, stroke_width=2, stroke_fill=BLACK)

    def key(self, x: float, y: float, label: LabelClass, size: int = 17) -> None:
        """A class's colour and title."""
        self.draw.rectangle((x, y - 7, x + 14, y + 7), label.colour)
        self.text(x + 22, y, label.title, size)


def save_picture(picture: Image.Image, path: Path) -> None:
    """Write a PNG, quickly."""
    picture.save(path, compress_level=3)


def number(value: float | None, unit: str = "", digits: int = 1) -> str:
    """A value with its unit, or the word for one that is unknown."""
    return "unknown" if value is None else f"{value:,.{digits}f} {unit}".strip()


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """The font that comes with matplotlib: pillow's own has no ² or accents."""
    package = importlib.util.find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)

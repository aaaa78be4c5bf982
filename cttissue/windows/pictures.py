"""Figures, from files or arrays, as upright 8-bit grey or RGB pictures."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cttissue.errors import InputError

FORMATS = ("JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP")
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".gif", ".tif", ".tiff", ".webp", ".bmp")
MAX_PIXELS = 80_000_000
"""More than an A4 page at 900 dots an inch."""
_TOO_MANY_PIXELS = f"The picture has more than {MAX_PIXELS // 10**6} million pixels. Save it at a smaller size."
_AIR_HU = -500


class TooLargeError(InputError):
    """The picture is past a limit."""


def read_picture(path: Path) -> Image.Image:
    """The first page or frame of a file, turned as its EXIF data asks. ``info["frames"]`` counts them all."""
    try:
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise TooLargeError(_TOO_MANY_PIXELS)
            picture = _eight_bit(ImageOps.exif_transpose(stored))
            picture.info = {"frames": getattr(stored, "n_frames", 1)}
            return picture
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise TooLargeError(_TOO_MANY_PIXELS) from error
    except Image.UnidentifiedImageError as error:
        raise InputError("The file is not a PNG, JPEG, TIFF, GIF, WebP or BMP picture. Save it as one.") from error
    except Exception as error:  # each of Pillow's decoders has errors of its own
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"The file cannot be read ({cause}). Copy or save it again.") from error


def as_picture(pixels: NDArray | Image.Image) -> Image.Image:
    """A picture from (rows, columns) of grey, or (rows, columns, 1 to 4) of grey or RGB with or without alpha."""
    if isinstance(pixels, Image.Image):
        return _eight_bit(pixels)
    pixels = np.asarray(pixels)
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise InputError(f"An array of shape {pixels.shape} is not a picture. Give one 2D figure, in grey or colour.")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise TooLargeError(_TOO_MANY_PIXELS)
    return _eight_bit(Image.fromarray(_to_bytes(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)))


def _eight_bit(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips at 255
        return Image.fromarray(_to_bytes(np.asarray(picture)))
    if picture.has_transparency_data:  # what is transparent around a slice is air, and air is black
        return Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA")).convert("RGB")
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def _to_bytes(pixels: NDArray) -> NDArray[np.uint8]:
    """White is 1, or else the top of the fewest bits, 8 or more, that hold the values: 16-bit files often use 12.

    Resampling leaves the values of a picture from 0 to 1 a little above 1.
    """
    if pixels.dtype == np.uint8:
        return pixels
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    if values.min() < _AIR_HU:
        raise InputError(
            f"The values go down to {values.min():.0f}, so they are Hounsfield units, which have no window yet. "
            "Give a picture of the slice as it is displayed."
        )
    white = 1 if values.max() < 1.5 else 2 ** max(8, int(values.max()).bit_length()) - 1
    return np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8)


def resized(picture: Image.Image, side: int) -> Image.Image:
    """The picture with about ``side`` × ``side`` pixels, in its own proportions up to 4 to 1."""
    stretch = min(max(picture.width / picture.height, 0.25), 4) ** 0.5
    return picture.resize((round(side * stretch), round(side / stretch)), Image.Resampling.BILINEAR, reducing_gap=3)

"""The same panel as another journal might have printed it. Training on these makes a few figures go further."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from cttissue.windows.pictures import resized


def vary(panel: Image.Image, random: np.random.Generator) -> Image.Image:
    """Crop, turn, blur, fade, tint, mark and compress a panel, never so much that its window changes."""
    panel = resized(cropped(panel, random.choice([0.04, 0.12, 0.25]), random), int(random.uniform(150, 300)))
    if random.random() < 0.15:
        panel = panel.transpose(Image.Transpose.ROTATE_90)
    if random.random() < 0.2:
        panel = panel.rotate(random.uniform(-15, 15), Image.Resampling.BILINEAR)
    if random.random() < 0.3:
        panel = panel.filter(
            ImageFilter.UnsharpMask(1.5, 70, 0) if random.integers(2) else ImageFilter.GaussianBlur(0.8)
        )

    black, white = (random.uniform(0, 35), random.uniform(195, 255)) if random.random() < 0.3 else (0, 255)
    curve = (np.arange(256) / 255) ** np.exp(random.normal(0, 0.15))
    panel = panel.point(np.rint(black + (white - black) * curve).astype(int).tolist() * len(panel.getbands()))
    if random.random() < 0.12:
        tint = tuple((128 + random.normal(0, 12, 3) + random.uniform(0, 30) * np.array([-1, 0, 1])).astype(int))
        panel = ImageOps.colorize(panel.convert("L"), "black", "white", tint)
    if random.random() < 0.4:
        panel = _marked(panel.convert("RGB"), random)
    panel.save(file := io.BytesIO(), "JPEG", quality=int(random.uniform(65, 98)))
    return Image.open(file)


def cropped(panel: Image.Image, most: float, random: np.random.Generator) -> Image.Image:
    """Cut up to this share off each side."""
    return panel.crop(tuple((random.uniform(0, most, 4) * [1, 1, -1, -1] + [0, 0, 1, 1]) * (panel.size * 2)))


def _marked(panel: Image.Image, random: np.random.Generator) -> Image.Image:
    """With a letter and a pointer, and at times a coloured overlay."""
    draw = ImageDraw.Draw(panel, "RGBA")
    ink = str(random.choice(["white", "white", "white", "black", "yellow", "red"]))
    draw.text((4, 2), str(random.choice(list("ABCDabcd"))), ink, font_size=int(random.uniform(12, 28)))
    tip = random.uniform(0.25, 0.75, 2) * panel.size
    draw.line([*tip, *(tip + random.uniform(-40, 40, 2))], ink, int(random.uniform(2, 6)))
    if random.random() < 0.2:
        draw.circle(tuple(tip), random.uniform(10, 35), (*random.integers(0, 256, 3).tolist(), 120))
    return panel

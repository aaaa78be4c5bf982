"""Multi-panel figures assembled from single ones, with the true box of each panel, to score the splitting."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from cttissue.windows.panels import Box


def montage(figures: Sequence[Image.Image], gutter: str, random: np.random.Generator) -> tuple[Image.Image, list[Box]]:
    """2 to 9 figures, with letters and arrows, on ``"white"`` or ``"black"`` gutters of 2 to 24 pixels, as a JPEG.

    The panels stand in rows or in columns, which are either justified or ragged.
    """
    gap, border = int(random.choice([2, 4, 6, 10, 16, 24])), int(random.choice([0, 0, 12]))
    counts = [[2], [3], [2, 2], [1, 2], [2, 3], [3, 2], [3, 3, 3]][random.integers(7)]
    upright, ragged = random.random() < 0.6, random.random() < 0.4
    chosen = iter(random.choice(len(figures), sum(counts), replace=len(figures) < sum(counts)))
    placed, top = [], border
    for count in counts:
        row = [figures[next(chosen)] for _ in range(count)]
        shapes = [(figure.width / figure.height) ** (1 if upright else -1) for figure in row]
        depth, left = (800 - gap * (count - 1)) / sum(shapes), border
        for figure, shape in zip(row, shapes, strict=True):
            height = round(depth * (random.uniform(0.65, 1) if ragged else 1))
            right, bottom = left + round(height * shape), top + height
            placed.append((figure, Box(left, top, right, bottom) if upright else Box(top, left, bottom, right)))
            left = right + gap
        top += round(depth) + gap

    boxes = [box for _, box in placed]
    draw = ImageDraw.Draw(sheet := Image.new("RGB", tuple(np.max(boxes, axis=0)[2:] + border), gutter))
    for letter, (figure, box) in zip("ABCDEFGHI", placed, strict=False):
        sheet.paste(figure.resize(box.size, Image.Resampling.BILINEAR), box[:2])
        draw.text((box.left + 6, box.top + 4), letter, "white", font_size=26, stroke_width=1, stroke_fill="black")
        tip = box[:2] + random.uniform(0.3, 0.7, 2) * box.size
        draw.line([*tip, *(tip + random.uniform(-50, 50, 2))], "yellow", 4)
        draw.regular_polygon((*tip, 9), 3, fill="yellow")
    sheet.save(file := io.BytesIO(), "JPEG", quality=85)
    return Image.open(file), boxes


def split_rightly(found: Sequence[Box], truth: Sequence[Box]) -> bool:
    """Whether each true panel has one box, and the two overlap in more than half of their union."""

    def matches(one: Box, other: Box) -> bool:
        sides = np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])
        shared = sides.clip(0).prod()
        return bool(shared > 0.5 * (one.area + other.area - shared))

    return len(found) == len(truth) and all(any(matches(box, true) for box in found) for true in truth)

"""Time `cttissue window` in fresh processes, and score the splitting on montages of single figures.

python -m benchmarks.window [--figures ../shared/data/figures/check] [--count 1000] [--montages 200]
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cttissue.reports.windows import find_figures
from cttissue.threads import thread_count
from cttissue.windows.panels import Box, find_panels
from cttissue.windows.pictures import read_picture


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


def seconds(figures: Path, table: Path) -> float:
    """The time of the whole command."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "cttissue", "window", figures, "-o", table], check=True, capture_output=True)
    return time.perf_counter() - start


def panels_of(picture: Image.Image) -> list[Box]:
    """Split a picture."""
    return find_panels(np.asarray(picture.convert("L")))


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", default="../shared/data/figures/check", help="a folder of single figures")
    parser.add_argument("--count", type=int, default=1000, help="files in the timed folder, copied from those")
    parser.add_argument("--montages", type=int, default=200, help="for each colour of gutter")
    options = parser.parse_args()
    paths = find_figures([options.figures])

    with tempfile.TemporaryDirectory() as scratch:
        folder, table = Path(scratch), Path(scratch, "windows.csv")
        for number, path in enumerate(islice(cycle(paths), options.count)):
            shutil.copyfile(path, folder / f"{number}{path.suffix}")
        print(f"One figure, with start-up: {np.median([seconds(paths[0], table) for _ in range(3)]):.2f} s")
        rate = options.count / seconds(folder, table)
        print(f"{options.count} figures on {thread_count()} threads: {rate:.0f} a second")

    pictures = [read_picture(path) for path in paths]
    print(f"Single figures left whole: {sum(len(panels_of(each)) == 1 for each in pictures)} of {len(pictures)}")
    random = np.random.default_rng(0)
    for gutter in ("white", "black"):
        made = (montage(pictures, gutter, random) for _ in range(options.montages))
        right = sum(split_rightly(panels_of(picture), truth) for picture, truth in made)
        print(f"Montages with {gutter} gutters split rightly: {right} of {options.montages}")


if __name__ == "__main__":
    main()

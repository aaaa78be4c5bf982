"""Split a figure into panels by cutting it along white or black gutters, and then cutting the pieces."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

WHITE, BLACK = 232, 16
"""The grey levels beyond which a pixel has a gutter's colour."""
RINGING = 32
"""How much further JPEG compression moves the pixels of a narrow gutter."""
STRAY = 0.04
"""The share of a gutter's length that letters and arrows may cover."""
STRAIGHT = 0.3
"""A panel has a straight edge where it covers this share of the line next to a gutter."""
MARGIN = 0.25
"""Black around a slice cannot be told from a black gutter. The box takes this share of the slice's size of it."""
MIN_SIDE = 32
MAX_ELONGATION = 4
MIN_AREA = 0.08
"""Beside the largest panel. Smaller things are insets, keys or letters."""
FRAME_NOISE = 12
_SAMPLES = 256
_MAX_DEPTH = 12


class Box(NamedTuple):
    """Pixels from the top left of the upright picture. ``right`` and ``bottom`` are just outside the box."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.right - self.left, self.bottom - self.top

    @property
    def area(self) -> int:
        """In pixels."""
        return self.size[0] * self.size[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        """To index an array of (rows, columns)."""
        return slice(self.top, self.bottom), slice(self.left, self.right)


def find_panels(grey: NDArray[np.uint8]) -> list[Box]:
    """The panels in reading order. A single figure gives one box, without its white frame."""
    whole = Box(0, 0, grey.shape[1], grey.shape[0])
    return _reading_order(_split(grey, whole, framed=True, depth=0)) or [whole]


def unframed(panel: Image.Image) -> Image.Image:
    """Without an even grey frame, as around a screenshot. Grey air is no frame, since anatomy has no straight sides."""
    grey = np.asarray(panel.convert("L"))
    if not BLACK + RINGING < grey[0, 0] < WHITE:
        return panel
    content = abs(grey - np.int16(grey[0, 0])) > FRAME_NOISE
    counts = content.sum(axis=1), content.sum(axis=0)
    rows, columns = (np.flatnonzero(count > 0.6 * count.max()).tolist() for count in counts)
    if min(len(rows), len(columns)) < MIN_SIDE or min(rows[0], columns[0]) == 0:
        return panel
    box = Box(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)
    inside = content[box.slices]
    sides = min(side.mean() for side in (inside[0], inside[-1], inside[:, 0], inside[:, -1]))
    return panel.crop(box) if sides > 0.6 and inside.sum() > 0.95 * content.sum() else panel


def _split(grey: NDArray[np.uint8], box: Box, framed: bool, depth: int) -> list[Box]:
    """The panels within a box. Its edges are known to be a panel's own if it is ``framed``."""
    if min(box.size) < MIN_SIDE or depth > _MAX_DEPTH:
        return []
    rows, columns = _lines(grey[box.slices]), _lines(grey[box.slices].T)
    for white in (True, False):
        for lines in (rows, columns):
            spans = _between_white(lines) if white else _between_black(lines)
            if spans == [(0, len(lines))]:
                continue
            pieces = [
                box._replace(top=box.top + start, bottom=box.top + stop)
                if lines is rows
                else box._replace(left=box.left + start, right=box.left + stop)
                for start, stop in spans
            ]
            found = [panel for piece in pieces for panel in _split(grey, piece, white, depth + 1)]
            largest = max((panel.area for panel in found), default=0)
            found = [panel for panel in found if panel.area >= MIN_AREA * largest]
            if not white and lines is columns and _has_arms(found):
                found = found[1:2]
            if white or len(found) > 1 or not framed:
                return found
            return [box] if _is_picture(grey[box.slices], framed) else found
    return [box] if _is_picture(grey[box.slices], framed) else []


def _lines(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Every row, so that no gutter is missed, but only a sample of each."""
    return np.ascontiguousarray(grey[:, :: max(1, grey.shape[1] // _SAMPLES)])


def _runs(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _beside(covered: NDArray, start: int, stop: int) -> float:
    """The most that is covered of the three lines on either side of a run."""
    return max(covered[max(start - 3, 0) : start].max(initial=0), covered[stop : stop + 3].max(initial=0))


def _drawn_over(lines: NDArray[np.uint8], start: int, stop: int) -> bool:
    """Whether a thin run is a ruler or cross-hair: the same anatomy goes on at its other side."""
    if stop - start > 4 or start < 3 or stop + 3 > len(lines):
        return False
    before, after = lines[start - 3].astype(float), lines[stop + 2].astype(float)
    return bool(np.abs(before - after).mean() < 0.3 * min(before.std(), after.std()))


def _between_white(lines: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """White counts only along a straight edge, since a lung window is white from chest to back."""
    covered = (lines < WHITE - RINGING).mean(axis=1)
    gutter = (covered <= STRAY) & ((lines < WHITE).mean(axis=1) < 0.5)
    for start, stop in _runs(gutter):
        if _beside(covered, start, stop) < STRAIGHT or _drawn_over(lines, start, stop):
            gutter[start:stop] = False
    return _runs(~gutter)


def _between_black(lines: NDArray[np.uint8]) -> list[tuple[int, int]]:
    covered, bright = (lines > BLACK).mean(axis=1), (lines > BLACK + RINGING).mean(axis=1)
    gutter = covered <= STRAY
    for start, stop in _runs((bright <= STRAY) & (covered < 0.4)):
        if not gutter[start:stop].any() and _beside(bright, start, stop) >= STRAIGHT:
            gutter[start:stop] = not _drawn_over(lines, start, stop)
    spans = [(start, stop) for start, stop in _runs(~gutter) if stop - start >= MIN_SIDE]
    limits = [0, *((one[1] + other[0]) // 2 for one, other in pairwise(spans)), len(lines)]
    widened = []
    for (start, stop), (low, high) in zip(spans, pairwise(limits), strict=False):
        before, after = (
            0 if edge.max() > 2 * STRAIGHT else round(MARGIN * (stop - start))
            for edge in (covered[start : start + 2], covered[stop - 2 : stop])
        )
        widened.append((max(start - before, low), min(stop + after, high)))
    # A trim of a few lines changes what the next cut sees by so little that it could go on for ever.
    return [(0, len(lines))] if len(widened) == 1 and np.ptp(widened) > 0.95 * len(lines) else widened


def _is_picture(grey: NDArray[np.uint8], framed: bool) -> bool:
    """Text, scale bars and the scanner's table are long, or have few pixels between black and white."""
    sample = _lines(_lines(grey).T)
    shaded = ((sample > BLACK) & (sample < WHITE)).mean()
    return bool(max(grey.shape) <= MAX_ELONGATION * min(grey.shape) and shaded > (0.03 if framed else 0.15))


def _has_arms(boxes: list[Box]) -> bool:
    """Whether these, from left to right, are a trunk between two arms."""
    if len(boxes) != 3:
        return False
    left, trunk, right = boxes
    return left.right <= trunk.left and trunk.right <= right.left and max(left.area, right.area) < 0.3 * trunk.area


def _reading_order(boxes: list[Box]) -> list[Box]:
    """Row by row. A row holds the panels that begin above the middle of the highest one left."""
    ordered: list[Box] = []
    rest = sorted(boxes, key=lambda box: box.top)
    while rest:
        middle = (rest[0].top + rest[0].bottom) / 2
        ordered += sorted(box for box in rest if box.top < middle)
        rest = [box for box in rest if box.top >= middle]
    return ordered

"""Pictures of a labelled scan: three planes, and the profile from slice to slice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cttissue.classes import LabelClass
from cttissue.imaging.volume import Volume
from cttissue.reports.pictures import AMBER, GREY, WHITE, Colour, Page, box_around, number, slice_picture
from cttissue.tissues.measures import Row

PANEL, KEY_WIDTH = 500, 250
PLOT_LEFT, PLOT_RIGHT = 70, 1000


def draw_planes(
    volume: Volume, labels: NDArray[np.uint8], classes: Sequence[LabelClass], table: list[Row]
) -> Image.Image:
    """Axial, coronal and sagittal overlays through the middle of the body, with each class's volume and mean HU."""
    slice_mm, row_mm, column_mm = volume.spacing_mm
    k = len(labels) // 2
    rows, columns = box_around(labels[:: max(len(labels) // 16, 1)].max(axis=0) > 0)
    body = np.argwhere(labels[k])
    row, column = body.mean(axis=0).astype(int) if body.size else np.array(labels.shape[1:]) // 2
    height = max(PANEL + 100, 60 + 56 * len(classes))
    page = Page(3 * PANEL + KEY_WIDTH, height)
    views: tuple[tuple[Any, tuple[float, float], str], ...] = (
        (np.s_[k, rows, columns], (row_mm, column_mm), "RL"),
        (np.s_[::-1, row, columns], (slice_mm, column_mm), "RL"),
        (np.s_[::-1, rows, column], (slice_mm, row_mm), "AP"),
    )
    for index, (plane, pixel_mm, sides) in enumerate(views):
        picture = slice_picture(volume.hu[plane], pixel_mm, (PANEL - 16, height - 16), labels[plane], classes)
        page.place(picture, (index * PANEL + PANEL // 2, height // 2), sides)
    for index, (label, row) in enumerate(zip(classes, table, strict=True)):
        x, y = 3 * PANEL + 14, 40 + 56 * index
        page.key(x, y, label)
        numbers = "none" if row["mean_hu"] is None else f"{number(row['volume_ml'], 'mL', 0)}, {row['mean_hu']:.0f} HU"
        page.text(x + 22, y + 22, numbers, 15, GREY)
    return page.image


def draw_profile(profile: list[Row], classes: Sequence[LabelClass]) -> Image.Image:
    """Each class's area and the water-equivalent diameter along the scan, with truncated slices shaded."""
    page = Page(1200, 720)
    positions = np.array([row["position_mm"] for row in profile])
    half_step = np.ptp(positions) / (len(positions) - 1) / 2 if len(positions) > 1 else 0.5
    span = positions[0] - half_step, positions[-1] + half_step

    def x_of(mm: float) -> float:
        return float(np.interp(mm, span, (PLOT_LEFT, PLOT_RIGHT)))

    def plot(title: str, top: int, bottom: int, curves: dict[str, Colour]) -> None:
        highest = max(max(row[name] or 0 for row in profile for name in curves), 1) * 1.05
        for row in filter(lambda row: row["truncated"], profile):
            left, right = x_of(row["position_mm"] - half_step), x_of(row["position_mm"] + half_step)
            page.draw.rectangle((left, top, right, bottom), (70, 48, 14))
        page.text(PLOT_LEFT, top - 18, title)
        for tick in _ticks(0, highest):
            y = bottom - tick / highest * (bottom - top)
            page.draw.line((PLOT_LEFT, y, PLOT_RIGHT, y), (60, 60, 60))
            page.text(PLOT_LEFT - 8, y, f"{tick:g}", 14, GREY, "rm")
        for name, colour in curves.items():
            values = np.array([row[name] for row in profile], float)
            points = np.column_stack([list(map(x_of, positions)), bottom - values / highest * (bottom - top)])
            for run in np.ma.clump_unmasked(np.ma.masked_invalid(values)):
                page.draw.line([*map(tuple, points[run]), tuple(points[run][-1] + (1, 0))], colour, 2)

    plot("Area, cm²", 40, 400, {f"{label.name}_area_cm2": label.colour for label in classes})
    plot("Water-equivalent diameter, cm", 460, 660, {"water_equivalent_diameter_cm": WHITE})
    for tick in _ticks(*span):
        page.text(x_of(tick), 676, f"{tick:g}", 14, GREY, "mm")
    page.text((PLOT_LEFT + PLOT_RIGHT) / 2, 702, "Position from the feet to the head (LPS z), mm", 15, GREY, "mm")
    for index, label in enumerate(classes):
        page.key(PLOT_RIGHT + 20, 50 + 28 * index, label)
    if any(row["truncated"] for row in profile):
        page.text(PLOT_RIGHT + 20, 470, "Shaded: truncated", 16, AMBER)
    return page.image


def _ticks(low: float, high: float) -> NDArray:
    """At most eight round numbers."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / 7))
    step = steps[steps >= (high - low) / 7][0]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0

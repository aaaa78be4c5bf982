"""The picture by which a reader approves an L3 result: the spine, the slice, the numbers and the flags."""

import textwrap

import numpy as np
from PIL import Image

from cttissue.classes import COMPOSITION
from cttissue.imaging.volume import Volume
from cttissue.l3.flags import FLAGS, ROUTINE
from cttissue.l3.result import L3Result
from cttissue.reports.pictures import AMBER, BONE_HU, GREY, WHITE, Page, box_around, number, slice_picture

WIDTH, HEIGHT = 1400, 700
SPINE_WIDTH, TEXT_LEFT = 320, 1010
SPINE_REACH_MM, SPINE_DEPTH_MM = 240, np.array([-115, 85])
MARGIN_MM = 20
LINE = (80, 255, 120)


def draw_overview(result: L3Result, volume: Volume) -> Image.Image:
    """The picture names no patient, file or date, so that it can be passed around."""
    page = Page(WIDTH, HEIGHT)
    if result.spine:
        _draw_spine(page, result, volume)
    centre = (SPINE_WIDTH + TEXT_LEFT) // 2, HEIGHT // 2
    if result.slice is None or result.labels is None:
        page.text(*centre, "Nothing was measured", 26, GREY, "mm")
    else:
        hu = volume.hu[result.slice]
        box = box_around(result.labels > 0, round(MARGIN_MM / volume.spacing_mm[2]))
        room = TEXT_LEFT - SPINE_WIDTH - 30, HEIGHT - 20
        page.place(slice_picture(hu[box], volume.spacing_mm[1:], room, result.labels[box], COMPOSITION), centre, "RL")
    _draw_text(page, result)
    return page.image


def _draw_spine(page: Page, result: L3Result, volume: Volume) -> None:
    """A sagittal plane that follows the spine, so that scoliosis does not take it out of view."""
    assert result.spine
    slice_mm, row_mm, _ = volume.spacing_mm
    count, rows, columns = volume.hu.shape
    reach = count if result.slice is None else round(SPINE_REACH_MM / slice_mm)
    top = min(max((result.slice or 0) + reach, 2 * reach), count - 1)
    slices = np.arange(top, max(top - 2 * reach, 0) - 1, -1)
    row, column = result.spine.centre[slices].T
    across = np.clip(np.rint(column)[:, None] + [-1, 0, 1], 0, columns - 1).astype(int)
    front, back = np.clip(np.median(row) + SPINE_DEPTH_MM / row_mm, 0, rows).astype(int)
    plane = volume.hu[slices[:, None], front:back, across].mean(axis=1)
    picture = slice_picture(plane, (slice_mm, row_mm), (SPINE_WIDTH - 10, HEIGHT - 20), window_hu=BONE_HU)
    left, first = page.place(picture, (SPINE_WIDTH // 2, HEIGHT // 2), "AP")

    def height(k: float) -> float:
        return first + (top - k + 0.5) * picture.height / len(slices)

    if result.slice is not None:
        page.draw.line((left + 62, height(result.slice), left + picture.width, height(result.slice)), LINE, 2)
    for name, k in result.spine.slices.items():
        if slices[-1] - 0.5 <= k <= top + 0.5:
            page.text(left + 20, height(k), name, 18, LINE if name == result.level else WHITE)


def _draw_text(page: Page, result: L3Result) -> None:
    measures, right = result.measures, WIDTH - 14
    if result.slice is None:
        page.text(TEXT_LEFT, 30, f"{result.level} is not in the scan", 26, AMBER)
    else:
        page.text(TEXT_LEFT, 30, f"{result.level or 'Outside T12–L5'}, slice {result.slice}", 26)
    how = "slice as given" if result.slice is not None else "no lumbar spine was found"
    how = how if result.confidence is None else f"confidence {result.confidence:.2f}"
    page.text(TEXT_LEFT, 62, how + ", corrected labels" * result.corrected, 15, GREY)
    y = 102
    if result.slice is not None:
        for label in COMPOSITION:
            page.key(TEXT_LEFT, y, label, 18)
            page.text(right, y, number(getattr(measures, f"{label.name}_area_cm2"), "cm²"), 20, anchor="rm")
            y += 30
        phase = {True: " (enhanced)", False: " (unenhanced)", None: ""}[result.enhanced]
        for title, value in (
            (f"Muscle HU{phase}", number(measures.muscle_mean_hu)),
            ("SMI", number(measures.smi_cm2_m2, "cm²/m²")),
        ):
            page.text(TEXT_LEFT, y, title, 18)
            page.text(right, y, value, 20, anchor="rm")
            y += 30
        for line in textwrap.wrap(result.cutoffs_in_words(), 47):
            page.text(TEXT_LEFT, y, line, 15, GREY)
            y += 20
    y += 14
    for flag in result.flags:
        for line in textwrap.wrap(FLAGS[flag], 40, initial_indent="▸ ", subsequent_indent="   "):
            page.text(TEXT_LEFT, y, line, 16, GREY if flag in ROUTINE else AMBER)
            y += 21
    if result.slice is not None and not result.flags:
        page.text(TEXT_LEFT, y, "No flags", 16, LINE)

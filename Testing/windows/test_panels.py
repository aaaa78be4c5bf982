import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from benchmarks.window import montage, split_rightly
from cttissue.imaging.phantom import torso_phantom
from cttissue.windows.panels import Box, find_panels
from cttissue.windows.pictures import read_picture
from training.window_renders import render


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.integers(120, 150), min_size=1, max_size=3), min_size=1, max_size=3),
    st.integers(1, 20),
    st.sampled_from([0, 255]),
)
def test_boxes_fit_and_are_in_reading_order(rows, gap, gutter):
    sheet, truth, random = np.full((400, 520), gutter, np.uint8), [], np.random.default_rng(0)
    for row, widths in enumerate(rows):
        lefts = np.cumsum([0, *widths[:-1]]) + gap * np.arange(len(widths))
        top = row * (100 + gap)
        truth += [Box(left, top, left + width, top + 100) for left, width in zip(lefts, widths, strict=True)]
    for box in truth:
        sheet[box.slices] = random.integers(60, 190, box.size[::-1])
    right, bottom = np.max(truth, axis=0)[2:]
    found = find_panels(sheet[:bottom, :right])
    np.testing.assert_allclose(found, truth, atol=0 if gutter else 38)  # a box may keep a quarter more of black


def test_letters_and_a_caption_outside_the_panels_are_not_panels(shown):
    panel = shown("bone").resize((200, 200))
    draw = ImageDraw.Draw(sheet := Image.new("L", (460, 290), 255))
    for left, letter in ((20, "(a)"), (240, "(b)")):
        sheet.paste(panel, (left, 40))
        draw.text((left, 4), letter, 0, font_size=28)
    draw.text((20, 252), "Figure 2. Axial CT before and after", 0, font_size=24)
    assert find_panels(np.asarray(sheet)) == [(20, 40, 220, 240), (240, 40, 440, 240)]


def test_arms_a_cross_hair_or_a_white_mediastinum_do_not_split_a_slice(shown):
    hu = torso_phantom((30, 2, 2), arms=True).volume.hu
    crossed = np.array(shown("bone"))
    crossed[:, crossed.shape[1] // 2 + 20] = 255
    rows, columns = np.ogrid[-1:1:200j, -1:1:300j]
    lungs = np.where((abs(columns) - 0.5) ** 2 / 0.16 + rows**2 < 0.9, 60, 255).astype(np.uint8)
    for grey in (np.asarray(render(hu[len(hu) // 2], 40, 400)), crossed, lungs):
        assert len(find_panels(grey)) == 1


def test_real_figures_stay_whole_and_their_montages_are_split(data):
    pictures = [read_picture(path) for path in sorted((data / "figures" / "check").iterdir())]
    assert np.mean([len(find_panels(np.asarray(each.convert("L")))) == 1 for each in pictures]) >= 0.97
    random = np.random.default_rng(1)
    made = [montage(pictures, gutter, random) for gutter in ("white", "black") * 20]
    assert np.mean([split_rightly(find_panels(np.asarray(each.convert("L"))), true) for each, true in made]) >= 0.9


@pytest.mark.parametrize("found", [[Box(0, 0, 20, 10)], [Box(0, 0, 10, 10), Box(16, 0, 20, 10)]])
def test_the_score_fails_a_wrong_split(found):
    assert not split_rightly(found, [Box(0, 0, 10, 10), Box(10, 0, 20, 10)])

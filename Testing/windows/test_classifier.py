from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from cttissue import InputError
from cttissue.windows.classifier import ANSWERS, WindowClassifier


def test_each_panel_gets_its_window_box_and_region(classifier, shown):
    pieces = [np.asarray(shown(*view)) for view in (("bone",), ("soft_tissue",), ("lung", 0.9))]
    height, width = pieces[0].shape
    gutter = np.full((height, 8), 255, np.uint8)
    panels = classifier.panels(np.hstack([pieces[0], gutter, pieces[1], gutter, pieces[2]]))
    assert [panel.window for panel in panels] == ["bone", "soft_tissue", "lung"]
    assert [panel.box for panel in panels] == [(n * (width + 8), 0, n * (width + 8) + width, height) for n in range(3)]
    region = panels[0].region
    assert region.shape == (height, width) and region[height // 2].mean() > 0.3 and not region[:, 0].any()


def test_a_single_figure_keeps_its_frame_in_its_box(classifier, shown):
    framed = np.pad(shown("bone"), 15, constant_values=255)
    (panel,) = classifier.panels(framed)
    assert (panel.window, panel.box.size) == ("bone", framed.shape[::-1])


@pytest.mark.parametrize("frame", [70, 200])
def test_a_grey_frame_changes_nothing(classifier, shown, frame):
    for picture in (shown("bone"), shown("soft_tissue")):
        assert classifier.answer(ImageOps.expand(picture, 25, frame)) == classifier.answer(picture)


def test_charts_photographs_and_blanks_are_not_ct(classifier):
    draw = ImageDraw.Draw(chart := Image.new("RGB", (500, 400), "white"))
    for bar in range(4):
        draw.rectangle((60 + 100 * bar, 90 + 40 * bar, 130 + 100 * bar, 360), "steelblue")
    unseen_photograph = skimage.data.stereo_motorcycle()[0]
    for picture in (chart, unseen_photograph, np.zeros((200, 200)), np.full((200, 200), 255), np.ones((1, 1))):
        (panel,) = classifier.panels(picture)
        assert panel.window == "not_ct" and not panel.region.any()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 40), st.integers(2, 256))
def test_any_pixels_get_an_answer_inside_the_picture(classifier, height, width, block, levels):
    coarse = np.random.default_rng(block).integers(0, levels, (height, width)) * (255 // (levels - 1))
    for panel in classifier.panels(coarse[np.ix_(np.arange(height) // block, np.arange(width) // block)]):
        assert panel.window in ANSWERS and 0 < panel.confidence <= 1
        assert 0 <= panel.box.left < panel.box.right <= width and 0 <= panel.box.top < panel.box.bottom <= height


def test_too_many_panels_are_refused(classifier):
    tile = np.pad(np.random.default_rng(0).integers(50, 200, (40, 40)), 3, constant_values=255)
    with pytest.raises(InputError, match="225 panels"):
        classifier.panels(np.tile(tile, (15, 15)))


def test_a_model_with_unknown_features_or_a_missing_stage_is_refused(classifier):
    newer = replace(classifier.gate, features=("novelty", *classifier.gate.features[1:])).to_stage("gate")
    windows = classifier.model.stage("windows")
    for stages, cause in (((newer, windows), "novelty"), ((windows,), "lacks one of its stages")):
        with pytest.raises(InputError, match=cause):
            WindowClassifier(replace(classifier.model, stages=stages))

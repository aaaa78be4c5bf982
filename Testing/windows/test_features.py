import numpy as np
import pytest
from PIL import Image

from cttissue.windows.features import describe
from training.window_renders import render


@pytest.mark.parametrize(("line", "band"), [(255, 6), (145, 3)])
def test_ridges_are_counted_at_their_own_grey(line, band):
    pixels = np.full((176, 176), 70, np.uint8)
    pixels[:, 60::12] = line
    pixels[:, :4], pixels[:, 20:40] = 0, 255  # these fix black and white
    assert describe(Image.fromarray(pixels))[f"local_ridge_{band}"] > 0.9


def test_thin_bone_in_fat_puts_white_beside_black_only_in_a_narrow_window():
    hu = np.full((176, 176), -150)
    hu[:, 80:90] = 400
    hu[:, :4], hu[:, 20:30], hu[:, 30:50], hu[:, 50:60] = -1000, 40, 1500, 40
    wide, narrow = (describe(render(hu, *window)) for window in ((400, 2000), (40, 400)))
    assert wide["local_edge_0_4"] == 0 < narrow["local_edge_0_4"]

import numpy as np
import pytest

from cttissue.imaging.truncation import cut_pixels

Y, X = np.mgrid[:400, :400] - 199.5
RADIUS = np.hypot(Y, X)


def ellipse(width, depth, shift=0):
    return np.hypot((X - shift) / width, Y / depth) < 1


@pytest.mark.parametrize(
    ("mask", "cut"),
    [
        (ellipse(170, 120), False),
        (ellipse(100, 100), False),
        (ellipse(196, 120), False),
        (ellipse(0.1, 0.1), False),
        (ellipse(170, 120, 45), True),
        (ellipse(215, 140) & (RADIUS < 200), True),
        (ellipse(180, 120) & (RADIUS < 150), True),
        (RADIUS < 200, True),
    ],
    ids=["whole", "cylinder", "near the rim", "empty", "edge", "circle", "smaller circle", "filled"],
)
def test_a_cut_outline_is_told_from_a_whole_one(mask, cut):
    assert bool(cut_pixels(mask, (1.0, 1.0)).size) == cut

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from cttissue.features import pockets
from cttissue.features.scan import Plane, Scan
from cttissue.imaging.volume import Volume


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 99), st.integers(1, 30), st.floats(0.3, 9), st.floats(0.3, 9))
def test_distances_are_scipys_up_to_the_reach(seed, rows, row_mm, column_mm):
    mask = np.random.default_rng(seed).random((rows, 23)) < 0.02
    mask[0, 0] = True
    expected = ndimage.distance_transform_edt(~mask, (row_mm, column_mm)).clip(max=7)
    assert np.allclose(pockets.distance_mm(mask, (row_mm, column_mm), 7), expected, atol=1e-4)


def test_a_narrow_streak_of_fat_is_a_pocket_and_a_wide_one_is_not():
    hu = np.full((1, 300, 300), 50, np.int16)
    hu[:, 50:250, 100:105] = hu[:, 50:250, 180:200] = -100
    scan = Scan(Volume.from_array(hu, np.eye(4)))
    pocket = next(each for each in pockets.features() if each.label == "pocket(4mm)").compute(Plane(scan, scan.fine, 0))
    assert pocket[150, 100:105].min() > pockets.BALL_MM >= pocket[150, 180:200].max()

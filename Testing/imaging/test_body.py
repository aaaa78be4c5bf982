import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from cttissue import Volume, read_scan
from cttissue.features.scan import Scan
from cttissue.imaging.body import body_mask, grow
from cttissue.imaging.phantom import torso_phantom

Y, X = np.indices((220, 220)) * 2.0 - 220


def chest():
    trunk = np.hypot(Y / 110, X / 160) < 1
    hu = np.where(trunk, 30, -1000)
    hu[np.hypot(Y / 75, (np.abs(X) - 75) / 60) < 1] = -860
    return hu, trunk


@settings(derandomize=True, deadline=None, max_examples=30)
@given(arrays(bool, (9, 7)), st.integers(1, 3))
def test_growing_is_scipys_dilation(mask, steps):
    assert (grow(mask, steps) == ndimage.binary_dilation(mask, iterations=steps)).all()


def test_table_mattress_blanket_and_leads_are_dropped_and_lungs_kept():
    hu, trunk = chest()
    hu[~trunk & (np.hypot(Y / 125, X / 175) < 1)] = -900
    hu[(Y > 110) & (Y < 140)] = -880
    hu[(Y >= 140) & (Y < 152)] = 60
    hu[(Y >= 160) & (Y < 200) & (np.abs(X) < 60)] = 400
    hu[(np.abs(Y + 130) < 5) & (np.abs(X) < 5)] = 2000
    assert (body_mask(hu, 2) != trunk).sum() < 30


def test_a_lung_cut_open_by_the_field_of_view_is_kept():
    hu, trunk = chest()
    seen = np.abs(X) < 110
    assert body_mask(np.where(seen, hu, -1024), 2)[trunk & seen].mean() > 0.98


def test_air_has_no_body():
    assert not body_mask(np.full((50, 50), -1000), 2).any()


@pytest.mark.parametrize(("size", "low", "high"), [(1, 1, 1), (0.7, 0.6, 0.85), (0.45, 0.4, 0.55)])
def test_the_size_of_a_body(size, low, high):
    assert low <= Scan(torso_phantom((20 * size, 2 * size, 2 * size), size=size).volume).size <= high


def test_every_slice_of_a_real_adult_is_adult_sized(data):
    volume = read_scan(data / "trunk" / "kits-00000_plain" / "ct.nii.gz")
    assert {Scan(Volume.from_array(hu[None], volume.affine)).size for hu in volume.hu[::6]} == {1}

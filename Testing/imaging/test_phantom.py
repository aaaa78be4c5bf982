import numpy as np
import pytest

from cttissue.imaging.phantom import torso_phantom

COARSE = (6.0, 3.0, 3.0)


def test_the_seed_decides_everything():
    first, again, other = (torso_phantom(COARSE, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.volume.hu, again.volume.hu)
    assert (first.tissues != other.tissues).any()


def test_tissues_have_their_hu_and_levels_lie_on_bone():
    phantom = torso_phantom((3.0, 2.0, 2.0))
    hu, tissues = phantom.volume.hu, phantom.tissues
    medians = [np.median(hu[tissues == value]) for value in range(1, 7)]
    assert medians[:5] == pytest.approx([-820, -98, 48, 105, 180], abs=15)
    bone = (tissues == 6).sum(axis=(1, 2))
    assert bone[round(phantom.levels["L3"])] > 3 * bone[round((phantom.levels["L3"] + phantom.levels["L2"]) / 2)]
    assert phantom.volume.position_mm(phantom.levels["L3"]) == pytest.approx(0)


def test_size_scales_the_body_and_blood_needs_contrast():
    adult, child = torso_phantom(COARSE), torso_phantom(COARSE, size=0.5, contrast=False)
    assert np.count_nonzero(child.tissues) / np.count_nonzero(adult.tissues) == pytest.approx(0.125, rel=0.03)
    assert set(np.unique(child.tissues)) == {0, 1, 2, 3, 4, 6}

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cttissue import Volume, measure_l3, read_scan
from cttissue.classes import TISSUES
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.learning.lattice import coarse_to_fine
from cttissue.learning.metrics import overlaps
from cttissue.learning.modelfile import load_model
from cttissue.learning.segmenter import Segmenter


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(load_model(None, "tissues"))


@pytest.fixture(scope="module")
def small(segmenter):
    whole = torso_phantom((6, 2.5, 2.2)).volume
    volume = Volume.from_array(whole.hu[28:32], whole.affine)
    return volume, segmenter.label(Scan(volume))


def test_the_lattice_draws_an_edge_exactly_from_a_fraction_of_the_pixels():
    y, x = np.indices((101, 90))
    hu = np.where(np.hypot(y - 50, x - 40) < 30, 50, -100).astype(np.float32)
    hu[50, 41] = 300
    truth, asked = np.digitize(hu, [-200, 0, 200]).astype(np.uint8), []

    def classify(pixels):
        asked.extend(pixels)
        return truth.ravel()[pixels]

    assert (coarse_to_fine(classify, hu, np.ones(hu.shape, bool), 0.8) == truth).all()
    assert len(set(asked)) == len(asked) < hu.size / 4


def test_the_phantom_is_labelled(segmenter):
    phantom = torso_phantom(seed=3)
    slices = list(range(4, len(phantom.tissues), 12))
    scores = overlaps(phantom.tissues[slices], segmenter.label(Scan(phantom.volume), slices), TISSUES)
    assert min(scores[name].scores()["dice"] for name in ("lung", "fat", "muscle", "organ", "bone")) > 0.8


def test_the_fast_path_agrees_with_the_exact_one_on_a_real_scan(segmenter, data):
    scan, slices = Scan(read_scan(data / "dicom" / "abdomen-compressed")), [2, 9, 15]
    fast, exact = segmenter.label(scan, slices), segmenter.label(scan, slices, exact=True)
    assert 0.995 <= (fast == exact)[exact > 0].mean() < 1


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.sampled_from(list(permutations(range(3)))), st.tuples(*[st.booleans()] * 3))
def test_any_axis_order_gives_the_same_labels_in_the_patient(segmenter, small, order, flips):
    volume, labels = small

    def stored(array):
        return np.flip(array.T.transpose(order), np.flatnonzero(flips).tolist()).T

    turned = Volume.from_array(stored(volume.hu), volume.affine[:, [*order, 3]] * [*np.where(flips, -1, 1), 1])
    assert (turned.to_own(segmenter.label(Scan(turned))) == stored(labels)).all()


def test_labels_depend_on_neither_threads_nor_the_slices_asked_for(segmenter, small, monkeypatch):
    volume, labels = small
    monkeypatch.setenv("CTTISSUE_THREADS", "1")
    assert (segmenter.label(Scan(volume), [3, 1]) == labels[[3, 1]]).all()


def test_air_gets_no_label(segmenter):
    assert not segmenter.label(Scan(Volume.from_array(np.full((2, 30, 30), -1000), np.eye(4)))).any()


def test_real_arms_get_no_label_at_l3(data):
    result = measure_l3(data / "dicom" / "abdomen-compressed", slice=10)
    assert "arms_in_field" in result.flags
    assert not result.labels[:, :60].any()
    assert not result.labels[:, -60:].any()


def test_arms_beside_the_trunk_are_not_counted_at_l3():
    without, with_arms = (measure_l3(torso_phantom(seed=2, arms=arms).volume).measures for arms in (False, True))
    assert with_arms.muscle_area_cm2 == pytest.approx(without.muscle_area_cm2, rel=0.02)
    assert with_arms.sat_area_cm2 == pytest.approx(without.sat_area_cm2, rel=0.02)

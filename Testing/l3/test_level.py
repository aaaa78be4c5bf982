import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cttissue import InputError, Volume, read_scan
from cttissue.classes import LEVELS
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.l3.choice import LOW_CONFIDENCE
from cttissue.l3.level import KNOTS, PITCH_MM, PLACES, STEP_MM, Reading, find_levels, name_vertebrae
from cttissue.learning.cases import Case


def spine_of(stretch, lowest=-3.0, highest=8.0):
    places = [lowest]
    while places[-1] < highest:
        places.append(places[-1] + STEP_MM / np.interp(places[-1], *PITCH_MM) / stretch)
    return np.array(places)


def named(places, said):
    """What is made of a spine with discs at ``places``, whose slices the network takes for ``said``."""
    knots = np.exp(-0.5 * ((said[:, None] - KNOTS) / 0.5) ** 2)
    phase = np.c_[np.cos(2 * np.pi * places), np.sin(2 * np.pi * places)]
    scan = Scan(Volume.from_array(np.zeros((len(places), 4, 4)), np.diag([2, 2, STEP_MM, 1])))
    return name_vertebrae(scan, Reading(knots / knots.sum(1, keepdims=True), phase, np.tile([1, 0, 0], (len(said), 1))))


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.floats(0.8, 1.2), st.integers(0, 99))
def test_the_fit_finds_each_vertebra_through_noisy_answers(stretch, seed):
    places = spine_of(stretch)
    found, confidence, disagree = named(places, places + np.random.default_rng(seed).normal(0, 0.6, len(places)))
    true = {name: np.interp(PLACES[name], places, np.arange(len(places))) for name in LEVELS}
    assert found == pytest.approx(true, abs=0.7)
    assert confidence > 0.8
    assert not disagree


def test_answers_halfway_between_two_counts_give_low_confidence():
    places = spine_of(1, 1.2, 6)
    assert named(places, places + 0.5)[1] < LOW_CONFIDENCE < named(places, places)[1]


def test_a_spine_with_neither_sacrum_nor_rib_is_never_sure():
    places = spine_of(1, 0, 4)
    found, confidence, _ = named(places, places)
    assert "L3" in found
    assert confidence < LOW_CONFIDENCE


def test_a_sixth_lumbar_vertebra_makes_the_counts_disagree():
    places = spine_of(1)
    assert named(places, places - np.interp(places, [1, 4], [0, 1]))[2]


@pytest.fixture(scope="module")
def phantom():
    return torso_phantom((2.5, 2, 2), seed=5, fat_mm=12)


def test_a_small_body_has_its_levels_found():
    child = torso_phantom((1.5, 1, 1), size=0.45, fat_mm=8)
    assert find_levels(Scan(child.volume)).slices["L3"] == pytest.approx(child.levels["L3"], abs=2)


@pytest.mark.parametrize(("axes", "words"), [(0, "head and feet"), (1, "front and back"), ((0, 1), "wrong way")])
def test_a_header_the_wrong_way_round_is_refused(phantom, axes, words):
    with pytest.raises(InputError, match=words):
        find_levels(Scan(Volume.from_array(np.flip(phantom.volume.hu, axes), phantom.volume.affine)))


def test_a_real_scan_whole_and_cropped(data):
    case = Case(data / "trunk" / "kits-00000_late", "")
    volume, true = case.volume(), case.levels()["L3"]
    for first, last in (0, None), (78, None), (0, 102):
        found = find_levels(Scan(Volume.from_array(volume.hu[first:last], volume.affine))).slices
        assert found["L3"] + first == pytest.approx(true, abs=1.5)
    assert "L3" not in find_levels(Scan(Volume.from_array(volume.hu[105:], volume.affine))).slices


def test_a_head_has_no_lumbar_spine(data):
    assert find_levels(Scan(read_scan(data / "dicom" / "head-tilted-uneven"))).slices == {}

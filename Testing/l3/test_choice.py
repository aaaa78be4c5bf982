from dataclasses import replace

import numpy as np
import pytest

from cttissue import InputError
from cttissue.imaging.volume import ScanInfo, Volume
from cttissue.l3.choice import check_slice, found_slice, given_slice
from cttissue.l3.level import Spine

SPINE = Spine({"L5": 1.0, "L4": 8.0, "L3": 15.3, "L2": 22.0, "L1": 29.0, "T12": 36.0}, 0.95, False, np.zeros((60, 2)))


def volume(*gaps):
    return Volume.from_array(np.tile([0, 40], (60, 2, 1)), np.diag([1.0, 1, 5, 1]), ScanInfo(gaps=gaps))


@pytest.mark.parametrize(
    ("gaps", "spine", "level", "k", "flags"),
    [
        ((), SPINE, "L3", 15, set()),
        ((40, 41), SPINE, "L3", 15, set()),
        ((15,), SPINE, "L3", 16, {"level_in_gap"}),
        ((14, 15, 16, 17), SPINE, "L3", None, {"level_in_gap"}),
        (range(60), replace(SPINE, slices={}), "L3", None, {"level_in_gap"}),
        ((), SPINE, "L5", 1, {"level_at_edge"}),
        ((), replace(SPINE, slices={"L1": 3.0}), "L3", None, set()),
        ((), replace(SPINE, confidence=0.4, counts_disagree=True), "L3", 15, {"low_confidence", "counts_disagree"}),
    ],
)
def test_the_found_slice_holds_data_and_lies_in_the_vertebra(gaps, spine, level, k, flags):
    choice = found_slice(volume(*gaps), spine, level, 1)
    assert (choice.slice, choice.flags) == (k, flags)


def test_a_blank_slice_is_a_gap_too():
    blank = volume()
    blank.hu[15] = 0
    assert found_slice(blank, SPINE, "L3", 1).slice == 16
    for scan, k in (blank, 15), (volume(7), 7), (blank, 60), (blank, -1):
        with pytest.raises(InputError, match=rf"lice {k}\b"):
            check_slice(scan, k)


@pytest.mark.parametrize(
    ("spine", "k", "level", "verified"),
    [
        (SPINE, 17, "L3", True),
        (SPINE, 22, "L3", False),
        (SPINE, 29, "L1", False),
        (SPINE, 55, None, False),
        (replace(SPINE, confidence=0.3), 29, "L3", False),
        (replace(SPINE, slices={}), 29, None, False),
        (None, 29, "L3", False),
    ],
)
def test_a_given_slice_is_l3_unless_the_count_is_sure_that_it_is_far_off(spine, k, level, verified):
    choice = given_slice(volume(), spine, "L3", 1, k)
    assert (choice.slice, choice.level, not choice.flags) == (k, level, verified)

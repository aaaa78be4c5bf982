import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from
from sklearn import metrics

from cttissue.classes import COMPOSITION
from cttissue.learning.metrics import Overlap, agreement, intraclass_correlation, overlaps


@settings(derandomize=True, max_examples=15, deadline=None)
@given(*(arrays(np.uint8, (2, 5, 6), elements=sampled_from(values)) for values in ([0, 1, 2, 255], [0, 1, 2, 3])))
def test_scores_equal_scikit_learns_on_the_labelled_voxels(reference, answer):
    reference[0, 0, :2] = 0, 1
    true, given = reference[reference != 255] == 1, answer[reference != 255] == 1
    expected = {
        "dice": metrics.f1_score(true, given),
        "jaccard": metrics.jaccard_score(true, given),
        "sensitivity": metrics.recall_score(true, given),
        "specificity": metrics.recall_score(~true, ~given),
    }
    assert overlaps(reference, answer, COMPOSITION)["muscle"].scores() == pytest.approx(expected)


def test_pooling_adds_voxels_and_an_absent_class_has_no_dice():
    assert (Overlap(90, 10, 10, 0) + Overlap(0, 0, 25, 5)).scores()["dice"] == pytest.approx(0.8)
    assert Overlap(neither=9).scores() == {"dice": None, "jaccard": None, "sensitivity": None, "specificity": 1}


def test_icc_of_shrout_and_fleiss_example():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
    assert intraclass_correlation(ratings) == pytest.approx((0.29, 0.019, 0.76), abs=0.002)


def test_limits_of_agreement():
    found = agreement([(100, 101), (120, 123), (140, 145)])
    assert (found.bias, found.lower_limit, found.upper_limit) == pytest.approx((3, 3 - 3.92, 3 + 3.92))
    assert agreement([(1, 1), (2, 2)]).icc == 1
    assert agreement([(1, 1), (1, 1)]).icc is None

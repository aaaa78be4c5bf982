import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score
from sklearn.utils.estimator_checks import check_estimator

from cttissue.learning.selection import CorrelationSelector, cut_points, symmetric_uncertainty


@pytest.mark.parametrize(
    ("options", "chosen", "merit"),
    [
        ({}, [7, 9, 16, 17, 19], 0.303),
        ({"locally_predictive": False}, [16, 19], 0.303),
        ({"locally_predictive": False, "bidirectional": False}, [4, 5, 9, 13, 16, 17, 19], 0.304),
    ],
)
def test_it_chooses_as_weka_does(options, chosen, merit):
    """The answers are WEKA 3.6.14's for this table: CfsSubsetEval [-L] with BestFirst -N 5 and -D 2 or 1."""
    random = np.random.default_rng(26)
    causes = random.normal(size=(300, 8))
    mixed = causes @ (random.normal(size=(8, 20)) * (random.random((8, 20)) < 0.3))
    rows = (mixed + random.normal(0, 0.1, mixed.shape)).round(2)
    selector = CorrelationSelector(**options).fit(rows, causes[:, :3].argmax(1))
    assert selector.get_support(indices=True).tolist() == chosen
    assert selector.merit_ == pytest.approx(merit, abs=0.0005)


def test_copies_noise_and_constants_are_dropped():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    rows = np.column_stack([noise, a, 10 * a, np.ones(500), b])
    np.testing.assert_array_equal(CorrelationSelector().fit_transform(rows, 2 * (a > 0) + (b > 0)), rows[:, [1, 4]])


def test_cuts_fall_between_classes_and_not_in_noise():
    values = np.arange(300.0)
    assert cut_points(values, np.arange(300) // 100) == [99.5, 199.5]
    assert cut_points(values, np.random.default_rng(0).integers(3, size=300)) == []


def test_symmetric_uncertainty_is_normalised_mutual_information():
    a, b = np.random.default_rng(0).integers(4, size=(2, 200))
    others = [a, b, a + b]
    assert symmetric_uncertainty(a, others) == pytest.approx([normalized_mutual_info_score(a, each) for each in others])


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_scikit_learn_estimator():
    assert "failed" not in {check["status"] for check in check_estimator(CorrelationSelector(), on_fail=None)}

from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVC

from cttissue import InputError
from cttissue.learning.svm import Rows, Svm

VALUES = np.random.default_rng(0).normal(size=(150, 3)).astype(np.float32)
LABELS = np.array(["a", "b", "c"])[VALUES.argmax(axis=1)]
FITTED = Svm.fit(Rows(VALUES, LABELS, np.full(150, 4, np.float32)), "xyz", "ab", np.full(3, 2.0))


def test_margins_match_scikit_learn_after_a_round_trip():
    new = VALUES[:20] + 0.3
    expected = [SVC(C=4, gamma=0.25).fit(VALUES, name == LABELS).decision_function(new) for name in "ab"]
    np.testing.assert_allclose(Svm.from_stage(FITTED.to_stage("any")).margins(new).T, expected, atol=0.01)


def test_the_support_vectors_alone_give_the_same_machine():
    again = Svm.fit(FITTED.rows, FITTED.features, FITTED.classes, FITTED.widths)
    assert len(FITTED.rows.labels) < 100
    np.testing.assert_allclose(again.margins(VALUES), FITTED.margins(VALUES), atol=0.01)


@pytest.mark.parametrize("change", [{"widths": np.zeros(3)}, {"offsets": np.zeros(5)}, {"offsets": np.full(2, np.nan)}])
def test_a_damaged_stage_is_refused(change):
    with pytest.raises(InputError, match="damaged"):
        Svm.from_stage(replace(FITTED, **change).to_stage("any"))

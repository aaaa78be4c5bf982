from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from cttissue.errors import InputError
from cttissue.learning.forest import Forest
from cttissue.learning.sampling import balanced_sample


def fitted(kind=RandomForestClassifier, seed=0, trees=12, rows=600, **options):
    x, y = make_classification(rows, 6, n_informative=4, n_classes=4, class_sep=2, random_state=seed)
    x = x.astype(np.float32)
    model = kind(trees, random_state=seed, **options).fit(x[::2], 3 * y[::2])
    return model, Forest.from_sklearn(model, list("abcdef")), x


def sklearn_votes(model, x):
    return sum(np.eye(len(model.classes_), dtype=int)[tree.predict(x).astype(int)] for tree in model.estimators_)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.sampled_from([RandomForestClassifier, ExtraTreesClassifier]), st.integers(0, 99), st.sampled_from([1, 5, 400])
)
def test_exact_votes_are_scikit_learns(kind, seed, leaf):
    model, forest, x = fitted(kind, seed, min_samples_leaf=leaf)
    tree = model.estimators_[0].tree_
    on_thresholds = np.repeat(tree.threshold.astype(np.float32)[:, None], 6, 1)
    x = np.vstack([x, x + 0.3, on_thresholds, np.nextafter(on_thresholds, np.float32(np.inf))])
    assert (Forest.from_stage(forest.to_stage("labels")).votes(x) == sklearn_votes(model, x)).all()


def test_early_exit_keeps_the_labels_with_far_fewer_votes():
    model, forest, x = fitted(trees=60, rows=4000)
    assert (forest.predict(x) == model.predict(x)).all()
    assert (forest.predict(x, exact=False) == model.predict(x)).mean() > 0.995
    assert forest.votes(x, exact=False).sum(1).mean() < 15


@pytest.mark.parametrize("name", ["features", "children", "roots", "votes"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_an_index_outside_its_array_is_refused(name, value):
    stage = fitted()[1].to_stage("labels")
    damaged = stage.arrays[name].astype(np.int64)
    damaged[-1] = value
    with pytest.raises(InputError, match="damaged"):
        Forest.from_stage(replace(stage, arrays=stage.arrays | {name: damaged}))


def test_a_leaf_that_could_be_left_is_refused():
    stage = fitted()[1].to_stage("labels")
    stage.arrays["thresholds"][-1] = 0
    with pytest.raises(InputError, match="damaged"):
        Forest.from_stage(stage)


@pytest.mark.parametrize("rows", [np.zeros((3, 5)), np.full((3, 6), np.inf)])
def test_rows_that_would_lead_the_walk_astray_are_refused(rows):
    with pytest.raises(ValueError, match="finite features"):
        fitted()[1].votes(rows)


def test_sampling_is_balanced_and_its_weights_restore_the_counts():
    labels = np.repeat([0, 2, 5], [1000, 200, 7])
    chosen, weights = balanced_sample(labels, 50, np.random.default_rng(0))
    assert np.bincount(labels[np.unique(chosen)]).tolist() == [50, 0, 50, 0, 0, 7]
    assert np.bincount(labels[chosen], weights) == pytest.approx(np.bincount(labels))

import json

import numpy as np
import pytest
from scipy.stats import beta

from cttissue import evaluate_window, train_window
from cttissue.windows.evaluation import cross_validate, rate, score
from cttissue.windows.training import Example


def test_scores_match_a_count_by_hand():
    labels = ["bone"] * 4 + ["brain"] * 4 + ["lung"]
    answers = ["bone", "bone", "bone", "not_ct", "brain", "not_bone", "lung", "bone", "lung"]
    found = score("", labels, answers, list("abcdefghi"))
    rates = found.sensitivity, found.specificity, found.balanced_accuracy, found.accuracy
    assert [each.value for each in rates] == pytest.approx([3 / 4, 4 / 5, 0.775, 6 / 9])
    assert found.confusion["bone"] == {"bone": 3, "not_ct": 1}


def test_the_interval_counts_articles_and_not_figures():
    found = rate((np.arange(100) < 80, np.arange(100) // 10))
    assert (found.low, found.high) == pytest.approx(beta(8.5, 2.5).interval(0.95), abs=0.005)


def test_cross_validation_hides_the_whole_article(classifier):
    """Labels that only the article explains can be guessed no better than by chance."""
    random, examples = np.random.default_rng(0), []
    for article in range(45):
        statistics = {name: random.normal() for name in classifier.gate.features}
        examples += [Example(("bone", "brain", "not_ct")[article % 3], "", (statistics,))] * 4
    answers = cross_validate(examples, np.arange(180) // 4)
    assert np.mean([name == example.window for (name, _), example in zip(answers, examples, strict=True)]) < 0.6


def test_a_model_is_scored_only_on_new_figures_beside_the_papers_table(labelled, tmp_path):
    model = train_window(labelled / "train", tmp_path / "own.cttissue", recipe="paper")
    found = evaluate_window(labelled, model, tmp_path)
    assert found.scores[0].confusion == {"bone": {"bone": 2}, "soft_tissue": {"not_bone": 2}}
    assert "trained on 24 of the 28" in str(found) and "leave-one-out" in str(found)
    table = json.loads((tmp_path / "evaluation.json").read_text())["table_1"]
    assert [row["clustering"] for row in table] == ["k-means", "thresholds"]
    assert all(row["leave_one_out"] > 0.9 for row in table)


def test_the_shipped_model_meets_its_floor_on_other_articles(data):
    (scores,) = evaluate_window(data / "figures" / "check").scores
    assert "on 46 figures" in scores.title and scores.balanced_accuracy.value >= 0.92

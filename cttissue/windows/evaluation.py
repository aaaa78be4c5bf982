"""Score window models and recipes on labelled figures."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable, whole_file
from cttissue.learning.modelfile import ModelSource
from cttissue.learning.svm import Svm
from cttissue.progress import Progress, part, silent
from cttissue.threads import in_threads
from cttissue.windows import paper
from cttissue.windows.classifier import BONE, NOT_BONE, NOT_CT, WindowClassifier
from cttissue.windows.labelled import LabelledFigure, fingerprint, read_labelled
from cttissue.windows.training import MAX_ROWS, Example, check_recipe, fit_model, read_examples

FOLDS = 10
MAX_LEAVE_ONE_OUT = 1000
"""Figures. The time grows with the cube of their number."""


@dataclass(frozen=True)
class Rate:
    """A share and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Scores:
    """How answers compare with labels. The first three are for bone against the rest; None where a kind is absent."""

    title: str
    sensitivity: Rate | None
    specificity: Rate | None
    balanced_accuracy: Rate | None
    accuracy: Rate | None
    confusion: dict[str, dict[str, int]]
    """For each label, how often each answer was given."""

    def __str__(self) -> str:
        rates = {
            "Bone: sensitivity": self.sensitivity,
            "Bone: specificity": self.specificity,
            "Bone: balanced accuracy": self.balanced_accuracy,
            "All answers: accuracy": self.accuracy,
        }
        lines = [f"{name:25}{rate or 'no such figures'}" for name, rate in rates.items()]
        for label, answers in self.confusion.items():
            lines.append(f"{'Labelled ' + label:25}" + ", ".join(f"{count} {name}" for name, count in answers.items()))
        return "\n  ".join([f"{self.title}, with 95% intervals", *lines])


@dataclass(frozen=True)
class WindowEvaluation:
    """What ``evaluate_window`` found. Printing it gives the report."""

    scores: tuple[Scores, ...]
    table_1: tuple[paper.Table1Row, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        table = [
            "The paper's method, trained on half of the figures that are not held out",
            f"{'':12}{'Training':26}Testing",
            f"{'Clustering':12}{'sensitivity  specificity  ' * 2}leave-one-out accuracy",
        ]
        for row in self.table_1:
            rates = "".join(f"{rate:<13.3f}" for rate in (*row.training, *row.testing))
            table.append(f"{row.clustering:12}{rates}{row.leave_one_out:.3f}")
        return "\n\n".join([*map(str, self.scores), *(["\n  ".join(table)] if self.table_1 else []), *self.notes])


def evaluate_window(
    data: PathLike,
    model: ModelSource = None,
    output: PathLike | None = None,
    recipe: str | None = None,
    *,
    progress: Progress = silent,
) -> WindowEvaluation:
    """Score a model on the figures that it was not trained on, and repeat the paper's experiment beside it.

    With a ``recipe`` and no model, only that recipe is scored: ``"paper"`` by the paper's experiment, ``"default"``
    by cross-validation by article. ``output`` is a folder for ``evaluation.json``.
    """
    check_recipe(recipe)
    report = None if output is None else check_writable(Path(output) / "evaluation.json")
    figures = read_labelled(data)
    usable = [figure for figure in figures if not figure.held_out]
    scores: list[Scores] = []
    notes: list[str] = []
    if model is not None or recipe is None:
        scores, notes = _score_model(WindowClassifier(model), figures, part(progress, 0, 0.3))
    if recipe == "default":
        if not 0 < len(usable) <= MAX_ROWS:
            raise InputError(f"{data} has {len(usable)} figures that are not held out. Give from 1 to {MAX_ROWS}.")
        examples, articles = read_examples(usable, part(progress, 0.3, 0.7)), [figure.article for figure in usable]
        answers = cross_validate(examples, articles, WindowClassifier().gate, part(progress, 0.7, 1))
        title = f"The default recipe on {len(usable)} figures, cross-validated by article"
        scores.append(score(title, [figure.window for figure in usable], [name for name, _ in answers], articles))
    table_1: list[paper.Table1Row] = []
    try:
        table_1 = [] if recipe == "default" else _table_1(usable, part(progress, 0.3, 1))
    except InputError as error:
        if not scores:
            raise InputError(" ".join([*notes, str(error)])) from error
        notes.append(f"The paper's experiment is left out. {error}")
    evaluation = WindowEvaluation(tuple(scores), tuple(table_1), tuple(notes))
    if report:
        with whole_file(report) as scratch:
            scratch.write_text(json.dumps(asdict(evaluation), indent=1), "utf-8")
    return evaluation


def cross_validate(
    examples: Sequence[Example], groups: Sequence[str], gate: Svm | None = None, progress: Progress = silent
) -> list[tuple[str, float]]:
    """The answer and confidence for each example from a model that saw nothing of its group."""
    folds = {group: index % FOLDS for index, group in enumerate(sorted(set(groups)))}
    answers: dict[int, tuple[str, float]] = {}
    for fold in sorted(set(folds.values())):
        progress(fold / FOLDS, "Cross-validating")
        hidden = {index for index, group in enumerate(groups) if folds[group] == fold}
        others = [example for index, example in enumerate(examples) if index not in hidden]
        classifier = WindowClassifier(fit_model(others, gate))
        answers |= {index: classifier.decide(examples[index].statistics[0]) for index in hidden}
    return [answers[index] for index in sorted(answers)]


def score(title: str, labels: Sequence[str], answers: Sequence[str], articles: Sequence[str]) -> Scores:
    """Compare answers with labels. ``not_bone`` is right for any other window."""
    label, answer, article = np.array(labels), np.array(answers), np.array(articles)
    bone, agree = label == BONE, (label == BONE) == (answer == BONE)
    right = (label == answer) | ((answer == NOT_BONE) & ~bone & (label != NOT_CT))
    sensitive, specific = (agree[bone], article[bone]), (agree[~bone], article[~bone])
    confusion = {name: dict(Counter(answer[label == name].tolist()).most_common()) for name in sorted(set(labels))}
    rates = rate(sensitive), rate(specific), rate(sensitive, specific), rate((right, article))
    return Scores(title, *rates, confusion)


def rate(*samples: tuple[np.ndarray, np.ndarray]) -> Rate | None:
    """The mean share of hits in samples of (hits, groups), with Jeffreys' interval.

    A group counts as one observation, since the figures of an article are alike.
    """
    if not all(len(hits) for hits, _ in samples):
        return None
    shares, sizes = np.array([(hits.mean(), len(set(groups))) for hits, groups in samples]).T
    draws = np.random.default_rng(0).beta(shares * sizes + 0.5, (1 - shares) * sizes + 0.5, (100_000, len(samples)))
    value, (low, high) = float(shares.mean()), np.percentile(draws.mean(axis=1), [2.5, 97.5]).tolist()
    return Rate(value, min(low, value), max(high, value))


def _score_model(
    classifier: WindowClassifier, figures: Sequence[LabelledFigure], progress: Progress
) -> tuple[list[Scores], list[str]]:
    trained_on = set(classifier.model.summary.get("figures", ()))

    def answer(figure: LabelledFigure) -> str | None:
        panel = figure.panel()
        return None if fingerprint(panel) in trained_on else classifier.answer(panel)[0]

    answers = in_threads(answer, figures, progress, "Scoring")
    new = [(each.window, name, each.article) for each, name in zip(figures, answers, strict=True) if name]
    seen = len(figures) - len(new)
    notes = [f"The model was trained on {seen} of the {len(figures)} figures, so it is not scored on those."]
    title = f"Model {classifier.model.identity} on {len(new)} figures"
    return [score(title, *zip(*new, strict=True))] if new else [], notes if seen else []


def _table_1(figures: Sequence[LabelledFigure], progress: Progress) -> list[paper.Table1Row]:
    slices = [figure for figure in figures if figure.window != NOT_CT]
    if len(slices) > MAX_LEAVE_ONE_OUT:
        raise InputError(
            f"Leaving one out of {len(slices)} figures would take too long. Give {MAX_LEAVE_ONE_OUT} at most."
        )
    return [
        paper.table_1_row(slices, clustering, part(progress, index / 2, (index + 1) / 2))
        for index, clustering in enumerate(paper.RECIPES.values())
    ]

"""The tissue paper's experiments, on one split: the patients of the first fold are scored and the others trained on."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cttissue.classes import TISSUES
from cttissue.errors import InputError
from cttissue.learning.cases import Case, folds
from cttissue.learning.forest import Forest
from cttissue.learning.metrics import Overlap, mean_of
from cttissue.learning.overlay import Overlay, columns
from cttissue.progress import Progress, part, silent
from cttissue.tissues import paper
from cttissue.tissues.paper import NAMES, Sample, SliceSample

MOST_TREES = 200
FEWEST_FEATURES, BLOCK = 20, 10
VERTEBRAE = [*(f"T{n}" for n in range(1, 13)), *(f"L{n}" for n in range(1, 6)), "S1"]
SETS = "A", "B"

Table = list[dict[str, Any]]


def run_experiments(cases: Sequence[Case], per_class: int, progress: Progress = silent) -> dict[str, Table]:
    """Each experiment's table, by its name. ``levels`` is left out unless both sets of levels are on both sides."""
    left_out = {case for case, fold in zip(cases, folds(cases), strict=True) if fold == 0}
    if len(left_out) == len(cases):
        raise InputError("The experiments score on patients left out. Give the tissue labels of two or more patients.")
    slices = paper.sample_cases(cases, per_class, part(progress, 0, 0.1))
    taught, unseen = ([each for each in slices if (each.case in left_out) == side] for side in (False, True))
    train, test = paper.balance(taught, per_class), paper.balance(unseen, paper.DRAWN * per_class)
    both = paper.fit_forests(train, part(progress, 0.1, 0.2))
    first, second, dense = both.first, both.second, paper.dense_only(train)

    progress(0.2, "Counting out-of-bag errors")
    tables = {"trees": out_of_bag(train, first.features)}
    progress(0.3, "Training with fewer features")
    counts = range(len(first.features) - BLOCK, FEWEST_FEATURES - 1, -BLOCK)
    smaller = [paper.grow_forest(train, first.features[:count]) for count in reversed(counts)]
    tables["features"] = [{"features": len(each.features)} | dice(each, test) for each in (*smaller, first)]
    progress(0.5, "Training on other levels")
    if levels := by_level(taught, unseen, per_class):
        tables["levels"] = levels
    stages: dict[str, Forest | Overlay] = {"first": first, "second": second, "second over first": both}
    tables["stages"] = [{"stage": name} | dice(forest, test) for name, forest in stages.items()]

    groups, without = sorted(set(map(group_of, second.features))), {"nothing": dice(second, test)}
    for index, group in enumerate(groups):
        progress(0.6 + 0.4 * index / len(groups), "Leaving out filter groups")
        without[group] = dice(paper.grow_forest(dense, [f for f in second.features if group_of(f) != group]), test)
    tables["groups"] = [{"without": group} | scores for group, scores in without.items() if group != "spatial"]
    tables["spatial"] = [{"spatial": "with"} | without["nothing"], {"spatial": "without"} | without["spatial"]]
    return tables


def dice(forest: Forest | Overlay, test: Sample) -> dict[str, float | None]:
    """For each class that the forest knows, pooled over the voxels that the rows stand for; and their mean."""
    answers, scores = forest.predict(columns(test.rows, NAMES, forest.features)), {}
    for label in TISSUES:
        true, given = test.labels == label.value, answers == label.value
        overlap = Overlap(*(round(test.weights[rows].sum()) for rows in (true & given, true & ~given, given & ~true)))
        scores[label.name] = overlap.scores()["dice"] if label.value in forest.classes else None
    return scores | {"mean": mean_of(scores.values())}


def out_of_bag(train: Sample, names: Sequence[str]) -> Table:
    """The share of the rows that are mislabelled by the trees that did not learn from them, as trees are added."""
    fitted, rows = paper.grow_trees(train, names, MOST_TREES), columns(train.rows, NAMES, names)
    votes, table = np.zeros((len(rows), len(fitted.classes_)), int), []
    for count, (tree, bag) in enumerate(zip(fitted.estimators_, fitted.estimators_samples_, strict=True), 1):
        outside = np.setdiff1d(np.arange(len(rows)), bag)
        votes[outside, tree.predict(rows[outside]).astype(int)] += 1
        if count % 10 == 0:
            wrong = fitted.classes_[votes.argmax(1)] != train.labels
            table.append({"trees": count, "out_of_bag_error": float(wrong[votes.any(1)].mean())})
    return table


def by_level(taught: Sequence[SliceSample], unseen: Sequence[SliceSample], per_class: int) -> Table:
    """The whole recipe from each set of levels, scored on each."""
    train, test = (
        {name: [each for each in side if level_set(each.case.levels(), each.k) == name] for name in SETS}
        for side in (taught, unseen)
    )
    if not all([*train.values(), *test.values()]):
        return []
    forests = {name: paper.fit_forests(paper.balance(train[name], per_class)) for name in SETS}
    return [
        {"levels": f"{scored}, {'trained' if trained == scored else 'untrained'}"}
        | dice(forests[trained], Sample.join(each.sample for each in test[scored]))
        for scored in SETS
        for trained in sorted(SETS, key=lambda name: name != scored)
    ]


def level_set(levels: dict[str, float], k: int) -> str | None:
    """The set of the marked vertebra nearest to slice ``k``. The sets take turns, three vertebrae at a time.

    So A has the aortic arch, upper liver and iliac crests, and B what lies between and beyond, as in the paper.
    """
    nearest = min(sorted(levels.keys() & VERTEBRAE), key=lambda name: abs(levels[name] - k), default=None)
    return nearest and SETS[((VERTEBRAE.index(nearest) + 1) // 3 + 1) % 2]


def group_of(name: str) -> str:
    """A feature's family, whether in 2D or 3D."""
    return re.split(r"[.(/]", re.sub(r"^paper\.([23]d\.)?", "", name))[0]

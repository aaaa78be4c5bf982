"""The paper's classifier, and its experiment: bone window or not, from the histogram of the soft tissue alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.learning.svm import Rows, Svm
from cttissue.progress import Progress, silent
from cttissue.threads import in_threads
from cttissue.windows.classifier import BONE, NOT_BONE
from cttissue.windows.labelled import LabelledFigure
from cttissue.windows.region import BINS, Clustering, find_soft_tissue

RECIPES: dict[str, Clustering] = {"paper": "k-means", "paper-thresholds": "thresholds"}
FOLDS = 5
COSTS = 4.0 ** np.arange(-1, 6)
GAMMAS = 4.0 ** np.arange(-4, 3)
"""As multiples of 1 over the histograms' total variance."""


@dataclass(frozen=True)
class Table1Row:
    """One way of clustering: (sensitivity, specificity) on each half, and leave-one-out accuracy on all figures."""

    clustering: Clustering
    training: tuple[float, float]
    testing: tuple[float, float]
    leave_one_out: float


def histograms(figures: Sequence[LabelledFigure], clustering: Clustering, progress: Progress = silent) -> NDArray:
    """(figures, 256)."""
    return np.array(
        in_threads(lambda each: find_soft_tissue(each.panel(), clustering).histogram, figures, progress, "Histograms")
    )


def require_both_kinds(figures: Sequence[LabelledFigure], least: int) -> NDArray[np.bool_]:
    """Which figures are bone. Refuses too few articles of either kind."""
    articles = [len({each.article for each in figures if (each.window == BONE) == kind}) for kind in (True, False)]
    if min(articles) < least:
        raise InputError(
            f"The paper's method needs figures from {least} articles in the bone window and {least} in others, "
            f"and there are {articles[0]} and {articles[1]}. Label more figures."
        )
    return np.array([figure.window == BONE for figure in figures])


def tune(values: NDArray, bone: NDArray[np.bool_]) -> tuple[float, float]:
    """The cost and gamma with the best mean of sensitivity and specificity in 5-fold cross-validation."""
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.svm import SVC

    grid = {"C": COSTS, "gamma": GAMMAS / max(values.var(axis=0).sum(), 1e-9)}
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    search = GridSearchCV(SVC(), grid, scoring="balanced_accuracy", cv=folds, refit=False)
    best = search.fit(values, bone).best_params_
    return float(best["C"]), float(best["gamma"])


def fit(values: NDArray, bone: NDArray[np.bool_], cost: float, gamma: float) -> Svm:
    """The SVM with a Gaussian kernel."""
    rows = Rows(values, np.where(bone, BONE, NOT_BONE), np.full(len(bone), cost, np.float32))
    return Svm.fit(rows, BINS, [BONE], np.full(len(BINS), gamma**-0.5))


def table_1_row(figures: Sequence[LabelledFigure], clustering: Clustering, progress: Progress = silent) -> Table1Row:
    """Train on half of the articles and test on the rest. Leaving one out keeps the cost and gamma of that half."""
    from sklearn.model_selection import StratifiedGroupKFold

    bone = require_both_kinds(figures, 2 * FOLDS)
    values = histograms(figures, clustering, progress)
    halves = next(StratifiedGroupKFold(2).split(values, bone, [figure.article for figure in figures]))
    require_both_kinds([figures[index] for index in halves[0]], FOLDS)
    settings = tune(values[halves[0]], bone[halves[0]])

    def right(trained_on: NDArray, scored: NDArray) -> NDArray[np.bool_]:
        return (fit(values[trained_on], bone[trained_on], *settings).margins(values[scored])[:, 0] > 0) == bone[scored]

    everything = np.arange(len(bone))
    hits = right(halves[0], everything)
    training, testing = ((hits[half][bone[half]].mean(), hits[half][~bone[half]].mean()) for half in halves)
    left_out = np.mean([right(everything != index, everything == index) for index in everything])
    return Table1Row(clustering, training, testing, float(left_out))

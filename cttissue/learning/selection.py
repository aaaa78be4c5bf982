"""Correlation-based feature selection (Hall, 1998) with a best-first search, as WEKA's CfsSubsetEval and BestFirst."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr, xlogy
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

SMALLEST_GAIN = 1e-5
NO_CORRELATION = 1e-6

Subset = frozenset[int]


class CorrelationSelector(SelectorMixin, BaseEstimator):
    """Keeps the features that go with the class and not with each other.

    The search adds features and, if ``bidirectional``, removes them, until ``patience`` sets in a row have led to no
    better one. With ``locally_predictive``, each feature that goes more with the class than with any chosen one is
    then added. After ``fit``, ``correlations_`` holds each feature's symmetric uncertainty with the class, and
    ``merit_`` the score of the set that the search found.
    """

    def __init__(self, *, bidirectional: bool = True, patience: int = 5, locally_predictive: bool = True) -> None:
        self.bidirectional = bidirectional
        self.patience = patience
        self.locally_predictive = locally_predictive

    def fit(self, X: ArrayLike, y: ArrayLike) -> "CorrelationSelector":
        """Choose among the columns of ``X``."""
        rows, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        labels = np.unique(labels, return_inverse=True)[1]
        bins = [np.searchsorted(cut_points(column, labels), column).astype(np.int32) for column in rows.T]
        self.correlations_ = with_class = symmetric_uncertainty(labels, bins)

        @cache
        def with_others(feature: int) -> NDArray:
            """No correlation counts as a perfect one, which keeps out the features that have a single bin."""
            correlations = symmetric_uncertainty(bins[feature], bins)
            return np.where(correlations < NO_CORRELATION, 1, correlations)

        def merit(subset: Subset, changed: int) -> float:
            # A feature on trial gets no row of correlations of its own, since the others' rows hold them.
            members, others = sorted(subset), sorted(subset - {changed})
            table = np.array([with_others(feature) for feature in others]).reshape(len(others), len(bins))
            pairs = np.triu(table[:, others], 1).sum() + table[:, changed].sum() * (changed in subset)
            return with_class[members].sum() / np.sqrt(len(subset) + 2 * pairs) if subset else 0.0

        best, self.merit_ = self._search(merit, len(bins))
        chosen = set(best)
        for feature in np.argsort(-with_class, kind="stable").tolist() if self.locally_predictive else ():
            if all(with_others(other)[feature] <= with_class[feature] for other in chosen):
                chosen.add(feature)
        self.support_ = np.isin(np.arange(len(bins)), list(chosen))
        return self

    def _search(self, merit: Callable[[Subset, int], float], count: int) -> tuple[Subset, float]:
        best = Subset()
        merits, waiting, stale = {best: 0.0}, [best], 0
        while waiting and stale < self.patience:
            subset, stale = waiting.pop(0), stale + 1
            for feature in [f for f in range(count) if f not in subset] + (sorted(subset) * self.bidirectional):
                trial = subset ^ {feature}
                if trial not in merits:
                    merits[trial] = merit(trial, feature)
                waiting.append(trial)
                gain = merits[trial] - merits[best]
                if gain > SMALLEST_GAIN if feature in trial else (gain, len(best)) > (0, len(trial)):
                    best, stale = trial, 0
            waiting = sorted(waiting, key=merits.__getitem__, reverse=True)[: self.patience]
        return best, float(merits[best])

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def symmetric_uncertainty(codes: NDArray, others: list[NDArray]) -> NDArray[np.float64]:
    """From 0 to 1, between one variable and each of some others. Their values are whole numbers from 0."""
    width, correlations = int(codes.max()) + 1, []
    for other in others:
        joint = np.bincount(other * width + codes, minlength=(other.max() + 1) * width).reshape(-1, width) / len(codes)
        apart = entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum()
        correlations.append(2 * (apart - entr(joint).sum()) / apart if apart > NO_CORRELATION else 0.0)
    return np.array(correlations)


def cut_points(values: NDArray, labels: NDArray[np.intp]) -> list[float]:
    """Fayyad and Irani's discretisation: split where the class entropy falls most, while that pays for the split."""
    order = np.argsort(values)
    values, size = values[order].astype(float), len(values)
    edges = np.flatnonzero(np.diff(values, prepend=-np.inf, append=np.inf))
    before = np.array([np.cumsum(np.r_[0, labels[order] == label])[edges] for label in range(labels.max() + 1)])
    n_log_n = xlogy(np.arange(size + 1), np.arange(size + 1))

    def information(counts: NDArray) -> NDArray:
        """The class entropy times the number of rows, for each column of class counts."""
        return n_log_n[counts.sum(0)] - n_log_n[counts].sum(0)

    cuts, spans = [], [(0, len(edges) - 1)]
    while spans:
        first, last = spans.pop()
        if last - first < 2:
            continue
        whole = before[:, last] - before[:, first]
        left = before[:, first + 1 : last] - before[:, [first]]
        at = int(np.argmin(information(left) + information(whole[:, None] - left)))
        parts = np.column_stack([whole, left[:, at], whole - left[:, at]])
        held, classes, signs = information(parts), np.count_nonzero(parts, 0), np.array([1, -1, -1])
        cost = np.log(last - first - 1) + np.log(3.0 ** classes[0] - 2) - signs @ (classes * held / parts.sum(0))
        if signs @ held > max(cost, 1e-9):
            middle = first + 1 + at
            cuts.append((values[edges[middle] - 1] + values[edges[middle]]) / 2)
            spans += [(first, middle), (middle, last)]
    return sorted(cuts)

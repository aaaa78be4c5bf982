"""How well two sets of labels overlap, and how well two sets of measurements agree. Undefined is None."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cttissue.classes import UNLABELLED, LabelClass

SCORES = ("dice", "jaccard", "sensitivity", "specificity")


@dataclass(frozen=True)
class Overlap:
    """One class's voxels, by whether the reference and the answer have them. Adding pools two."""

    both: int = 0
    missed: int = 0
    extra: int = 0
    neither: int = 0

    def __add__(self, other: "Overlap") -> "Overlap":
        return Overlap(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def scores(self) -> dict[str, float | None]:
        """Each of ``SCORES``."""
        both, missed, extra, neither = astuple(self)
        fractions = (2 * both, missed + extra), (both, missed + extra), (both, missed), (neither, extra)
        return {
            name: right / (right + wrong) if right + wrong else None
            for name, (right, wrong) in zip(SCORES, fractions, strict=True)
        }


def overlaps(reference: NDArray, answer: NDArray, classes: Sequence[LabelClass]) -> dict[str, Overlap]:
    """Each class's overlap, by its name, over the voxels that the reference has labelled."""
    counts = np.zeros((256, 256), np.int64)
    for truth, given in zip(reference, answer, strict=True):  # a slice at a time, to keep temporaries small
        counts += np.bincount((truth.astype(np.intp) * 256 + given).ravel(), minlength=256**2).reshape(256, 256)
    counts[UNLABELLED] = 0
    found = {}
    for label in classes:
        both, true, given = counts[label.value, label.value], counts[label.value].sum(), counts[:, label.value].sum()
        found[label.name] = Overlap(*map(int, (both, true - both, given - both, counts.sum() - true - given + both)))
    return found


def mean_of(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


@dataclass(frozen=True)
class Agreement:
    """Bland and Altman's bias and 95% limits, and the intraclass correlation with its 95% confidence interval."""

    count: int
    bias: float
    lower_limit: float
    upper_limit: float
    icc: float | None
    icc_lower: float | None
    icc_upper: float | None


def agreement(pairs: ArrayLike) -> Agreement:
    """Agreement of (reference, answer) pairs, of which there must be two or more."""
    pairs = np.asarray(pairs, float)
    differences = pairs[:, 1] - pairs[:, 0]
    bias, reach = float(differences.mean()), float(1.96 * differences.std(ddof=1))
    return Agreement(len(pairs), bias, bias - reach, bias + reach, *intraclass_correlation(pairs))


def intraclass_correlation(ratings: NDArray) -> tuple[float | None, float | None, float | None]:
    """ICC(2,1) of (subjects, raters): two-way, absolute agreement, single measures; and its 95% confidence limits.

    The limits are those of McGraw and Wong (1996), who call it ICC(A,1).
    """
    from scipy.special import fdtri

    n, k = ratings.shape
    subjects, raters = k * ratings.mean(axis=1).var(ddof=1), n * ratings.mean(axis=0).var(ddof=1)
    residuals = ratings - ratings.mean(axis=1, keepdims=True) - ratings.mean(axis=0) + ratings.mean()
    error = (residuals**2).sum() / ((n - 1) * (k - 1))
    if subjects == 0:
        return None, None, None
    icc = float((subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n))
    if icc >= 1:
        return 1.0, None, None
    a, b = k * icc / (n * (1 - icc)), 1 + k * icc * (n - 1) / (n * (1 - icc))
    freedom = (a * raters + b * error) ** 2 / ((a * raters) ** 2 / (k - 1) + (b * error) ** 2 / ((n - 1) * (k - 1)))
    low, high = fdtri(n - 1, freedom, 0.975), fdtri(freedom, n - 1, 0.975)
    rest = k * raters + (k * n - k - n) * error
    limits = (
        n * (subjects - low * error) / (low * rest + n * subjects),
        n * (high * subjects - error) / (rest + n * high * subjects),
    )
    lower, upper = (float(limit) if np.isfinite(limit) else None for limit in limits)
    return icc, lower, upper


def text_table(rows: Sequence[Mapping[str, object]], digits: int = 3) -> str:
    """Rows with the same keys as aligned text."""

    def cell(value: object) -> str:
        return "-" if value is None else f"{value:.{digits}f}" if isinstance(value, float) else str(value)

    lines = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([line[0].ljust(first), *map(str.rjust, line[1:], widths)]) for line in lines)

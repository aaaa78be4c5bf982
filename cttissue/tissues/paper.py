"""The tissue paper's recipe: balanced sampling, feature selection, and two forests. It needs no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from cttissue.classes import TISSUES, UNLABELLED
from cttissue.errors import InputError
from cttissue.features import paper
from cttissue.features.bank import Sampler
from cttissue.features.kernels import Image
from cttissue.features.scan import Scan
from cttissue.learning.cases import Case
from cttissue.learning.forest import Forest
from cttissue.learning.modelfile import Stage
from cttissue.learning.overlay import Overlay, columns
from cttissue.learning.sampling import balanced_sample
from cttissue.learning.segmenter import near_body
from cttissue.learning.selection import CorrelationSelector
from cttissue.learning.training import labelled_slices
from cttissue.progress import Progress, part, silent
from cttissue.threads import thread_count

TREES, FEATURES_A_SPLIT = 100, 7
PER_CLASS = 10_000
"""As the paper's 72,000 pixels of seven classes."""
DRAWN = 30
"""Rows drawn from the slices for each that a class needs, since many slices hold little blood or lung."""
DENSE = [label.value for label in TISSUES if label.name in ("blood", "bone")]
"""The second stage's classes."""

NAMES = [feature.name for feature in paper.FEATURES]
"""The columns of every sample."""
NAMES_2D, SPATIAL = NAMES[: len(paper.FEATURES_2D)], NAMES[-1]


@dataclass(frozen=True, eq=False)
class Sample:
    """Feature rows, their labels, and the number of voxels that each stands for."""

    rows: Image
    labels: NDArray[np.uint8]
    weights: NDArray[np.float64]

    @classmethod
    def join(cls, samples: Iterable["Sample"]) -> "Sample":
        """All the samples as one."""
        columns = zip(*((sample.rows, sample.labels, sample.weights) for sample in samples), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True, eq=False)
class SliceSample:
    """The rows drawn from slice ``k`` of a case."""

    case: Case
    k: int
    sample: Sample


def sample_cases(cases: Sequence[Case], per_class: int, progress: Progress = silent) -> list[SliceSample]:
    """Every feature of the bank, at a balanced sample of each labelled slice.

    It takes one scan at a time, since a slice's 359 images may fill most of a gigabyte.
    """
    drawn = []
    for index, case in enumerate(cases):
        progress(index / len(cases), "Computing features")
        scan = Scan(case.volume())
        labels, sampler = case.labels("tissues", scan.volume), Sampler(scan, paper.FEATURES)
        assert labels is not None
        slices = labelled_slices(labels)
        for k in slices:
            pixels = np.flatnonzero((labels[k] != UNLABELLED) & near_body(scan, k))
            values = labels[k].take(pixels)
            count = DRAWN * per_class // len(cases) // len(slices) // max(1, len(np.unique(values)))
            chosen, weights = balanced_sample(values, max(1, count), np.random.default_rng(k))
            drawn.append(SliceSample(case, k, Sample(sampler.rows(k, pixels[chosen]), values[chosen], weights)))
    return drawn


def balance(slices: Sequence[SliceSample], per_class: int) -> Sample:
    """As many rows of each class, or all of a rarer one."""
    pool = Sample.join(each.sample for each in slices) if slices else None
    if pool is None or len(np.unique(pool.labels)) < 2:
        raise InputError("The tissues files label fewer than two classes in the body. Check that they are not empty.")
    chosen, stands_for = balanced_sample(pool.labels, per_class, np.random.default_rng(0))
    return Sample(pool.rows[chosen], pool.labels[chosen], pool.weights[chosen] * stands_for)


def dense_only(sample: Sample) -> Sample:
    """The same rows for the second stage, to which all but blood and bone is background."""
    return replace(sample, labels=sample.labels * np.isin(sample.labels, DENSE))


def select(sample: Sample, candidates: Sequence[str]) -> list[str]:
    """The features that the selection keeps, those that go most with the class first."""
    selector = CorrelationSelector().fit(columns(sample.rows, NAMES, candidates), sample.labels)
    return [candidates[i] for i in np.argsort(-selector.correlations_, kind="stable") if selector.support_[i]]


def grow_trees(sample: Sample, names: Sequence[str], trees: int = TREES) -> RandomForestClassifier:
    """The paper's forest: trees of full depth, split by information gain."""
    fitted = RandomForestClassifier(
        trees,
        criterion="entropy",
        max_features=min(FEATURES_A_SPLIT, len(names)),
        n_jobs=thread_count(),
        random_state=0,
    )
    return fitted.fit(columns(sample.rows, NAMES, names), sample.labels)


def grow_forest(sample: Sample, names: Sequence[str]) -> Forest:
    """The same, flattened."""
    return Forest.from_sklearn(grow_trees(sample, names), names)


def fit_forests(sample: Sample, progress: Progress = silent) -> Overlay:
    """Both stages, from a balanced sample. The spatial feature joins the second after the selection."""
    progress(0, "Training the first forest")
    first = grow_forest(sample, select(sample, NAMES_2D))
    progress(0.6, "Training the second forest")
    dense = dense_only(sample)
    return Overlay(first, grow_forest(dense, [*select(dense, NAMES[:-1]), SPATIAL]))


def train_stages(cases: Sequence[Case], progress: Progress = silent) -> list[Stage]:
    """All of the recipe."""
    sample = balance(sample_cases(cases, PER_CLASS, part(progress, 0, 0.45)), PER_CLASS)
    return fit_forests(sample, part(progress, 0.45, 1)).to_stages()

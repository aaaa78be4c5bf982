"""Forests that scikit-learn has trained, held in flat arrays and walked by compiled code.

Each tree casts one vote, for the class that its own ``predict`` gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import compiled
from cttissue.learning.modelfile import Stage, refusing_damage

NODE = np.dtype([("threshold", "<f4"), ("link", "<u4")])
"""``link`` holds the feature in its low bits, and above them the left child, which the right one follows."""
FEATURE_BITS = 10
MAX_NODES = 2 ** (32 - FEATURE_BITS)
BLOCK = 1024
FIRST_LOOK, LOOK_EVERY = 6, 2
EXIT_Z = 2.5
"""A row stops early once its leading class is this many standard deviations of the remaining votes ahead."""


@dataclass(frozen=True, eq=False)
class Forest:
    """A forest over named features. A leaf is its own left child, behind a threshold that nothing exceeds."""

    features: tuple[str, ...]
    classes: NDArray
    nodes: NDArray
    roots: NDArray[np.uint32]
    leaf_votes: NDArray[np.uint8]
    """For each node, the index in ``classes`` that it votes for if it is a leaf."""

    @classmethod
    def from_sklearn(cls, fitted: Any, feature_names: Sequence[str]) -> "Forest":
        """Flatten a fitted random forest or extra-trees classifier."""
        trees = [estimator.tree_ for estimator in fitted.estimators_]
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        if starts[-1] > MAX_NODES or len(feature_names) > 2**FEATURE_BITS:
            raise ValueError(f"A forest holds at most {MAX_NODES} nodes and {2**FEATURE_BITS} features.")
        nodes, leaf_votes = np.empty(starts[-1], NODE), np.empty(starts[-1], np.uint8)
        for tree, start in zip(trees, starts, strict=False):
            inner = tree.children_left >= 0
            place = np.full(tree.node_count, start)
            place[tree.children_left[inner]] += 1 + 2 * np.arange(inner.sum())
            place[tree.children_right[inner]] = place[tree.children_left[inner]] + 1
            # scikit-learn compares float32 values with float64 thresholds, so these must round down.
            threshold = tree.threshold.astype(np.float32)
            threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, np.float32(-np.inf)), threshold)
            nodes["threshold"][place] = np.where(inner, threshold, np.finfo(np.float32).max)
            left = np.where(inner, place[tree.children_left], place)
            nodes["link"][place] = (left << FEATURE_BITS) + tree.feature * inner
            leaf_votes[place] = tree.value[:, 0].argmax(1) * ~inner
        return cls(tuple(feature_names), np.asarray(fitted.classes_), nodes, starts[:-1].astype(np.uint32), leaf_votes)

    def to_stage(self, role: str, **settings: Any) -> Stage:
        """The forest as a stage of a model, with any further settings of its role."""
        settings |= {"features": list(self.features), "classes": self.classes.tolist()}
        left = self.nodes["link"] >> FEATURE_BITS
        arrays = {  # children as distances, which compress far better than positions
            "thresholds": self.nodes["threshold"].copy(),
            "features": (self.nodes["link"] - (left << FEATURE_BITS)).astype(np.uint16),
            "children": (left - np.arange(len(left))).astype(np.int32),
            "roots": self.roots,
            "votes": self.leaf_votes,
        }
        return Stage("forest", role, settings, arrays)

    @classmethod
    def from_stage(cls, stage: Stage) -> "Forest":
        """Read a stage, and refuse any that would let the walk leave its arrays or never end."""
        with refusing_damage("The model"):
            names, classes = tuple(map(str, stage.settings["features"])), np.array(stage.settings["classes"])
            thresholds = stage.arrays["thresholds"].astype(np.float32)
            features, children, roots, votes = (
                stage.arrays[name].astype(np.int64, casting="safe")
                for name in ("features", "children", "roots", "votes")
            )
            count = len(thresholds)
            left, leaf = np.arange(count) + children, children == 0
            sound = (
                thresholds.shape == features.shape == children.shape == votes.shape == (count,)
                and roots.ndim == classes.ndim == 1
                and count <= MAX_NODES
                and all(
                    values.min() >= 0 and values.max() < end
                    for values, end in (
                        (features, min(len(names), 2**FEATURE_BITS)),
                        (children, count),
                        (left + ~leaf, count),
                        (roots, count),
                        (votes, min(len(classes), 256)),
                    )
                )
                and np.isfinite(thresholds).all()
                and (thresholds[leaf] == np.finfo(np.float32).max).all()
            )
            if not sound:
                raise ValueError("a forest's trees are broken")
        nodes = np.empty(count, NODE)
        nodes["threshold"], nodes["link"] = thresholds, (left << FEATURE_BITS) + features
        return cls(names, classes, nodes, roots.astype(np.uint32), votes.astype(np.uint8))

    def votes(self, rows: NDArray, *, exact: bool = True) -> NDArray[np.int32]:
        """How many trees vote for each class, shaped (rows, classes). Unless ``exact``, clear rows stop early."""
        rows = np.ascontiguousarray(rows, np.float32)
        if rows.shape[1:] != (len(self.features),) or not np.isfinite(rows).all():
            raise ValueError(f"Expected rows of {len(self.features)} finite features, got the shape {rows.shape}.")
        trees = len(self.roots)
        cast = np.arange(1, trees + 1)
        lead = np.minimum(EXIT_Z * np.sqrt(cast * (trees - cast) / max(trees - 1, 1)), trees - cast + 1)
        looks = (cast >= FIRST_LOOK) & (cast % LOOK_EVERY == 0) & (not exact)
        enough = np.where(looks, np.ceil(lead), 0).astype(np.int64)
        votes = np.zeros((len(rows), len(self.classes)), np.int32)
        _vote(rows, self.nodes, self.roots, self.leaf_votes, enough, votes)
        return votes

    def predict(self, rows: NDArray, *, exact: bool = True) -> NDArray:
        """The class with most votes; the first of them in a tie."""
        return self.classes[self.votes(rows, exact=exact).argmax(1)]


@compiled
def _vote(rows: NDArray, nodes: NDArray, roots: NDArray, leaf_votes: NDArray, enough: NDArray, votes: NDArray) -> None:
    """Walk a block of rows down one tree together, a level at a time and with no branches, so that loads overlap.

    After tree ``t``, rows whose lead is at least ``enough[t]`` stop, unless that is 0.
    """
    values, width = rows.ravel(), np.uint64(rows.shape[1])
    undecided, walking, at = np.empty(BLOCK, np.uint64), np.empty(BLOCK, np.uint64), np.empty(BLOCK, np.uint64)
    bits, mask = np.uint64(FEATURE_BITS), np.uint64(2**FEATURE_BITS - 1)
    reached = np.empty(BLOCK, np.uint64)
    for first in range(0, len(rows), BLOCK):
        left = min(BLOCK, len(rows) - first)
        for i in range(left):
            undecided[i] = first + i
        for tree in range(len(roots)):
            for i in range(left):
                walking[i], at[i] = i, roots[tree]
            moving = np.uint64(left)
            while moving:
                kept = np.uint64(0)
                for i in range(moving):
                    slot, node = walking[i], at[i]
                    start, before = undecided[slot] * width, node
                    for _ in range(3):
                        before, link = node, np.uint64(nodes[node].link)
                        node = (link >> bits) + np.uint64(values[start + (link & mask)] > nodes[node].threshold)
                    reached[slot], walking[kept], at[kept] = node, slot, node
                    kept += np.uint64(node != before)
                moving = kept
            for i in range(left):
                votes[undecided[i], leaf_votes[reached[i]]] += 1
            if enough[tree]:
                still = 0
                for i in range(left):
                    row, best, second = undecided[i], 0, 0
                    for label in range(votes.shape[1]):
                        second = max(second, min(best, votes[row, label]))
                        best = max(best, votes[row, label])
                    undecided[still] = row
                    still += best - second < enough[tree]
                left = still

"""Fitting the correction stage to all that a model has been taught."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cttissue.learning.corrector import KEEP, OUTSIDE, Corrector, Examples
from cttissue.learning.forest import Forest
from cttissue.learning.lessons import BESIDE, EDIT, ELSEWHERE, PATCH, Lessons
from cttissue.learning.sampling import balanced_sample
from cttissue.learning.segmenter import Segmenter
from cttissue.threads import thread_count

APPEARANCE = {
    "hu/1": 200,
    "gaussian(0.7mm)/1": 150,
    "gaussian(1.5mm)/1": 60,
    "gaussian(4mm)/1": 60,
    "gaussian(8mm)/1": 100,
    "gradient(2mm)/1": 30,
    "hessian.largest(2mm)/1": 15,
    "hessian.smallest(2mm)/1": 15,
    "minimum(2mm)/1": 200,
    "maximum(2mm)/1": 200,
    "position.depth/1": 30,
}
SURROUNDINGS = {
    "place.back/1": 0.5,
    "place.left/1": 0.4,
    "share.gas(16mm)/1": 0.15,
    "share.fat(16mm)/1": 0.25,
    "share.dense(16mm)/1": 0.15,
}
"""Each feature, and the difference in it that counts as one unit when two voxels are compared."""
NETWORK_UNIT = 80
"""The same for the network's probabilities, which run to 255."""

PAINTED_MM2, PAINTED_REACH = (250, 1000, 3000), (1.0, 3.0, 7.0)
"""How many units from its examples a change applies. One stroke may be a slip; much paint is a convention."""
COMMON = 0.2
"""Paint counts for less where it changes under this share of what the user has checked of the same label."""
DOUBTED_REACH, ADDED_REACH = 2.5, 6.0
"""The least reach where the network was unsure, and for an added class or outside the body mask."""
UNSURE = (38, 218)
SAME = 0.45
"""An anchor within this share of an example's reach is taken for the same mistake, not yet corrected."""
EXAMPLES_A_CHANGE = 400

WEIGHTS = np.array([0.06, 1.0, 2.0, 3.0, 2.0])
"""How much a square millimetre of each kind of row counts."""
TREES = 24
LEAF_MM2 = 25.0
LEAF_ROWS = 6
"""A leaf holds at least this weight, and that of this many light rows that need no change. Those are sampled far more
thinly than edits, so a smaller leaf would often miss them, and change voxels that were right."""


def feature_units(base: Segmenter) -> dict[str, float]:
    """The features of the correction stage. With no base, places would only tie each class to its strokes."""
    network = {feature.name: NETWORK_UNIT for feature in base.network.features()} if base.network else {}
    return {**APPEARANCE, **(SURROUNDINGS if base.forest else {}), **network}


def fit_corrector(taught: Lessons, base: Segmenter, current: int | None) -> Corrector:
    """Learn where the base's label changes, from the edits and the anchors that do not contradict them.

    ``current`` is the checksum of the scan that the user is working on, which the earlier ones must not drown out.
    """
    from sklearn.ensemble import ExtraTreesClassifier

    rng = np.random.default_rng(0)
    examples = _examples(taught, base, rng)
    if examples.changes:
        taught = taught[np.isin(taught.was, examples.was)]
    taught = taught[~_uncorrected(taught, replace(examples, reach=examples.reach * np.float32(SAME)), base)]
    weights = taught.area_mm2 * WEIGHTS[taught.kind]
    kept = weights[taught.now == KEEP]
    leaf_mm2 = max(LEAF_MM2, LEAF_ROWS * np.percentile(kept, 25)) if base.forest and kept.size else LEAF_MM2
    weights[taught.scan == current] *= max(1, len(np.unique(taught.scan)) / 2)
    leaf = min(leaf_mm2 / weights.sum(), 0.01)
    fitted = ExtraTreesClassifier(
        TREES, min_weight_fraction_leaf=leaf, max_features=0.4, n_jobs=thread_count(), random_state=0
    )
    fitted.fit(np.column_stack([taught.rows, taught.was]), taught.now, weights)
    return Corrector(Forest.from_sklearn(fitted, [*feature_units(base), "base label"]), examples)


def _examples(taught: Lessons, base: Segmenter, rng: np.random.Generator) -> Examples:
    changed = taught[taught.now != KEEP]
    units, change = feature_units(base), changed.was.astype(np.intp) * 256 + changed.now
    painted_mm2 = np.bincount(change, changed.area_mm2 * (changed.kind == PATCH))[change]
    checked_mm2 = np.bincount(taught.was, taught.area_mm2 * np.isin(taught.kind, (EDIT, PATCH)))[changed.was]
    painted_mm2 = painted_mm2 * np.minimum(painted_mm2 / np.maximum(checked_mm2, 1) / COMMON, 1)
    reach = np.interp(painted_mm2, PAINTED_MM2, PAINTED_REACH).astype(np.float32)
    network = changed.rows[:, [name.startswith("network.") for name in units]]
    reach[((network > UNSURE[0]) & (network < UNSURE[1])).any(1) & (reach < DOUBTED_REACH)] = DOUBTED_REACH
    added = ~np.isin(changed.now, base.values)
    reach[(added | (changed.was == OUTSIDE)) & (reach < ADDED_REACH)] = ADDED_REACH
    if not base.forest:  # There is no other answer to fall back on.
        reach[changed.was != OUTSIDE] = 1e9
    some, _ = balanced_sample(change, EXAMPLES_A_CHANGE, rng)
    rows, scale = changed.rows[some].astype(np.float32), np.array(list(units.values()), np.float32)
    return Examples(rows, changed.was[some], changed.now[some], reach[some], scale)


def _uncorrected(taught: Lessons, same: Examples, base: Segmenter) -> NDArray[np.bool_]:
    """The anchors that show a corrected mistake again. Those beside the very same correction were left on purpose.

    Not so beside an added class: its strokes cover a part of a structure, and the rest must not count against them.
    """
    found = np.zeros(len(taught.was), bool)
    for before, after in same.changes:
        added = bool(base.forest) and after not in base.values
        scans = [] if added else taught.scan[(taught.was == before) & (taught.now == after)]
        unseen = (taught.kind == ELSEWHERE) | ((taught.kind == BESIDE) & ~np.isin(taught.scan, scans))
        asked = np.flatnonzero(unseen & (taught.was == before) & ~found)
        found[asked] = same.vouch(taught.rows[asked], taught.was[asked], after)
    return found

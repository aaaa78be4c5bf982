"""The forest that draws the edges at full resolution: its features, and the voxels that it learns from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import UNLABELLED
from cttissue.features import pockets
from cttissue.features.bank import Sampler, features_named
from cttissue.features.feature import Feature
from cttissue.features.kernels import Image
from cttissue.features.network import Network
from cttissue.features.scan import Scan
from cttissue.learning.cases import Kind
from cttissue.learning.forest import Forest
from cttissue.learning.networks.segmentation import BLOOD, ORGAN
from cttissue.learning.segmenter import near_body
from cttissue.learning.training import labelled_slices
from cttissue.threads import thread_count

_EDGES = (
    "hu/1",
    "gaussian(0.7mm)/1",
    "gaussian(1.5mm)/1",
    "difference(0.7mm,1.5mm)/1",
    "gaussian(4mm)/1",
    "position.depth/1",
)
FILTERS = {"tissues": _EDGES, "composition": (*_EDGES, "distance.gas/1", "pocket(4mm)/1", "pocket.wall(4mm)/1")}
"""The filters that join the network's probabilities. More of the bank made it slower and no better."""
HEAD = {"tissues": "network.tissues.", "composition": "network.compartments."}
"""At L3 the forest sees the compartments alone. By the tissues, it would count the muscle and fat of an arm."""
ROWS = 900_000
"""About how many voxels a forest learns from."""
SURE, SURE_WEIGHT = 240, 0.1
"""A voxel with a probability above this, of 255, is drawn this much less often."""
BEYOND_MENDING = 0.25

Rows = tuple[Image, NDArray[np.uint8]]
"""Features and labels."""


def default_features(network: Network, kind: Kind) -> list[Feature]:
    """The probabilities of one head, then the filters."""
    head = [feature for feature in network.features() if feature.name.startswith(HEAD[kind])]
    return [*head, *features_named(FILTERS[kind], pockets.features(head))]


def sample_scan(scan: Scan, labels: NDArray[np.uint8], network: Network, kind: Kind, count: int) -> Rows:
    """About ``count`` voxels, most of them where the network is in doubt.

    Doubt is a feature, not a label, so drawing by it biases no class and the rows need no weights.
    """
    sampler, slices, drawn = Sampler(scan, default_features(network, kind)), labelled_slices(labels), []
    for k in slices:
        pixels = np.flatnonzero((labels[k] != UNLABELLED) & near_body(scan, k))
        rows, values = sampler.rows(k, pixels), labels[k].take(pixels)
        shares = rows[:, : -len(FILTERS[kind])]
        chance = np.where(shares.max(1) > SURE, SURE_WEIGHT, 1.0)
        if kind == "tissues":
            chance[_beyond_mending(shares, values)] = 0
        chosen = np.random.default_rng(k).random(len(values)) * chance.sum() < chance * count / len(slices)
        drawn.append((rows[chosen], values[chosen]))
    return join(drawn)


def _beyond_mending(shares: Image, values: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Where the network firmly takes blood for organ, or organ for blood.

    A forest could tell these only by the enhancement of the few patients that have them, which misleads it on others.
    """
    either = shares[:, ORGAN] + shares[:, BLOOD]
    true = shares[np.arange(len(values)), values]
    return np.isin(values, (ORGAN, BLOOD)) & (either > 128) & (true < BEYOND_MENDING * either)


def join(parts: Sequence[Rows]) -> Rows:
    """All the rows as one table."""
    rows, labels = zip(*parts, strict=True)
    return np.concatenate(rows), np.concatenate(labels)


def fit_forest(rows: Rows, features: Sequence[Feature]) -> Forest:
    """The default forest."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        32, min_samples_leaf=20, max_features=0.5, max_samples=0.3, n_jobs=thread_count(), random_state=0
    )
    return Forest.from_sklearn(forest.fit(*rows), [feature.name for feature in features])

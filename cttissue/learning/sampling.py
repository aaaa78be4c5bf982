"""Choosing the voxels that a forest learns from."""

import numpy as np
from numpy.typing import NDArray


def balanced_sample(labels: NDArray, per_class: int, rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray]:
    """Draw ``per_class`` of each label without replacement, or all of a rarer one.

    Returns the sorted indices, and for each the number of voxels that it stands for.
    """
    weights = np.zeros(len(labels))
    for value in np.unique(labels):
        members = np.flatnonzero(labels == value)
        count = min(per_class, len(members))
        weights[rng.choice(members, count, replace=False)] = len(members) / count
    chosen = np.flatnonzero(weights)
    return chosen, weights[chosen]

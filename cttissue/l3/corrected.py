"""Checks on labels that a user has corrected or drawn."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.classes import COMPOSITION, UNLABELLED
from cttissue.errors import InputError
from cttissue.imaging.body import depth_under_skin
from cttissue.learning.compartments import within

LEAST_FIT = 0.3
"""Generous strokes leave far more of a class within its HU range than this, and a wrong number far less."""
LEAST_PIXELS = 20
REMEDY = (
    "Number the classes "
    + ", ".join(f"{label.value} {label.name}" for label in COMPOSITION)
    + ", or save a .seg.nrrd, which keeps their names."
)


def painted_slices(labels: NDArray[np.uint8]) -> tuple[list[int], bool]:
    """The slices that are labelled in earnest, and whether any other is touched, as by a spherical brush."""
    counts = np.array([np.count_nonzero((image != 0) & (image != UNLABELLED)) for image in labels])
    if not counts.any():
        raise InputError("The labels are empty. Label one slice, or leave the labels out to have the model do it.")
    return np.flatnonzero(counts > counts.max() / 2).tolist(), int(np.count_nonzero(counts)) > 1


def check_labels(labels: NDArray[np.uint8], hu: NDArray[np.int16], body: NDArray[np.bool_]) -> None:
    """Refuse one slice's labels if their classes have been renumbered, as Slicer does on export."""
    values = set(np.unique(labels).tolist()) - {0, UNLABELLED}
    if not values:
        raise InputError("The labels are empty on the chosen slice. Choose the slice that is labelled.")
    if unknown := sorted(values - {label.value for label in COMPOSITION}):
        raise InputError(f"The labels hold the values {unknown}, which are no class measured here. {REMEDY}")
    masks = {label.name: labels == label.value for label in COMPOSITION}
    masks = {name: mask for name, mask in masks.items() if np.count_nonzero(mask) >= LEAST_PIXELS}
    for label in COMPOSITION:
        if label.name in masks and (fit := within(hu[masks[label.name]], label).mean()) < LEAST_FIT:
            raise InputError(
                f"The labels do not fit their class's HU: only {fit:.0%} of value {label.value} ({label.title}) lies "
                f"within {label.hu_range} HU. They are numbered otherwise, or belong to another scan. {REMEDY}"
            )
    if "muscle" in masks and (swap := _swapped_fat(masks, body)):
        raise InputError(f"The labels have their fats swapped: {swap}. {REMEDY}")


def _swapped_fat(masks: dict[str, NDArray[np.bool_]], body: NDArray[np.bool_]) -> str | None:
    """The three fats have the same HU, so only their places show a swap."""
    under_skin = depth_under_skin(body)
    from_muscle = ndimage.distance_transform_edt(~masks["muscle"])
    depth = {name: np.median(under_skin[mask]) for name, mask in masks.items()}
    distance = {name: from_muscle[mask].mean() for name, mask in masks.items()}
    for inner in masks.keys() & {"vat", "imat"}:
        if depth[inner] < depth["muscle"] < depth.get("sat", 0):
            return f"{inner} lies outside the muscle, and sat deeper"
    nearest = {name: np.percentile(under_skin[mask], 5) for name, mask in masks.items()}
    if depth.get("sat", 0) > depth["muscle"] and nearest["sat"] > nearest["muscle"]:
        return "sat lies deeper than the muscle"
    for other in masks.keys() & {"sat", "vat"}:
        if distance.get("imat", 0) > 2 * distance[other]:
            return f"{other} lies within the muscle, and imat away from it"
    return None

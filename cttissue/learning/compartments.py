"""The body's compartments, which Hounsfield ranges cut into the classes measured at L3."""

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import COMPOSITION, TISSUES, UNLABELLED, LabelClass

OTHER, WALL, SUBCUTANEOUS, CAVITY = range(4)
"""Other is air, skin, bone, the spinal canal, bowel content and arms."""
COMPARTMENT_OF = {"muscle": WALL, "sat": SUBCUTANEOUS, "vat": CAVITY, "imat": WALL}
STOOL_HU = (-500, -30)


def within(hu: NDArray, label: LabelClass) -> NDArray[np.bool_]:
    """Where the Hounsfield units allow the class."""
    low, high = label.hu_range or (-np.inf, np.inf)
    return (hu >= low) & (hu <= high)


def cut(compartments: NDArray | int, hu: NDArray) -> NDArray[np.uint8]:
    """The composition labels that compartments give."""
    labels = np.zeros(hu.shape, np.uint8)
    for label in COMPOSITION:
        labels[(compartments == COMPARTMENT_OF[label.name]) & within(hu, label)] = label.value
    return labels


class NetworkCut:
    """Answers as a forest does, from the likeliest of a network's compartments alone, as in the L3 paper."""

    features = ("hu/1", *(f"network.compartments.{index}/1" for index in (OTHER, WALL, SUBCUTANEOUS, CAVITY)))
    classes = np.array([0, *(label.value for label in COMPOSITION)])

    def votes(self, rows: NDArray, *, exact: bool = True) -> NDArray:
        """For each class, the probabilities of the compartments that would give it."""
        given = np.column_stack([cut(index, rows[:, 0]) for index in (OTHER, WALL, SUBCUTANEOUS, CAVITY)])
        return np.column_stack([(rows[:, 1:] * (given == value)).sum(1) for value in self.classes])

    def predict(self, rows: NDArray, *, exact: bool = True) -> NDArray[np.uint8]:
        """Each row's label."""
        return cut(rows[:, 1:].argmax(1), rows[:, 0])


def possible_compartments(hu: NDArray, tissues: NDArray, composition: NDArray) -> NDArray[np.uint8]:
    """For each pixel, a bit for each compartment that agrees with its labels.

    Composition labels alone leave it open for most pixels that they do not count: soft tissue may be an organ or
    skin. Tissue labels narrow it down, and say something of slices that have no composition labels.
    """
    anywhere = np.uint8(0b1111)
    by_composition = np.zeros(hu.shape, np.uint8)
    for compartment in (OTHER, WALL, SUBCUTANEOUS, CAVITY):
        by_composition[cut(compartment, hu) == composition] |= 1 << compartment
    by_composition[by_composition == 0] = anywhere
    by_tissue = np.full(UNLABELLED + 1, anywhere)
    value = {label.name: label.value for label in TISSUES}
    by_tissue[[0, value["bone"]]] = 1 << OTHER
    by_tissue[[value["lung"], value["organ"]]] = 1 << CAVITY
    by_tissue[value["muscle"]] = anywhere & ~np.uint8(1 << CAVITY)
    # Stool is labelled as organ or gas, and what of it is as light as fat must not count as VAT.
    stool = np.isin(tissues, (value["lung"], value["organ"])) & (hu > STOOL_HU[0]) & (hu < STOOL_HU[1])
    both = by_composition & (by_tissue[tissues] | stool * np.uint8(1 << OTHER))
    return np.where(both > 0, both, by_composition)

"""Muscle and fat on one slice: areas, attenuation, and what is derived from them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import COMPOSITION, LabelClass
from cttissue.learning.compartments import within

NORMAL_MUSCLE_HU = 30
"""Muscle at or above this is of normal attenuation (NAMA), and below it of low attenuation (LAMA)."""
MAIN_MEASURES = {
    "muscle_area_cm2": "Muscle area, cm²",
    "sat_area_cm2": "SAT area, cm²",
    "vat_area_cm2": "VAT area, cm²",
    "imat_area_cm2": "IMAT area, cm²",
    "muscle_mean_hu": "Muscle attenuation, HU",
}


@dataclass(frozen=True)
class Measures:
    """The numbers of one slice, rounded as they are reported. What cannot be known is None."""

    muscle_area_cm2: float | None = None
    sat_area_cm2: float | None = None
    vat_area_cm2: float | None = None
    imat_area_cm2: float | None = None
    muscle_mean_hu: float | None = None
    sat_mean_hu: float | None = None
    vat_mean_hu: float | None = None
    imat_mean_hu: float | None = None
    smi_cm2_m2: float | None = None
    sat_index_cm2_m2: float | None = None
    vat_index_cm2_m2: float | None = None
    imat_index_cm2_m2: float | None = None
    smg_hu_cm2_m2: float | None = None
    nama_area_cm2: float | None = None
    lama_area_cm2: float | None = None
    tama_area_cm2: float | None = None
    vat_sat_ratio: float | None = None
    fat_free_mass_kg: float | None = None
    fat_mass_kg: float | None = None


def within_ranges(labels: NDArray[np.uint8], hu: NDArray[np.int16]) -> NDArray[np.uint8]:
    """The labels without the pixels that lie outside their class's HU range, and without any other value."""
    kept = np.zeros_like(labels)
    for label in COMPOSITION:
        kept[(labels == label.value) & within(hu, label)] = label.value
    return kept


def added_areas_cm2(labels: NDArray[np.uint8], added: Iterable[LabelClass], pixel_cm2: float) -> dict[str, float]:
    """The area of each class that a user has added. These have no HU range."""
    return {label.name: round(int(np.count_nonzero(labels == label.value)) * pixel_cm2, 3) for label in added}


def measure_slice(
    hu: NDArray[np.int16],
    labels: NDArray[np.uint8],
    pixel_cm2: float,
    *,
    height_cm: float | None = None,
    adult_l3: bool = True,
    sat_whole: bool = True,
) -> Measures:
    """Measure the labelled pixels of one slice that lie within their class's HU range.

    The body masses (Mourtzakis 2008) hold only at an adult's L3. What needs all the SAT is left out if some is cut.
    Nothing is derived from a class with no pixels, since many labs trace the muscle alone.
    """
    labels = within_ranges(labels, hu)
    pixels = {label.name: hu[labels == label.value] for label in COMPOSITION}
    muscle, sat, vat, imat = (len(values) * pixel_cm2 for values in pixels.values())
    found: dict[str, float] = {}
    for name, values in pixels.items():
        found[f"{name}_area_cm2"] = area = len(values) * pixel_cm2
        if len(values):
            found[f"{name}_mean_hu"] = values.mean()
        if height_cm:
            found["smi_cm2_m2" if name == "muscle" else f"{name}_index_cm2_m2"] = area / (height_cm / 100) ** 2
    found["nama_area_cm2"] = np.count_nonzero(pixels["muscle"] >= NORMAL_MUSCLE_HU) * pixel_cm2
    found["lama_area_cm2"] = np.count_nonzero(pixels["muscle"] < NORMAL_MUSCLE_HU) * pixel_cm2
    found["tama_area_cm2"] = muscle + imat
    if height_cm and muscle:
        found["smg_hu_cm2_m2"] = found["smi_cm2_m2"] * found["muscle_mean_hu"]
    fat_known = sat and vat and sat_whole
    if fat_known:
        found["vat_sat_ratio"] = vat / sat
    if adult_l3 and muscle:
        found["fat_free_mass_kg"] = 0.30 * muscle + 6.06
    if adult_l3 and fat_known:
        found["fat_mass_kg"] = 0.042 * (sat + vat + imat) + 11.2
    return Measures(**{name: round(float(value), 3) for name, value in found.items()})

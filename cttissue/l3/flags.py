"""What makes a number doubtful, and how it is seen on the measured slice."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.classes import COMPOSITION
from cttissue.features.scan import Scan
from cttissue.imaging.body import SOLID_HU, grow
from cttissue.imaging.truncation import cut_pixels
from cttissue.imaging.volume import SCAN_FLAGS

FLAGS = {
    "low_confidence": "The level is uncertain: check it",
    "counts_disagree": "Counts from the last rib and the sacrum disagree",
    "level_not_verified": "The level was not verified",
    "level_at_edge": "The level lies at the edge of the scan",
    "level_in_gap": "Slices are missing at or near the level",
    "body_cut_off": "The field of view cuts the body: SAT is too small",
    "muscle_cut_off": "The field of view cuts the muscle",
    "little_muscle": "Hardly any muscle was found",
    "fat_not_labelled": "SAT or VAT has no labels: its area of 0 is no measurement",
    "metal": "Metal: its streaks change HU",
    "noise": "Noise moves pixels out of their HU ranges: VAT is too small",
    "arms_in_field": "Arms in the field: check that they are left out",
    "ascites_or_oedema": "Ascites or oedema: fluid may count as muscle",
    "labels_on_other_slices": "Labels on other slices were not measured",
    "child": "A child: the model saw none, and cut-offs are withheld",
    "implausible_patient_data": "An implausible sex, age, height or weight was set aside",
    **SCAN_FLAGS,
    "contrast": "Contrast raises muscle HU",
}
"""Each flag in words, the gravest first."""
ROUTINE = frozenset({"contrast"})
"""Flags that qualify a number but give no reason to review the case."""

SHORTEST_MUSCLE_CUT_MM = 10
METAL_HU, METAL_MM2, METAL_REACH_MM = 2500, 8, 5
FLUID_HU, FLUID_MM2 = (-8, 22), 4000
WET_FAT_HU = -70
LEAST_MUSCLE_MM2 = 3000
NOISE_HU, NOISE_SHARE = -150, 0.03
"""Only noise takes SAT below VAT's range. Past this share of SAT, about a tenth of the visceral fat goes uncounted."""

MUSCLE, SAT, VAT, _ = (label.value for label in COMPOSITION)


def slice_flags(scan: Scan, k: int, labels: NDArray[np.uint8]) -> set[str]:
    """The flags that slice ``k`` and its labels give. Areas are scaled for a small body."""
    volume = scan.volume
    slice_mm, row_mm, column_mm = volume.spacing_mm
    hu, body, pixel_mm2 = volume.hu[k], scan.body_mask(k), row_mm * column_mm
    reach = round(METAL_REACH_MM / slice_mm)
    metal = (volume.hu[max(k - reach, 0) : k + reach + 1] >= METAL_HU).any(axis=0) & body

    coarse_k = k // scan.steps[0]
    coarse, coarse_body, coarse_mm = scan.coarse.hu[coarse_k], scan.coarse_body(coarse_k), scan.coarse.spacing_mm[1]
    arms = scan.coarse_arms(coarse_k)
    trunk = scan.enlarge(grow(coarse_body, 2) & ~grow(arms, 3)) & (hu > SOLID_HU)
    fluid = scan.enlarge(_fluid(coarse, coarse_body, coarse_mm)) & (labels == 0)
    sat = hu[labels == SAT]
    adult_mm2 = pixel_mm2 / scan.size**2
    cut = cut_pixels(trunk, (row_mm, column_mm), scan.size)
    seen = {
        "body_cut_off": cut.size,
        "muscle_cut_off": np.count_nonzero(grow(labels == MUSCLE, 2)[*cut]) * row_mm > SHORTEST_MUSCLE_CUT_MM,
        "little_muscle": np.count_nonzero(labels == MUSCLE) * adult_mm2 < LEAST_MUSCLE_MM2,
        "fat_not_labelled": not (sat.size and (labels == VAT).any()),
        "metal": np.count_nonzero(metal) * pixel_mm2 >= METAL_MM2,
        "noise": np.count_nonzero(sat < NOISE_HU) > NOISE_SHARE * sat.size,
        "arms_in_field": arms.any(),
        "ascites_or_oedema": np.count_nonzero(fluid) * adult_mm2 > FLUID_MM2 or (sat.size and sat.mean() > WET_FAT_HU),
    }
    return {name for name, found in seen.items() if found}


def in_order(flags: set[str]) -> tuple[str, ...]:
    """The gravest first."""
    return tuple(sorted(flags, key=list(FLAGS).index))


def _fluid(hu: NDArray, body: NDArray[np.bool_], pixel_mm: float) -> NDArray[np.bool_]:
    """Pools of water density, at least a centimetre across."""
    smooth = ndimage.uniform_filter(hu.astype(np.float32), 3)
    steps = round(4 / pixel_mm)
    return grow(~grow(~body | (smooth < FLUID_HU[0]) | (smooth > FLUID_HU[1]), steps), steps)

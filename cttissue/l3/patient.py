"""Sex, age, height and weight: as the user gave them, else from DICOM, and only where they are believable."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cttissue.features.scan import Scan
from cttissue.imaging.truncation import cut_pixels
from cttissue.imaging.volume import ScanInfo
from cttissue.l3.level import Spine

ADULT_YEARS = 18
CHILD_SIZE = 0.85
"""A body smaller than this share of a small adult's is taken for a child's where the age is unknown."""
SMALL_TRUNK_MM, SMALL_VERTEBRA_MM = 240, 32
"""A small adult's trunk, as the diameter of a disc of its area, and the distance between lumbar vertebrae."""

ADULT_LIMITS = {"height_cm": (120, 230), "weight_kg": (25, 350)}
CHILD_LIMITS = {"height_cm": (30, 210), "weight_kg": (0.5, 200)}
BMI_LIMITS = (9, 100)
SEXES = {"f": "F", "female": "F", "m": "M", "male": "M"}


@dataclass(frozen=True)
class Patient:
    """Unknown is None."""

    sex: str | None = None
    age_years: float | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    child: bool = False
    sources: dict[str, str | None] = field(default_factory=dict)
    """For each of the four values: ``option``, ``dicom``, or ``implausible`` where it was set aside."""

    @property
    def bmi_kg_m2(self) -> float | None:
        """Rounded as it is reported, so that a BMI of exactly 25 stays on its side of a cut-off."""
        if self.height_cm is None or self.weight_kg is None:
            return None
        return round(self.weight_kg / (self.height_cm / 100) ** 2, 3)


def relative_size(scan: Scan, spine: Spine | None, k: int | None) -> float:
    """The trunk on slice ``k``, or the lumbar spine if that is smaller, against a small adult's. At most 1."""
    slice_mm, row_mm, column_mm = scan.volume.spacing_mm
    sizes, middles = [1.0], sorted(spine.slices.values()) if spine else []
    if len(middles) > 2:
        sizes.append(np.diff(middles).mean() * slice_mm / SMALL_VERTEBRA_MM)
    if k is not None and (body := scan.body_mask(k)).any() and not cut_pixels(body, (row_mm, column_mm)).size:
        sizes.append(2 * np.sqrt(body.sum() * row_mm * column_mm / np.pi) / SMALL_TRUNK_MM)
    return float(min(sizes))


def describe_patient(given: ScanInfo, recorded: ScanInfo, size: float = 1.0) -> Patient:
    """Prefer what the user has ``given`` to what is ``recorded`` in the files. ``size`` is ``relative_size``."""
    values, sources = dict[str, Any](), dict[str, str | None]()
    for name in "sex", "age_years", "height_cm", "weight_kg":
        option, header = getattr(given, name), getattr(recorded, name)
        # A data frame's numbers are numpy's, which JSON does not take.
        values[name] = header if option is None else option if name == "sex" else float(option)
        sources[name] = "option" if option is not None else "dicom" if header is not None else None

    def set_aside(name: str) -> None:
        values[name], sources[name] = None, "implausible"

    if values["sex"] is not None:
        values["sex"] = SEXES.get(str(values["sex"]).strip().lower())
        if values["sex"] is None:
            set_aside("sex")
    # Anonymisers write an age of 0, which a body of adult size belies.
    youngest = 1 if sources["age_years"] == "dicom" and size >= CHILD_SIZE else 0
    if values["age_years"] is not None and not youngest <= values["age_years"] <= 120:
        set_aside("age_years")
    child = size < CHILD_SIZE if values["age_years"] is None else values["age_years"] < ADULT_YEARS
    for name, (low, high) in (CHILD_LIMITS if child else ADULT_LIMITS).items():
        if values[name] is not None and not low <= values[name] <= high:
            set_aside(name)
    bmi = Patient(**values).bmi_kg_m2
    if bmi is not None and not BMI_LIMITS[0] <= bmi <= BMI_LIMITS[1]:
        set_aside("height_cm")  # Either may be the wrong one.
        set_aside("weight_kg")
    return Patient(**values, child=bool(child), sources=sources)

"""Published cut-offs for adults at L3."""

from dataclasses import dataclass

from cttissue.l3.measures import Measures
from cttissue.l3.patient import Patient

OVERWEIGHT_BMI = 25

PRADO = "Prado et al. 2008, Lancet Oncol 9:629"
MARTIN = "Martin et al. 2013, J Clin Oncol 31:1539"
DERSTINE = "Derstine et al. 2018, Sci Rep 8:11369 (unenhanced scans, age 18 to 40)"
WERF = "van der Werf et al. 2018, Eur J Clin Nutr 72:288"
DOYLE = "Doyle et al. 2013, Nutr Res (derived at the L3-L4 disc)"


@dataclass(frozen=True)
class Cutoff:
    """A value that a measure must pass, not merely reach, to be called low or high."""

    key: str
    title: str
    measure: str
    men: tuple[float, float]
    """At a BMI under 25, and from 25."""
    women: tuple[float, float]
    citation: str
    above: bool = False

    def threshold(self, patient: Patient) -> float | None:
        """The value for this patient, or None where it depends on a sex or BMI that is unknown."""
        rows = {"M": [self.men], "F": [self.women], None: [self.men, self.women]}[patient.sex]
        columns = [0, 1] if patient.bmi_kg_m2 is None else [int(patient.bmi_kg_m2 >= OVERWEIGHT_BMI)]
        possible = {row[column] for row in rows for column in columns}
        return possible.pop() if len(possible) == 1 else None


SMA, SMI, SMD = "muscle_area_cm2", "smi_cm2_m2", "muscle_mean_hu"
CUTOFFS = (
    Cutoff("low_smi_prado", "Low SMI (Prado)", SMI, (52.4, 52.4), (38.5, 38.5), PRADO),
    Cutoff("low_smi_martin", "Low SMI (Martin)", SMI, (43, 53), (41, 41), MARTIN),
    Cutoff("low_smd_martin", "Low SMD (Martin)", SMD, (41, 33), (41, 33), MARTIN),
    Cutoff("low_sma_derstine", "Low SMA (Derstine)", SMA, (144.3, 144.3), (92.2, 92.2), DERSTINE),
    Cutoff("low_smi_derstine", "Low SMI (Derstine)", SMI, (45.4, 45.4), (34.4, 34.4), DERSTINE),
    Cutoff("low_smd_derstine", "Low SMD (Derstine)", SMD, (38.5, 38.5), (34.3, 34.3), DERSTINE),
    Cutoff("low_sma_van_der_werf", "Low SMA (van der Werf)", SMA, (134.0, 134.0), (89.2, 89.2), WERF),
    Cutoff("low_smi_van_der_werf", "Low SMI (van der Werf)", SMI, (41.6, 41.6), (32.0, 32.0), WERF),
    Cutoff("low_smd_van_der_werf", "Low SMD (van der Werf)", SMD, (29.3, 29.3), (22.0, 22.0), WERF),
    Cutoff("high_vat_doyle", "High VAT (Doyle)", "vat_area_cm2", (163.8, 163.8), (80.1, 80.1), DOYLE, above=True),
)


@dataclass(frozen=True)
class Verdict:
    """How one patient stands to one cut-off."""

    cutoff: Cutoff
    answer: str
    """``yes``, ``no``, ``unknown`` where an input is missing, or ``withheld`` for a child and off L3."""
    threshold: float | None = None


def apply_cutoffs(measures: Measures, patient: Patient, at_l3: bool = True) -> tuple[Verdict, ...]:
    """A verdict for each of ``CUTOFFS``."""
    if patient.child or not at_l3:
        return tuple(Verdict(cutoff, "withheld") for cutoff in CUTOFFS)
    verdicts = []
    for cutoff in CUTOFFS:
        value, threshold = getattr(measures, cutoff.measure), cutoff.threshold(patient)
        not_labelled = value == 0 and cutoff.measure != SMD
        if value is None or threshold is None or not_labelled:
            answer = "unknown"
        else:
            answer = "yes" if (value > threshold if cutoff.above else value < threshold) else "no"
        verdicts.append(Verdict(cutoff, answer, threshold))
    return tuple(verdicts)

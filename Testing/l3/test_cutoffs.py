from dataclasses import replace

import pytest

from cttissue.l3.cutoffs import CUTOFFS, apply_cutoffs
from cttissue.l3.measures import Measures
from cttissue.l3.patient import Patient

JUST_UNDER_25, EXACTLY_25 = 72.24, 72.25  # kg at 170 cm
# Key: measure, and the published values for men under and from a BMI of 25, then women.
PUBLISHED = {
    "low_smi_prado": ("smi_cm2_m2", 52.4, 52.4, 38.5, 38.5),
    "low_smi_martin": ("smi_cm2_m2", 43, 53, 41, 41),
    "low_smd_martin": ("muscle_mean_hu", 41, 33, 41, 33),
    "low_sma_derstine": ("muscle_area_cm2", 144.3, 144.3, 92.2, 92.2),
    "low_smi_derstine": ("smi_cm2_m2", 45.4, 45.4, 34.4, 34.4),
    "low_smd_derstine": ("muscle_mean_hu", 38.5, 38.5, 34.3, 34.3),
    "low_sma_van_der_werf": ("muscle_area_cm2", 134.0, 134.0, 89.2, 89.2),
    "low_smi_van_der_werf": ("smi_cm2_m2", 41.6, 41.6, 32.0, 32.0),
    "low_smd_van_der_werf": ("muscle_mean_hu", 29.3, 29.3, 22.0, 22.0),
    "high_vat_doyle": ("vat_area_cm2", 163.8, 163.8, 80.1, 80.1),
}
HEALTHY = Measures(muscle_area_cm2=200, smi_cm2_m2=70, muscle_mean_hu=55, vat_area_cm2=10)


def answers(measures, patient, at_l3=True):
    return {verdict.cutoff.key: verdict.answer for verdict in apply_cutoffs(measures, patient, at_l3)}


@pytest.mark.parametrize("key", [cutoff.key for cutoff in CUTOFFS])
def test_every_sex_and_bmi_boundary(key):
    measure, *values = PUBLISHED[key]
    patients = [Patient(sex, 60, 170, weight) for sex in "MF" for weight in (JUST_UNDER_25, EXACTLY_25)]
    for patient, value in zip(patients, values, strict=True):
        found = [answers(Measures(**{measure: value + step}), patient)[key] for step in (-0.001, 0, 0.001)]
        assert found == (["no", "no", "yes"] if key.startswith("high") else ["yes", "no", "no"])


def test_a_missing_input_gives_unknown_where_it_is_needed():
    def unknown(measures, patient):
        return {key for key, answer in answers(measures, patient).items() if answer == "unknown"}

    assert unknown(HEALTHY, Patient()) == unknown(Measures(), Patient("M", 60, 170, 70)) == PUBLISHED.keys()
    assert unknown(HEALTHY, Patient("M", 60, 170)) == {"low_smi_martin", "low_smd_martin"}
    assert unknown(replace(HEALTHY, vat_area_cm2=0, muscle_mean_hu=0), Patient("M", 60, 170, 70)) == {"high_vat_doyle"}
    assert unknown(HEALTHY, Patient("F", 60, 170)) == {"low_smd_martin"}
    assert unknown(HEALTHY, Patient(None, 60, 170, 70)) == PUBLISHED.keys() - {"low_smd_martin"}


def test_withheld_for_children_and_off_l3():
    assert set(answers(HEALTHY, Patient("M", 17, 170, 70, child=True)).values()) == {"withheld"}
    assert set(answers(HEALTHY, Patient("M", 60, 170, 70), at_l3=False).values()) == {"withheld"}

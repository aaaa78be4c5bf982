import pytest

from cttissue.imaging.volume import ScanInfo
from cttissue.l3.patient import describe_patient

DICOM = ScanInfo(sex="M", age_years=60, height_cm=180, weight_kg=81)


def test_options_come_before_dicom_and_the_source_is_told():
    patient = describe_patient(ScanInfo(sex="female", height_cm=150), ScanInfo(sex="M", height_cm=180, weight_kg=45))
    assert (patient.sex, patient.height_cm, patient.bmi_kg_m2) == ("F", 150, 20)
    assert patient.sources == {"sex": "option", "age_years": None, "height_cm": "option", "weight_kg": "dicom"}


@pytest.mark.parametrize(
    ("name", "value"),
    [("height_cm", 1.75), ("height_cm", 69), ("height_cm", 1750), ("height_cm", float("nan")), ("weight_kg", 0),
     ("weight_kg", 70000), ("weight_kg", 26), ("age_years", -1), ("age_years", 999), ("sex", "O")],
)  # fmt: skip
def test_an_implausible_value_is_unknown(name, value):
    patient = describe_patient(ScanInfo(**{name: value}), DICOM)
    assert (getattr(patient, name), patient.sources[name]) == (None, "implausible")


@pytest.mark.parametrize(
    ("age", "size", "child"),
    [
        (17.9, 1, True),
        (18, 1, False),
        (40, 0.7, False),
        (None, 0.7, True),
        (None, 1, False),
        (0, 1, False),
        (0, 0.4, True),
    ],
)
def test_a_child_is_told_by_age_else_by_size(age, size, child):
    assert describe_patient(ScanInfo(), ScanInfo(age_years=age), size).child is child

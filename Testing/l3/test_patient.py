import pytest

from cttissue.classes import LEVELS
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import ScanInfo
from cttissue.l3.level import Spine
from cttissue.l3.patient import CHILD_SIZE, describe_patient, relative_size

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


@pytest.mark.parametrize(
    ("size", "fat_mm", "by_trunk", "by_both"), [(1, 3, False, False), (0.7, 50, False, True), (0.6, 10, True, True)]
)
def test_a_small_trunk_or_a_short_spine_shows_a_child(size, fat_mm, by_trunk, by_both):
    phantom = torso_phantom((12.0, 3.0, 3.0), size=size, fat_mm=fat_mm)
    scan, k = Scan(phantom.volume), round(phantom.levels["L3"])
    spine = Spine({name: phantom.levels[name] for name in LEVELS}, 1, False, None)
    assert [relative_size(scan, found, k) < CHILD_SIZE for found in (None, spine)] == [by_trunk, by_both]

"""The choice of series, what is refused, and what is told of the patient."""

import logging

import numpy as np
import pytest

from cttissue import InputError, list_series, read_scan
from cttissue.cli import main
from cttissue.imaging.dicom.facts import info_of_file
from cttissue.imaging.reading import other_series
from Testing.imaging.dicom_forms import CORONAL, HU, LOCALIZER, OTHER, SAME_SERIES, assert_clean, changed
from Testing.imaging.scans import AFFINE, BIRTH_DATE, NAME, body, images, save, turned

WORSE = {
    "projection": {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "MIP"]},
    "virtual non-contrast": {"SeriesDescription": "Abd VNC 2.5"},
    "run-together projection": {"SeriesDescription": "AbdThinMIP"},
    "derived": {"ImageType": ["DERIVED", "SECONDARY", "AXIAL"]},
    "chest": {"SeriesDescription": "Thorax"},
    "sharp kernel": {"ConvolutionKernel": "B70f"},
}


@pytest.mark.parametrize("worse", WORSE)
def test_the_choice_among_series(tmp_path, worse):
    save(images(OTHER, SeriesNumber=1, **WORSE[worse]) + images(HU, SeriesDescription="Portal"), tmp_path)
    volume = read_scan(tmp_path)
    assert_clean(volume)
    assert volume.info.series == 'series 2 "Portal" (original axial, 24 images)'
    assert_clean(read_scan(tmp_path, 1), OTHER, () if worse in ("chest", "sharp kernel") else ("derived_series",))


def test_axial_then_longer_series_win_and_the_others_can_be_tried(tmp_path):
    coronal = images(*turned(body(30), AFFINE, (0, 2, 1), (0, 0, 1)), SeriesNumber=1)
    higher = images(body(60), SeriesNumber=3)[39:]
    save(coronal + images(OTHER[:21]) + higher + images(body(30), SeriesNumber=4), tmp_path)
    assert [(each.key, each.chosen) for each in list_series(tmp_path)] == [
        ("4", True),
        *((key, False) for key in "231"),
    ]
    assert [volume.info.series_key for volume in other_series(tmp_path)] == ["3"]


PHASES = {
    "acquisition number": ({"AcquisitionNumber": lambda k: 1}, {"AcquisitionNumber": lambda k: 2}),
    "time": ({"AcquisitionTime": lambda k: "100000"}, {"AcquisitionTime": lambda k: "100040.5"}),
    "numbered in turn": ({}, {"InstanceNumber": lambda k: 100 - k}),
    "numbered by place": ({"InstanceNumber": lambda k: 2 * k}, {"InstanceNumber": lambda k: 2 * k + 1}),
}


@pytest.mark.parametrize("told_by", PHASES)
def test_acquisitions_in_one_series_are_never_mixed(tmp_path, told_by):
    first, second = PHASES[told_by]
    save(changed(images(HU, **SAME_SERIES), **first) + changed(images(OTHER, **SAME_SERIES), **second), tmp_path)
    assert_clean(read_scan(tmp_path))
    assert_clean(read_scan(tmp_path, 2))
    assert_clean(read_scan(tmp_path, "2.2"), OTHER)


def test_acquisitions_between_one_anothers_slices_are_never_mixed(tmp_path):
    origins = AFFINE[:3, 3] + np.outer(np.arange(24) + 0.5, AFFINE[:3, 2])
    later = images(OTHER, origins=origins, AcquisitionNumber=2, **SAME_SERIES)
    assert_clean(read_scan(save(images(HU, AcquisitionNumber=1, **SAME_SERIES) + later, tmp_path)))


REFUSED = {
    "several patients": lambda: images(HU) + images(OTHER, PatientID="8"),
    "several studies": lambda: images(HU) + images(OTHER, StudyInstanceUID="1.3", StudyDate="20210101"),
    "MR, not CT": lambda: images(HU, Modality="MR"),
    "PET, not CT": lambda: images(HU, Modality="PT"),
    "a localizer": lambda: images(HU[:1], **LOCALIZER, **CORONAL),
    "material map": lambda: images(HU, RescaleType="MGML"),
    "intercept was never applied": lambda: images(HU, RescaleIntercept=None, RescaleSlope=None),
    "spacing": lambda: images(HU, PixelSpacing=[0.001, 0.001]),
    "past the limit": lambda: images(HU, Rows=60000, Columns=60000, PixelSpacing=[0.1, 0.1]),
    "a position is wrong": lambda: images(HU, origins=np.outer([*range(23), 40_000], [0, 0, 2.5])),
    "nothing in the headers tells apart": lambda: images(HU, **SAME_SERIES) + images(OTHER, **SAME_SERIES),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause_and_never_the_patient(tmp_path, cause, caplog, capsys, recwarn):
    caplog.set_level(logging.INFO)
    save(
        changed(REFUSED[cause](), SeriesDescription=lambda k: "PLANTED_zebulon 12.03.1947 abdomen"), tmp_path, "Planted"
    )
    with pytest.raises(InputError, match=cause) as refusal:
        read_scan(tmp_path)
    assert main(["series", str(tmp_path)]) == 0
    said = f"{refusal.value} {capsys.readouterr()} {caplog.text} {recwarn.list} {list_series(tmp_path)}".lower()
    said = said.replace(str(tmp_path).lower(), "")
    assert "abdomen" in said and not any(word in said for word in [*NAME.lower().split("^"), BIRTH_DATE, "03.1947"])


@pytest.mark.parametrize("form", [{"PatientID": ""}, {"PatientID": "Anonymous"}, {"StudyDate": ""}])
def test_studies_are_one_visit_only_if_their_headers_say_so(tmp_path, form):
    assert_clean(read_scan(save(images(HU) + images(OTHER[:22], StudyInstanceUID="1.3", SeriesNumber=3), tmp_path)))
    with pytest.raises(InputError, match="several patients or days"):
        read_scan(save(images(HU, **form) + images(OTHER[:22], StudyInstanceUID="1.3", **form), tmp_path))


@pytest.mark.parametrize("typed", ["Jones", "o'neil", "3/12/1947", "12.3.47", "12 March 1947", "470312", "1947_03_12"])
def test_a_name_or_birth_date_leaves_a_description_however_it_is_typed(tmp_path, typed):
    save(images(HU[:1], PatientName="Smith-Jones^O'Neil", SeriesDescription=f"Abd 2.5 {typed}"), tmp_path)
    assert list_series(tmp_path)[0].description in ("Abd 2.5 *", "Abd 2.5 o'*")


def test_an_unknown_series_is_refused_with_those_there_are(tmp_path):
    with pytest.raises(InputError, match="no series 5, only 2"):
        read_scan(save(images(HU), tmp_path), 5)


def test_facts(tmp_path):
    given = {"PatientSex": "F", "PatientSize": 1.62, "PatientWeight": 0, "KVP": 100, "ContrastBolusAgent": "Iohexol"}
    info = read_scan(save(images(HU, ConvolutionKernel=["Br38f", "3"], **given), tmp_path)).info
    assert (info.sex, info.age_years, info.height_cm, info.weight_kg) == ("F", 72, 162, None)
    assert (info.kvp, info.kernel, info.study_date, info.contrast_agent) == (100, "Br38f 3", "2020-01-02", True)
    assert info_of_file(save(images(HU[:1], PatientAge="018M"), tmp_path / "infant") / "0").age_years == 1.5

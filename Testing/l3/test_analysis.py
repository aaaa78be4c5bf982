"""Through the shipped model, so these assert only what any good model gives."""

from dataclasses import replace

import numpy as np
import pytest

from cttissue import InputError
from cttissue.classes import LEVELS
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import ScanInfo
from cttissue.l3.analysis import analyse_l3
from cttissue.l3.level import Spine
from cttissue.learning.modelfile import load_model

L3 = 29


@pytest.fixture(scope="module")
def phantom():
    return torso_phantom((6.0, 2.0, 2.0))


@pytest.fixture(scope="module")
def analyse(phantom):
    """Analyse with the phantom's true spine."""
    model, scan = load_model(None, "l3"), Scan(phantom.volume)
    spine = Spine({name: phantom.levels[name] for name in LEVELS}, 0.9, False, np.zeros((len(phantom.tissues), 2)))
    return lambda scan=scan, spine=spine, **options: analyse_l3(scan, model=model, spine=spine, **options)


def answers(result):
    return {verdict.answer for verdict in result.cutoffs}


def test_corrected_labels_are_measured_within_the_ranges_and_the_models_answer_is_kept(phantom, analyse):
    labels = np.zeros_like(phantom.composition)
    labels[L3] = np.where(phantom.composition[L3] == 4, 1, phantom.composition[L3])  # muscle painted over its fat
    result = analyse(labels=labels, height_cm=200, weight_kg=80, sex="M")
    area = np.count_nonzero(phantom.composition[L3] == 1) * 0.04
    assert (result.slice, result.confidence, result.corrected, result.flags) == (L3, 0.9, True, ("contrast",))
    assert (result.measures.muscle_area_cm2, result.measures.smi_cm2_m2) == pytest.approx((area, area / 4))
    assert result.measures.imat_area_cm2 == 0
    assert answers(result) == {"yes", "no"}
    assert result.to_json()["automatic"]["muscle_area_cm2"] == analyse().measures.muscle_area_cm2
    assert analyse(labels=labels[L3], slice=L3).measures.muscle_area_cm2 == pytest.approx(area)


def test_of_many_labelled_slices_the_level_is_measured(phantom, analyse):
    result = analyse(labels=phantom.composition * (np.arange(66) < 36)[:, None, None])
    assert (result.slice, "labels_on_other_slices" in result.flags) == (L3, True)
    with pytest.raises(InputError, match="--slice"):
        analyse(labels=phantom.composition * (np.arange(66) < 20)[:, None, None])
    with pytest.raises(InputError, match="shape"):
        analyse(labels=phantom.composition[L3])


def test_cutoffs_and_body_masses_are_for_adults_at_l3(analyse):
    patient = {"height_cm": 170, "weight_kg": 70, "sex": "F"}
    for options in {"level": "l1"}, {"age_years": 15}, {"slice": 41}:
        result = analyse(**patient, **options)
        assert (answers(result), result.measures.fat_free_mass_kg) == ({"withheld"}, None)
        assert result.measures.smi_cm2_m2 > 0
        assert ("child" in result.flags) == ("age_years" in options)


def test_a_single_slice_is_measured_as_it_is(phantom, analyse):
    info = ScanInfo(sex="F", height_cm=1.7, kvp=120, flags=("lossy_compression",))
    result = analyse(Scan(replace(phantom.volume, hu=phantom.volume.hu[L3 : L3 + 1], info=info)), None).to_json()
    assert (result["status"], result["slice"], result["confidence"], result["kvp"]) == ("ok", 0, None, 120)
    assert result["flags"] == ["level_not_verified", "implausible_patient_data", "lossy_compression", "contrast"]
    assert (result["sex_source"], result["smi_cm2_m2"]) == ("dicom", None)


def test_a_gap_at_the_level_is_not_measured(phantom, analyse):
    result = analyse(Scan(replace(phantom.volume, info=ScanInfo(gaps=tuple(range(L3 - 3, L3 + 4))))))
    assert (result.status, result.labels, result.flags) == ("level_not_in_scan", None, ("level_in_gap",))
    assert result.to_json().keys() == analyse().to_json().keys()
    assert result.measures.muscle_area_cm2 is None

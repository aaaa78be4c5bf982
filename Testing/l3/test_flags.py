from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.l3.contrast import ENHANCED_HU, aorta_hu
from cttissue.l3.flags import slice_flags
from cttissue.learning.cases import Case


@cache
def phantom(**options):
    return torso_phantom((6.0, 1.5, 1.5), **options)


def at_l3(**options):
    made = phantom(**options)
    k = round(made.levels["L3"])
    return made.volume.hu[k].copy(), made.composition[k].copy()


def flags(hu, labels):
    return slice_flags(Scan(replace(phantom().volume, hu=np.ascontiguousarray(hu[None]))), 0, labels)


@pytest.mark.parametrize("options", [{}, {"fat_mm": 4}, {"fat_mm": 55, "contrast": False}])
def test_an_ordinary_slice_has_no_flag(options):
    assert flags(*at_l3(**options)) == set()


@pytest.mark.parametrize(("margin", "expected"), [(35, {"body_cut_off"}), (50, {"body_cut_off", "muscle_cut_off"})])
def test_cut_by_the_field_of_view(margin, expected):
    hu, labels = at_l3()
    assert flags(hu[:, margin:], labels[:, margin:]) == expected


def test_arms_apart_touching_and_cut():
    hu, labels = at_l3(arms=True)
    assert flags(hu, labels) == flags(hu[:, 40:-40], labels[:, 40:-40]) == {"arms_in_field"}
    hu, labels = (np.delete(image, np.s_[72:84], axis=1) for image in (hu, labels))
    assert flags(hu[:, :-75], labels[:, :-75]) == {"arms_in_field"}


def test_metal_ascites_oedema_and_no_muscle():
    hu, labels = at_l3()
    screw = hu.copy()
    screw[120:140, 118:121] = 3071
    assert flags(screw, labels) == {"metal"}
    assert flags(np.where(labels == 3, hu + 100, hu), labels * (labels != 3)) == {
        "ascites_or_oedema",
        "fat_not_labelled",
    }
    assert flags(hu, labels * (labels != 2)) == {"fat_not_labelled"}
    assert flags(np.where(labels == 2, hu + 45, hu), labels) == {"ascites_or_oedema"}
    assert flags(hu, labels * (labels != 1)) == {"little_muscle"}


@pytest.mark.parametrize(("options", "blood_hu"), [({}, 185), ({"fat_mm": 55, "contrast": False}, 42)])
def test_the_aorta_is_found(options, blood_hu):
    made = phantom(**options)
    assert aorta_hu(Scan(made.volume), round(made.levels["L3"])) == pytest.approx(blood_hu, abs=15)


@pytest.mark.parametrize(
    ("name", "enhanced", "expected"),
    [
        ("kits-00000_plain", False, set()),
        ("kits-00000_late", True, set()),
        ("hcc-002", True, {"body_cut_off", "noise"}),
    ],
)
def test_real_scans(data, name, enhanced, expected):
    case = Case(data / "trunk" / name, name)
    scan = Scan(case.volume())
    labels = case.labels("composition", scan.volume)
    k = min(np.flatnonzero((labels == 1).any(axis=(1, 2))), key=lambda k: abs(k - case.levels()["L3"]))
    assert slice_flags(scan, k, labels[k]) == expected
    assert (aorta_hu(scan, k) >= ENHANCED_HU) is enhanced


@pytest.mark.parametrize(("noise_hu", "expected"), [(10, set()), (40, {"noise"})])
def test_noise_is_flagged_where_it_loses_a_tenth_of_the_vat(noise_hu, expected):
    hu, labels = at_l3()
    hu = (hu + np.random.default_rng(0).normal(0, noise_hu, hu.shape)).astype(np.int16)
    assert (np.mean(abs(hu[labels == 3] + 100) > 50) > 0.1) == bool(expected)
    assert flags(hu, labels) == expected

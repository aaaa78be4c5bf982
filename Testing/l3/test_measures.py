from dataclasses import asdict

import numpy as np
import pytest

from cttissue.l3.measures import measure_slice

# Each class at both ends of its range and just beyond them; a pixel is 10 cm².
HU = np.array(
    [[-30, -29, 29, 30, 150, 151], [-191, -190, -30, -29, -80, 0], [-151, -150, -50, -49, 0, 0], [-60] + [0] * 5]
)
LABELS = np.repeat(np.arange(1, 5, dtype=np.uint8), 6).reshape(4, 6)


def test_every_measure_by_hand():
    assert asdict(measure_slice(HU, LABELS, 10, height_cm=200)) == pytest.approx(
        {
            "muscle_area_cm2": 40, "sat_area_cm2": 30, "vat_area_cm2": 20, "imat_area_cm2": 10,
            "muscle_mean_hu": 45, "sat_mean_hu": -100, "vat_mean_hu": -100, "imat_mean_hu": -60,
            "smi_cm2_m2": 10, "sat_index_cm2_m2": 7.5, "vat_index_cm2_m2": 5, "imat_index_cm2_m2": 2.5,
            "smg_hu_cm2_m2": 450, "nama_area_cm2": 20, "lama_area_cm2": 20, "tama_area_cm2": 50,
            "vat_sat_ratio": 0.667, "fat_free_mass_kg": 18.06, "fat_mass_kg": 13.72,
        }
    )  # fmt: skip


def test_what_cannot_be_known_is_none():
    cut = measure_slice(HU, LABELS, 10, sat_whole=False)
    assert {cut.smi_cm2_m2, cut.smg_hu_cm2_m2, cut.vat_sat_ratio, cut.fat_mass_kg} == {None}
    assert measure_slice(HU, LABELS, 10, adult_l3=False).fat_free_mass_kg is None
    empty = measure_slice(HU, LABELS * 0, 10, height_cm=170)
    assert (empty.muscle_area_cm2, empty.muscle_mean_hu, empty.vat_sat_ratio) == (0, None, None)
    no_vat = measure_slice(HU, LABELS * (LABELS != 3), 10)
    assert {empty.fat_free_mass_kg, no_vat.fat_mass_kg, no_vat.vat_sat_ratio} == {None}

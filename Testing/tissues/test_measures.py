import numpy as np
import pytest

from cttissue.classes import TISSUES
from cttissue.imaging.volume import ScanInfo, Volume
from cttissue.tissues.measures import slice_profile, tissue_table


def test_volumes_and_means_equal_numpys():
    random = np.random.default_rng(0)
    hu, labels = random.integers(-1000, 3000, (5, 30, 20)), random.integers(0, 6, (5, 30, 20), np.uint8)
    table = tissue_table(Volume.from_array(hu, np.diag([0.5, 0.8, 2.5, 1])), labels, TISSUES)
    for row in table[:5]:
        assert row["volume_ml"] == pytest.approx((labels == row["value"]).sum() / 1000)
        assert row["mean_hu"] == pytest.approx(hu[labels == row["value"]].mean(), abs=0.006)
    assert (table[5]["volume_ml"], table[5]["mean_hu"]) == (0, None)


def test_profile_of_cylinders():
    y, x = np.mgrid[:300, :300] - 149.5
    radius, hu, labels = np.hypot(y, x), np.full((4, 300, 300), -1000), np.zeros((4, 300, 300), np.uint8)
    hu[:, radius < 100], labels[:, radius < 100] = 0, 3
    hu[:, 280:285] = 400  # the table
    hu[1, radius < 50], labels[1, radius < 50] = -750, 1
    labels[2, 110:190, 150:] = 3
    volume = Volume.from_array(hu, np.diag([1.0, 1, 5, 1]), ScanInfo(gaps=(3,)))
    water, lung, cut, gap = slice_profile(volume, labels, TISSUES)
    assert water["water_equivalent_diameter_cm"] == pytest.approx(20, rel=0.001)
    assert lung["water_equivalent_diameter_cm"] == pytest.approx(2 * np.sqrt(100 - 0.75 * 25), rel=0.001)
    assert (lung["position_mm"], lung["lung_area_cm2"]) == pytest.approx((5, np.pi * 25), rel=0.002)
    assert [row["truncated"] for row in (water, lung, cut)] == [False, False, True]
    assert gap["filled_in"] and gap["muscle_area_cm2"] is None

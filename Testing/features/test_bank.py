import numpy as np
import pytest
from scipy import ndimage

from cttissue.features.bank import FILTERS, Sampler, features_named
from cttissue.features.kernels import resample
from cttissue.features.scan import Plane, Scan
from cttissue.imaging.volume import Volume


def scan_of(hu, spacing=(3, 2, 2)):
    scan = Scan(Volume.from_array(np.rint(hu), np.diag([*spacing[::-1], 1.0])))
    scan.size = 1.0
    return scan


def computed(scan, label, k):
    (feature,) = features_named([f"{label}/1"])
    return feature.compute(Plane(scan, scan.coarse if feature.coarse else scan.fine, k))


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).integers(-200, 400, (15, 40, 44)).astype(float)


def gaussian(hu, sigma_mm, spacing=(3, 2, 2)):
    return ndimage.gaussian_filter(hu, np.divide(sigma_mm, spacing), mode="nearest", truncate=3)


def test_names_are_unique():
    assert len({feature.name for feature in FILTERS}) == len(FILTERS)


@pytest.mark.parametrize("k", [0, 7])
def test_filters_match_scipy(noise, k):
    scan, flat = scan_of(noise), (0, 4, 4)
    expected = {
        "gaussian(4mm)": gaussian(noise, 4),
        "difference(2mm,4mm)": gaussian(noise, 2) - gaussian(noise, 4),
        "minimum(4mm)": ndimage.minimum_filter(noise, (1, 5, 5)),
        "maximum(8mm)": ndimage.maximum_filter(noise, (1, 9, 9)),
        "variance(4mm)": gaussian(noise**2, flat) - gaussian(noise, flat) ** 2,
        "neighbour.left(8mm)": ndimage.shift(gaussian(noise, (0, 2, 2)), (0, 0, -4), order=0, mode="nearest"),
        "neighbour.above(4mm)": ndimage.shift(gaussian(noise, (0, 2, 2)), (-4 / 3, 0, 0), order=1, mode="nearest"),
    }
    for label, answer in expected.items():
        assert computed(scan, label, k) == pytest.approx(answer[k], rel=1e-3, abs=0.02), label


def test_fine_filters_follow_pixels_that_are_not_square(noise):
    spacing = (5, 0.6, 0.9)
    answer = gaussian(noise, (0, 1.5, 1.5), spacing)[3]
    assert computed(scan_of(noise, spacing), "gaussian(1.5mm)", 3) == pytest.approx(answer, abs=0.01)


@pytest.mark.parametrize("spacing", [(1, 0.7, 0.7), (5, 1.5, 1.1), (3, 3, 3)])
def test_derivatives_of_a_known_shape_are_in_millimetres_at_any_spacing(spacing):
    counts = [round(45 / mm) for mm in spacing]
    z, y, x = np.meshgrid(*(np.arange(-n, n + 1) * mm for n, mm in zip(counts, spacing, strict=True)), indexing="ij")
    scan = scan_of(1000 + 0.3 * x**2 - 0.1 * y**2 + 0.2 * x * y + 3 * x + 4 * y + 2 * z, spacing)
    smallest, largest = np.linalg.eigvalsh([[0.6, 0.2], [0.2, -0.2]])
    expected = {"gradient": 5, "slope": 2, "laplacian": 0.4, "hessian.largest": largest, "hessian.smallest": smallest}
    sampler = Sampler(scan, features_named(f"{name}(4mm)/1" for name in expected))
    (row,) = sampler.rows(counts[0], np.array([x[0].size // 2]))
    assert row == pytest.approx(list(expected.values()), rel=0.03, abs=0.01)


def test_the_structure_tensor_of_a_ramp_is_its_squared_slope():
    _, y, x = np.indices((5, 40, 40)) * 2
    scan = scan_of(3 * x + 4 * y)
    assert computed(scan, "structure.largest(2mm)", 2)[20, 20] == pytest.approx(25, rel=1e-3)
    assert computed(scan, "structure.smallest(2mm)", 2)[20, 20] == pytest.approx(0, abs=1e-3)


def test_position_in_a_disc():
    y, x = np.indices((120, 120)) * 2
    scan = scan_of(np.where(np.hypot(y - 110, x - 130) < 80, 30, -1000)[None])
    at = {name: computed(scan, f"position.{name}", 0)[70, 45] for name in ("depth", "back", "side")}
    assert at == pytest.approx({"depth": 30, "back": 30, "side": 40}, abs=1.5)


def test_resampling_is_the_mean_of_each_cell(noise):
    image = noise[0].astype(np.float32)
    assert resample(image, (2, 4)) == pytest.approx(image.reshape(20, 2, 11, 4).mean((1, 3)), abs=1e-3)


def test_coarse_features_are_interpolated_as_scipy_does(noise):
    scan = scan_of(noise, (1, 0.8, 0.9))
    coarse = np.array([computed(scan, "maximum(2mm)", k) for k in range(len(scan.coarse.hu))])
    places = [scan.to_coarse(index, axis) for axis, index in enumerate(np.indices(noise.shape))]
    answer = ndimage.map_coordinates(coarse, places, order=1, mode="nearest")
    sampler = Sampler(scan, features_named(["hu/1", "maximum(2mm)/1"]))
    for k in (0, 5, 14):
        assert sampler.rows(k, np.arange(40 * 44)) == pytest.approx(
            np.c_[noise[k].ravel(), answer[k].ravel()], abs=0.01
        )

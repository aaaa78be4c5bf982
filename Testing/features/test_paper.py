"""The paper's filters against scipy, scikit-image, the definitions written out naively, and known answers."""

import csv
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import structure_tensor_eigenvalues
from skimage.filters import rank

from cttissue.features import paper
from cttissue.features.bank import Sampler, features_named
from cttissue.features.paper.grids import SHEET_MM
from cttissue.features.paper.spatial import median_height_cm
from cttissue.features.scan import Grid, Plane, Scan
from cttissue.imaging.volume import ScanInfo, Volume

RANDOM = np.random.default_rng(0)
NOISE = (ndimage.gaussian_filter(RANDOM.normal(0, 900, (44, 52)), 1) + RANDOM.normal(0, 20, (44, 52))).round()
GREY = np.minimum((NOISE + 1024) // 10, 255)
BLOCK = ndimage.gaussian_filter(RANDOM.normal(0, 1500, (21, 30, 34)), 1).round()


def flat(label, hu=NOISE):
    """A 2D filter on an image that is taken for the sheet itself."""
    (feature,) = features_named([f"paper.2d.{label}/1"])
    (on_sheet,) = feature.compute.args
    return on_sheet(Plane(None, Grid(hu[None].astype(np.int16), SHEET_MM), 0))


def solid(label, hu=BLOCK, spacing_mm=(1.0, 1.0, 1.0)):
    """A 3D filter on the middle slice."""
    (feature,) = features_named([f"paper.3d.{label}/1"])
    return feature.compute(Plane(None, Grid(hu.astype(np.int16), spacing_mm), len(hu) // 2))


def close(got, expected, share=1e-3):
    np.testing.assert_allclose(got, expected, atol=share * np.abs(expected).max())


def smooth(image, sigma):
    return ndimage.gaussian_filter(image, sigma, mode="nearest", truncate=3)


def differences(image, sigma, orders):
    """Central differences of the smoothed image, with its border repeated before either."""
    image = ndimage.gaussian_filter(np.pad(image, 4, "edge"), sigma, mode="nearest", truncate=5)
    for axis, order in enumerate(orders):
        for _ in range(order // 2):
            image = ndimage.correlate1d(image, [1, -2, 1], axis)
        image = np.gradient(image, axis=axis) if order % 2 else image
    return image[(slice(4, -4),) * image.ndim]


def bar(angle):
    return [(round(t * np.sin(angle)), round(t * np.cos(angle))) for t in range(-9, 10)]


def body(pixel_mm=1.0, slices=3, slice_mm=5.0, info=None):
    """A round body of 120 mm with a soft spot off its centre, in a field of 160 mm."""
    y, x = (np.indices((round(160 / pixel_mm),) * 2) + 0.5) * pixel_mm - 80
    hu = np.where(np.hypot(y, x) < 60, 100 * np.exp(-(y**2 + (x - 10) ** 2) / 200), -1000).round()
    return Volume.from_array(np.array([hu] * slices), np.diag([pixel_mm, pixel_mm, slice_mm, 1]), info)


def image_of(name, volume, k=1):
    rows = Sampler(Scan(volume), features_named([name])).rows(k, np.arange(volume.hu[k].size))
    return rows.reshape(volume.hu[k].shape)


def test_the_bank_has_the_published_families():
    def count(features):
        return Counter(feature.name.split("(")[0].split(".")[2] for feature in features)

    ranks = ("mean", "variance", "minimum", "maximum", "median")
    assert count(paper.FEATURES_2D[1:]) == dict.fromkeys(ranks, 5) | {
        "gaussian": 5, "sobel": 6, "hessian": 48, "difference": 10, "neighbour": 40, "derivative": 20, "laplacian": 5,
        "structure": 20, "entropy": 20, "membrane": 6, "kuwahara": 3, "lipschitz": 5, "gabor": 44, "diffusion": 10,
        "bilateral": 4,
    }  # fmt: skip
    assert count(paper.FEATURES_3D) == dict.fromkeys((*ranks, "gaussian", "laplacian", "edges"), 4) | {
        "difference": 6, "hessian": 12, "derivative": 20, "structure": 16,
    }  # fmt: skip
    assert len({feature.name for feature in paper.FEATURES}) == 272 + 86 + 1


def test_other_models_do_not_import_it():
    code = "import sys, cttissue.reports.tissues as t; t.Segmenter(t.load_model(None, 'tissues')); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "cttissue.features.bank" in modules and "cttissue.features.paper" not in modules


def test_gaussians():
    close(flat("gaussian(4mm)"), smooth(NOISE, 1.6))
    close(flat("difference(2mm,16mm)"), smooth(NOISE, 0.8) - smooth(NOISE, 6.4))
    close(solid("gaussian(4mm)", spacing_mm=(2.0, 1.0, 0.5)), smooth(BLOCK, (2, 4, 8))[10])
    close(solid("difference(1mm,2mm)"), (smooth(BLOCK, 1) - smooth(BLOCK, 2))[10])


@pytest.mark.parametrize("mm", [0, 4])
def test_sobel_and_hessian(mm):
    def sobel(image, *axes):
        return sobel(ndimage.sobel(image, axes[0], mode="nearest"), *axes[1:]) if axes else image

    image = smooth(NOISE, 0.4 * mm)
    close(flat(f"sobel({mm}mm)"), np.hypot(sobel(image, 0), sobel(image, 1)))
    matrix = np.moveaxis([[sobel(image, *sorted((i, j))) for j in (0, 1)] for i in (0, 1)], (0, 1), (2, 3))
    values, vectors = np.linalg.eigh(matrix)
    low, high = values[..., 0], values[..., 1]
    expected = {
        "module": np.linalg.norm(np.triu(matrix), axis=(2, 3)),
        "trace": high + low,
        "determinant": high * low,
        "largest": high,
        "smallest": low,
        "gap": (high - low) ** 2,
        "weighted_gap": (high**2 - low**2) ** 2,
    }
    for name, answer in expected.items():
        close(flat(f"hessian.{name}({mm}mm)"), answer)
    angle = flat(f"hessian.orientation({mm}mm)")
    close(np.abs(np.cos(angle) * vectors[..., 0, 1] + np.sin(angle) * vectors[..., 1, 1]), 1)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_mixed_derivatives(order):
    close(solid(f"derivative.{3 * order}(2mm)"), differences(BLOCK, 2, [order] * 3)[10] * 8**order, 0.03)
    if order > 1:  # At the largest scale, where rounding could swamp it, on a wave whose answer is known.
        y, x = np.indices((200, 200)) / 10
        answer = 3000 * np.sin(y + order * np.pi / 2) * np.sin(x + order * np.pi / 2) * 1.6 ** (2 * order)
        got = flat(f"derivative.{2 * order}(16mm)", (3000 * np.sin(y) * np.sin(x)).round())
        close(got[85:115, 85:115], answer[85:115, 85:115] * np.exp(-(1.6**2)), 0.03)


def test_derivatives_are_per_millimetre():
    z, y, x = np.mgrid[-30:31:3, -20:21:1, -40:41:2]
    hu, spacing_mm = 3 * z * z - 2 * y * y + x * x // 4, (3.0, 1.0, 2.0)
    expected = {"laplacian": 2.5, "hessian.largest": 6, "hessian.middle": 4, "hessian.smallest": 0.5}
    for name, answer in expected.items():
        assert solid(f"{name}(2mm)", hu, spacing_mm)[20, 20] == pytest.approx(answer, rel=0.01)
    assert solid("edges(1mm)", 2 * z + 3 * y + 6 * x, spacing_mm)[20, 20] == pytest.approx(7, rel=0.01)
    close(flat("laplacian(4mm)"), ndimage.gaussian_laplace(NOISE, 4, mode="nearest"), 0.03)


def test_hessian_in_space():
    axes = np.eye(3, dtype=int)
    matrix = np.moveaxis([[differences(BLOCK, 2, i + j)[10] for j in axes] for i in axes], (0, 1), (2, 3))
    sizes = np.sort(np.abs(np.linalg.eigvalsh(matrix)))
    for index, name in enumerate(("smallest", "middle", "largest")):
        close(solid(f"hessian.{name}(2mm)"), sizes[..., index], 0.03)


@pytest.mark.parametrize(("compute", "image"), [(flat, NOISE), (solid, BLOCK)])
def test_structure(compute, image):
    gradient = [differences(image, 2, axis) for axis in np.eye(image.ndim, dtype=int)]
    values = structure_tensor_eigenvalues([smooth(a * b, 3) for i, a in enumerate(gradient) for b in gradient[i:]])
    for name, answer in (("largest", values[0]), ("smallest", values[-1])):
        close(compute(f"structure.{name}(2mm,3mm)"), answer[10] if image.ndim == 3 else answer, 0.01)


@pytest.mark.parametrize("name", ["mean", "variance", "minimum", "maximum", "median"])
def test_local_statistics(name):
    statistic = {"variance": np.var, "minimum": np.min, "maximum": np.max}.get(name) or getattr(np, name)

    def naive(image, footprint):
        padded = np.pad(image, [(side // 2,) * 2 for side in footprint.shape], "edge")
        return statistic(np.lib.stride_tricks.sliding_window_view(padded, footprint.shape)[..., footprint], -1)

    for mm in 1, 8:
        y, x = np.mgrid[-mm : mm + 1, -mm : mm + 1]
        close(flat(f"{name}({mm}mm)"), naive(NOISE, y * y + x * x <= mm * mm + 1), 1e-5)
    z, y, x = np.mgrid[-3:4:3, -4:5:1, -4:5:2]
    close(solid(f"{name}(4mm)", spacing_mm=(3.0, 1.0, 2.0)), naive(BLOCK, z * z + y * y + x * x <= 16)[10], 1e-5)


@pytest.mark.parametrize(("bins", "mm"), [(32, 4), (256, 1), (128, 8)])
def test_entropy(bins, mm):
    disc = np.hypot(*np.mgrid[-mm : mm + 1, -mm : mm + 1]) <= mm + 0.5
    expected = rank.entropy(np.pad(GREY // (256 // bins), mm, "edge").astype(np.uint8), disc)[mm:-mm, mm:-mm]
    close(flat(f"entropy.{bins}({mm}mm)"), expected)


def test_neighbours():
    close(flat("neighbour(-16mm,16mm)"), ndimage.shift(NOISE, (16, -16), order=0, mode="nearest"))
    assert flat("neighbour(0mm,2mm)")[5, 5] == NOISE[5, 7]


def test_membrane_projections():
    means = [np.mean([NOISE[20 + y, 25 + x] for y, x in bar(n * np.pi / 10)]) for n in range(10)]
    expected = np.mean(means), max(means), min(means), sum(means), np.std(means, ddof=1), np.median(means)
    names = "mean", "maximum", "minimum", "sum", "deviation", "median"
    assert [flat(f"membrane.{name}(19mm)")[20, 25] for name in names] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("power", "name"), [(0, "variance"), (1, "variance_by_mean"), (2, "variance_by_mean_squared")])
def test_kuwahara(power, name):
    got, bars = flat(f"kuwahara.{name}(19mm)"), [np.array(bar(n * np.pi / 10)) for n in range(10)]
    for pixel in product(range(19, 25, 2), range(19, 33, 3)):
        lines = np.array([NOISE[*(points - point + pixel).T] for points in bars for point in points])
        best = np.argmin(lines.var(1) / (lines.mean(1) + 1025) ** power)
        assert got[pixel] == pytest.approx(lines[best].mean(), abs=0.01)


@pytest.mark.parametrize("slope", [5, 25])
def test_lipschitz(slope):
    y, x = (np.abs(np.subtract.outer(axis.ravel(), axis.ravel())) for axis in np.indices((20, 24)))
    distance = slope * np.abs(y - x) + int(slope * np.sqrt(2)) * np.minimum(y, x)
    grey = GREY[:20, :24].ravel()
    expected = 255 - ((grey - distance).max(1) - grey)
    assert expected.min() < 255
    np.testing.assert_array_equal(flat(f"lipschitz({slope}/mm)", NOISE[:20, :24]).ravel(), expected)


@pytest.mark.parametrize(("sigma", "aspect", "waves", "side"), [(1, 0.25, 2, 25), (2, 2, 3, 13)])
def test_gabor(sigma, aspect, waves, side):
    y, x = np.indices((side, side)) - side // 2
    for parity, phase in (("even", 0), ("odd", np.pi / 2)):
        answers = []
        for angle in np.arange(10) * np.pi / 10:
            turned = (x + 1j * y) * np.exp(-1j * angle)
            kernel = np.exp(-0.5 * (turned.real / sigma) ** 2 - 0.5 * (turned.imag * aspect / sigma) ** 2)
            kernel *= np.cos(2 * np.pi * waves * turned.real / side + phase) / (2 * np.pi * sigma * sigma / aspect)
            answers.append(ndimage.correlate(NOISE, kernel, mode="nearest"))
        close(flat(f"gabor.{parity}.maximum({sigma}mm,{aspect},{waves})"), np.max(answers, 0))
        close(flat(f"gabor.{parity}.minimum({sigma}mm,{aspect},{waves})"), np.min(answers, 0))


def test_diffusion_follows_its_equation():
    def filtered(image, kernel):
        return ndimage.correlate(image, np.array(kernel, float), mode="nearest")

    image, slope, bend = NOISE, np.array([[-0.5, 0, 0.5]]), np.array([[1, -2, 1]])
    for _ in range(20):
        y, x = filtered(image, slope.T), filtered(image, slope)
        w, angle = 1 + (x * x + y * y) / 4, np.arctan2(y, x)
        for _ in range(2):
            xx, yy, xy = filtered(image, bend), filtered(image, bend.T), filtered(image, slope.T * slope)
            across, along = (
                np.cos(a) ** 2 * xx + np.sin(2 * a) * xy + np.sin(a) ** 2 * yy for a in (angle, angle + np.pi / 2)
            )
            image = image + 0.2 * (w**-0.35 * along + w**-0.9 * across)
    close(flat("diffusion(2mm,0.35)"), image, 0.005)


def test_diffusion_removes_noise_and_keeps_an_edge():
    step = np.where(np.arange(52) < 26, -100, 300) + np.zeros((44, 1))
    got = flat("diffusion(4mm,0.1)", (step + np.random.default_rng(1).normal(0, 15, step.shape)).round())
    assert (got - step)[:, :20].std() < 3 and (got[:, 26] - got[:, 25]).min() > 300


def test_bilateral():
    got, (y, x) = flat("bilateral(5mm,50)"), np.mgrid[-5:6, -5:6]
    for row, column in product(range(5, 39, 6), range(5, 47, 6)):
        near = GREY[row + y, column + x]
        apart = near - GREY[row, column]
        weights = np.exp(-(y * y + x * x) / (2 * 2.4**2) - apart**2 / (2 * 20.4**2)) * (np.abs(apart) <= 50)
        assert got[row, column] == pytest.approx(np.average(near, weights=weights), abs=0.01)


@pytest.mark.parametrize("label", ["neighbour(0mm,16mm)", "sobel(4mm)", "maximum(8mm)", "membrane.deviation(19mm)"])
def test_scales_are_in_millimetres(label):
    fine, coarse = (image_of(f"paper.2d.{label}/1", body(pixel_mm)) for pixel_mm in (0.5, 1.25))
    places = (np.mgrid[48:80, 48:80] + 0.5) * 2.5 - 0.5
    close(coarse[48:80, 48:80], ndimage.map_coordinates(fine, places, order=1), 0.05)


def test_distant_metal_and_the_table_change_nothing():
    clean, pixels = body(2.0), np.array([40 * 80 + 25])
    hu = clean.hu.copy()
    hu[:, 40, 66], hu[:, 73:75] = 20_000, 300
    features = [feature for feature in paper.FEATURES_2D if "16mm" not in feature.name]
    before, after = (Sampler(Scan(v), features).rows(1, pixels) for v in (clean, replace(clean, hu=hu)))
    np.testing.assert_allclose(after, before, atol=0.01)
    assert image_of("paper.2d.maximum(16mm)/1", replace(clean, hu=hu))[68, 40] < 100


def test_every_feature_is_finite_on_a_lone_slice_of_air():
    air = Volume.from_array(np.full((1, 12, 9), -1024), np.diag([0.7, 3.0, 1, 1]))
    assert np.isfinite(Sampler(Scan(air), paper.FEATURES).rows(0, np.arange(108))).all()


@pytest.mark.parametrize(("info", "band"), [(ScanInfo(), 12), (ScanInfo("F", 4), 20), (ScanInfo("M", 50), 11)])
def test_spatial_feature(info, band):
    image = image_of("paper.spatial/1", body(2.0, slices=22, info=info))  # slice 1 is 100 mm from the top
    close(image - 512 * band, np.hypot(*(np.indices((80, 80)) * 2 - 79)), 0.005)


def test_heights_follow_the_cdc_charts(data):
    for name in "lenageinf.csv", "statage.csv":
        for row in csv.DictReader((data / "cdc" / name).read_text(encoding="utf-8").splitlines()):
            if row["Sex"] in "12" and (float(row["Agemos"]) < 24) == (name == "lenageinf.csv"):
                height_cm = median_height_cm(float(row["Agemos"]) / 12, "M" if row["Sex"] == "1" else "F")
                assert height_cm == pytest.approx(float(row["M"]), abs=0.8)  # length exceeds stature at two years

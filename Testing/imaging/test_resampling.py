"""Known shapes, cut as a scanner would cut them, must come back at their true size and place."""

import numpy as np
import pytest
import SimpleITK as sitk

from cttissue import read_scan, volume_from_array
from cttissue.imaging.reading import volume_from_slices
from Testing.imaging.scans import AFFINE, body, images, save

CENTRE, BALL_MM, ROD_MM = np.array([6.0, -9.0, 4.0]), 30, 55
SHAPE = (130, 150)


def cut(across, down, middles):
    """Slices through a ball of bone in an endless rod of fat along z, and the first pixel of each."""
    origins = middles - (across * SHAPE[1] + down * SHAPE[0]) / 2
    j, i = np.mgrid[: SHAPE[0], : SHAPE[1]]
    points = origins[:, None, None] + i[..., None] * across + j[..., None] * down - CENTRE
    ball = np.clip(BALL_MM - np.linalg.norm(points, axis=-1) + 0.5, 0, 1)
    rod = np.clip(ROD_MM - np.linalg.norm(points[..., :2], axis=-1) + 0.5, 0, 1)
    return np.rint(-1000 + 900 * rod + 600 * ball), origins


def tilt(degrees):
    return np.array([0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


X, Y, Z = np.eye(3)
EVEN, UNEVEN = np.arange(-70, 70, 2.0), np.r_[-70:0:2.0, 0:70:3.3]
CUTS = {
    "gantry tilt": (X, 1.2 * tilt(20), np.outer(EVEN, Z)),
    "tilt and uneven": (X, 1.2 * tilt(-18.5), np.outer(UNEVEN, Z)),
    "tilt, on the side": (tilt(15), -1.2 * X, np.outer(EVEN, Z)),
    "uneven": (X, 1.2 * Y, np.outer(UNEVEN, Z)),
    "axial slices on a leaning line": (X, 1.3 * Y, np.outer(EVEN, Z + 0.2 * Y)),
    "centre moved half way": (X, 1.2 * Y, np.outer(EVEN, Z) + np.outer(EVEN > 0, 7 * X)),
    "uneven coronal": (X, -1.2 * Z, np.outer(UNEVEN, Y)),
}


def assert_true_to_size(volume):
    step, *pixel = volume.spacing_mm
    ball = ((volume.hu + 100) / 600).clip(0)
    assert ball.sum() * step * np.prod(pixel) == pytest.approx(4 / 3 * np.pi * BALL_MM**3, rel=0.01)
    middle = np.average(np.indices(ball.shape).reshape(3, -1), axis=1, weights=ball.ravel())
    np.testing.assert_allclose(volume.affine[:3] @ [*middle[::-1], 1], CENTRE, atol=0.3)
    k = round(middle[0])
    assert k not in volume.info.gaps
    assert (volume.hu[k] > -550).sum() * np.prod(pixel) == pytest.approx(np.pi * ROD_MM**2, rel=0.01)
    np.testing.assert_allclose(volume.affine[:3, :3], np.diag(volume.spacing_mm[::-1]), atol=1e-5)
    assert volume.info.resampled and volume.info.flags == ("resampled",)


@pytest.mark.parametrize("name", CUTS)
def test_dicom_and_slicer_stacks(tmp_path, name):
    across, down, middles = CUTS[name]
    hu, origins = cut(across, down, middles)
    volume = read_scan(save(images(hu, np.column_stack([across, down]), origins=origins), tmp_path))
    assert_true_to_size(volume)
    assert_true_to_size(volume_from_slices(hu, origins, across, down))


@pytest.mark.parametrize("name", ["gantry tilt", "axial slices on a leaning line"])
def test_a_sheared_affine(name):
    across, down, middles = CUTS[name]
    hu, origins = cut(across, down, middles)
    affine = np.vstack([np.column_stack([across, down, origins[1] - origins[0], origins[0]]), [0, 0, 0, 1]])
    assert_true_to_size(volume_from_array(hu, affine))


def test_the_slices_that_a_tilt_leaves_incomplete_are_gaps():
    across, down, middles = CUTS["gantry tilt"]
    volume = volume_from_slices(*cut(across, down, middles), across, down)
    areas = (volume.hu > -550).sum(axis=(1, 2))
    assert volume.info.gaps
    assert np.ptp(np.delete(areas, volume.info.gaps)) < 0.005 * areas.max()


def test_a_rotated_square_grid_is_kept_and_flagged():
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([4 * X, 4 * tilt(12), 3 * tilt(102)])
    volume = volume_from_array(body(), affine)
    assert volume.info.flags == ("oblique_slices",) and not volume.info.resampled


@pytest.mark.parametrize("missing", [[1], [7], [7, 8, 9, 10], [7, 9], [22]])
def test_missing_slices_are_gaps_and_the_rest_is_untouched(tmp_path, missing):
    hu = body()
    volume = read_scan(save([each for k, each in enumerate(images(hu)) if k not in missing], tmp_path))
    assert volume.info.gaps == tuple(missing) and volume.info.flags == ("missing_slices",)
    np.testing.assert_array_equal(np.delete(volume.hu, missing, 0), np.delete(hu, missing, 0))
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-6)


def test_a_stretch_of_sparse_slices_is_gaps_and_no_change_of_thickness(tmp_path):
    datasets = images(body(60))
    gaps = read_scan(save(datasets[:12] + datasets[12:52:8] + datasets[52:], tmp_path)).info.gaps
    assert {15, 16, 17, 31, 32, 33} <= set(gaps) and 28 not in gaps


def test_a_missing_coronal_slice_is_a_gap_in_every_axial_one(tmp_path):
    datasets = images(body().transpose(1, 0, 2), AFFINE[:, [0, 2, 1, 3]])
    assert read_scan(save(datasets[:20] + datasets[21:], tmp_path)).info.gaps == tuple(range(24))


def test_the_real_tilted_head_lies_where_each_of_its_files_says(data):
    volume = read_scan(data / "dicom" / "head-tilted-uneven")
    for name in ("05", "14", "22"):
        image = sitk.ReadImage(data / "dicom" / "head-tilted-uneven" / f"{name}.dcm")
        pixels = np.mgrid[100:400:7, 100:400:7].reshape(2, -1).T.tolist()
        points = np.array([[*image.TransformIndexToPhysicalPoint((i, j, 0)), 1] for i, j in pixels])
        i, j, k, _ = np.rint(np.linalg.solve(volume.affine, points.T)).astype(int)
        assert np.corrcoef(volume.hu[k, j, i], [image[i, j, 0] for i, j in pixels])[0, 1] > 0.97

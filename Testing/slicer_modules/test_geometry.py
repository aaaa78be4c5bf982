"""Volumes under transforms, against a ball of known size that lies in the world."""

import numpy as np
import pytest
import slicer
import vtk

from cttissue.classes import TISSUES
from cttissue.errors import InputError

RADIUS_MM, SIDE, PIXEL_MM = 45, 80, 2.0
BALL_ML = 4 / 3 * np.pi * RADIUS_MM**3 / 1000
CENTRE = np.array([-80, -80, 80])


def scan_of_ball(places):
    """What a scanner sees of the ball at voxels that lie at ``places``, with partial volume at its edge."""
    depth = RADIUS_MM - np.linalg.norm(places - CENTRE, axis=-1)
    noise = np.random.default_rng(0).normal(0, 5, depth.shape)
    return (np.interp(depth, [-3, 3], [-1000, 60]) + noise).astype(np.int16)


def stored_places(count, matrix):
    k, j, i = np.indices((count, SIDE, SIDE))
    return np.stack([i, j, k, np.ones_like(i)], -1) @ matrix.T[:, :3]


def measured(lib, volume):
    """The ball's volume by the module's table, and its centre by Slicer."""
    logic = lib.TissueClassifier.TissueClassifierLogic()
    regular = lib.worker.WORKER.submit(lib.scans.openScan(volume)).wait()
    labelling = lib.edits.Labelling("tissues", regular, None, TISSUES)
    ball = lib.grid.Grid.of(regular).working(slicer.util.arrayFromVolume(regular)) > -470
    labelling.write(ball.astype(np.uint8) * 4, range(len(ball)))
    result = logic.update(volume, labelling.output)
    assert result.volume is regular
    return result.values[3]["volume_ml"], labelling.output.GetSegmentCenterRAS("organ"), regular


def test_a_linear_transform_counts(lib):
    stored, moved = np.diag([-PIXEL_MM, -PIXEL_MM, 2, 1]), vtk.vtkTransform()
    moved.RotateZ(5)
    moved.Scale(1.2, 1.2, 1.1)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(moved.GetMatrix())
    hu = scan_of_ball(stored_places(70, slicer.util.arrayFromVTKMatrix(moved.GetMatrix()) @ stored))
    volume = slicer.util.addVolumeFromArray(hu, stored)
    volume.SetAndObserveTransformNodeID(transform.GetID())
    ml, centre, regular = measured(lib, volume)
    assert regular is volume
    assert ml == pytest.approx(BALL_ML, rel=0.01) and centre == pytest.approx(CENTRE, abs=2)


def test_a_sheared_matrix_counts(lib):
    sheared = np.diag([-PIXEL_MM, -PIXEL_MM, 2, 1])
    sheared[1, 2], sheared[1, 3] = 0.6, -24
    ml, centre, _ = measured(lib, slicer.util.addVolumeFromArray(scan_of_ball(stored_places(80, sheared)), sheared))
    assert ml == pytest.approx(BALL_ML, rel=0.01) and centre == pytest.approx(CENTRE, abs=2)


def under_grid_transform(stored, count, shift_of):
    """A volume under a grid transform with a vector at each slice's corners, as Slicer's DICOM module makes one."""
    places = stored_places(count, stored)
    shares = np.arange(SIDE) / SIDE
    volume = slicer.util.addVolumeFromArray(scan_of_ball(places + shift_of(shares[:, None], shares)), stored)
    grid, directions = vtk.vtkImageData(), vtk.vtkMatrix4x4()
    grid.SetOrigin(volume.GetOrigin())
    grid.SetDimensions(2, 2, count)
    grid.SetSpacing(np.multiply(volume.GetSpacing(), [SIDE, SIDE, 1]))
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    volume.GetIJKToRASDirectionMatrix(directions)
    warp = slicer.vtkOrientedGridTransform()
    warp.SetGridDirectionMatrix(directions)
    warp.SetDisplacementGridData(grid)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    transform.SetAndObserveTransformToParent(warp)
    slicer.util.arrayFromGridTransform(transform)[:] = shift_of(np.array([[0], [1]]), np.array([0, 1]))
    volume.SetAndObserveTransformNodeID(transform.GetID())
    return volume


def test_a_tilted_uneven_series_as_slicer_loads_it(lib):
    tilt = np.radians(18.5)
    stored = np.diag([-PIXEL_MM, -PIXEL_MM, 2, 1])
    stored[1:3, 1:3] = [[-PIXEL_MM * np.cos(tilt), -2 * np.sin(tilt)], [-PIXEL_MM * np.sin(tilt), 2 * np.cos(tilt)]]
    table_mm = np.cumsum([0] + [2] * 50 + [4] * 22)
    shifts = np.outer(table_mm, [0, 0, 1]) - np.outer(range(len(table_mm)), stored[:3, 2])
    volume = under_grid_transform(stored, len(table_mm), lambda rows, columns: shifts[:, None, None])
    ml, centre, regular = measured(lib, volume)
    assert ml == pytest.approx(BALL_ML, rel=0.01) and centre == pytest.approx(CENTRE, abs=2)
    assert (slicer.util.arrayFromVolume(volume) > -470).sum() * 8 / 1000 < 0.9 * BALL_ML  # What ignoring it gives.
    assert regular is not volume and measured(lib, volume)[2] is regular


def test_any_other_warp_counts(lib):
    def shift_of(rows, columns):
        return (rows * columns * 40)[..., None] * np.array([-1, 0, 0])

    ml, centre, _ = measured(lib, under_grid_transform(np.diag([-PIXEL_MM, -PIXEL_MM, 2, 1]), 80, shift_of))
    assert ml == pytest.approx(BALL_ML, rel=0.01) and centre == pytest.approx(CENTRE, abs=2)


def test_what_is_not_a_ct_is_refused_and_leaves_no_node(lib):
    volume = slicer.util.addVolumeFromArray(np.random.default_rng(0).random((9, 64, 64), np.float32))
    logic, before = lib.TissueClassifier.TissueClassifierLogic(), slicer.mrmlScene.GetNumberOfNodes()
    with pytest.raises(InputError, match="Cannot use this volume"):
        logic.apply(volume)
    with pytest.raises(InputError, match="no CT to work on"):
        logic.apply(None)
    assert slicer.mrmlScene.GetNumberOfNodes() == before

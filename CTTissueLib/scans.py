"""Handing a volume node to the worker, with its true geometry and its DICOM facts."""

import zlib
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.imaging.volume import RAS_TO_LPS
from CTTissueLib import Node, nodes
from CTTissueLib.grid import matrixOf, toWorld
from CTTissueLib.worker import WORKER, Steps

REGULAR, SOURCE, INFO = "CTTissue.regular", "CTTissue.source", "CTTissue.info"
FLAT_MM = 0.1
"""A transform that bends no slice by more than this has only moved the slices, as a tilted series' does."""
SHARES = np.linspace(0, 1, 4)
"""Where each slice is probed, along its rows and along its columns."""
SLICES_A_STEP = 64


def openScan(volume: Node) -> Steps[Any]:
    """Have the worker hold a volume, and give the node to work on.

    That is the volume itself, unless it has no regular grid in the scene, as when Slicer has put a tilted or uneven
    series under a transform. Then it is a resampled copy, made once, which lies where the volume is shown.
    """
    nodes.checkFormat()
    if not volume or not volume.GetImageData() or volume.GetClassName() != "vtkMRMLScalarVolumeNode":
        raise InputError("There is no CT to work on. Load one and choose it as the volume.")
    array, checksum = slicer.util.arrayFromVolume(volume), 0
    for first in range(0, len(array), SLICES_A_STEP):
        checksum = zlib.crc32(array[first : first + SLICES_A_STEP], checksum)
        yield 0.0, "Reading the volume"
    nodes.checkPresent(volume)
    points = _landmarks(volume)
    source = [checksum, *_corners(points)]
    regular = volume.GetNodeReference(REGULAR)
    earlier = nodes.stored(regular, SOURCE)
    if len(earlier) != len(source) or not np.allclose(earlier, source, rtol=0, atol=FLAT_MM):
        if (geometry := _geometry(volume, points)) is None:
            regular = _hardened(volume)
        else:
            facts = {"info": nodes.stored(volume, INFO), "dicom": _dicomFile(volume)}
            resampled = yield from WORKER.load((source, facts), array=array, **geometry, **facts)
            nodes.checkPresent(volume)
            if resampled is None:
                volume.RemoveNodeReferenceIDs(REGULAR)
                return volume
            if volume.GetAttribute(SOURCE):
                raise InputError(f"{volume.GetName()} is under a transform of its own. Take it out of that transform.")
            regular = addScan(resampled, f"{volume.GetName()} resampled")
        nodes.store(regular, SOURCE, source)
        volume.SetNodeReferenceID(REGULAR, regular.GetID())
    return (yield from openScan(regular))


def checkUnmoved(volume: Node) -> None:
    """Refuse to go on if the worker's scan no longer lies as the volume does: its labels could come out mirrored."""
    nodes.checkPresent(volume)
    if not WORKER.scan or WORKER.scan[0][1:] != _corners(_landmarks(volume)):
        raise InputError(f"{volume.GetName()} was moved while the job ran. Try again.")


def regularOf(volume: Node) -> Node:
    """The node that ``openScan`` last gave for a volume."""
    return volume.GetNodeReference(REGULAR) or volume


def addScan(scan: dict[str, Any], name: str) -> Node:
    """Add a volume that the worker has sent to the scene."""
    nodes.checkFormat()
    node = slicer.util.addVolumeFromArray(scan["hu"], RAS_TO_LPS @ scan["affine"], name)
    nodes.store(node, INFO, scan["info"])
    node.GetDisplayNode().AutoWindowLevelOff()
    node.GetDisplayNode().SetWindowLevel(400, 40)
    return node


def _landmarks(volume: Node) -> NDArray:
    """Where a lattice of each slice's voxels is shown, in LPS: (slices, rows, columns, 3)."""
    columns, rows, count = volume.GetImageData().GetDimensions()
    k, j, i = np.meshgrid(range(count), SHARES * rows, SHARES * columns, indexing="ij")
    points = np.stack([i, j, k, np.ones_like(i)], axis=-1) @ matrixOf(volume.GetIJKToRASMatrix).T[:, :3]
    if (world := toWorld(volume)) is not None:
        return (points @ world[:3, :3].T + world[:3, 3]) * [-1, -1, 1]
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(volume.GetParentTransformNode(), None, transform)
    shown = [transform.TransformPoint(point) for point in points.reshape(-1, 3).tolist()]
    return np.reshape(shown, points.shape) * [-1, -1, 1]


def _corners(points: NDArray) -> list[float]:
    return points[:, [0, -1], [0, -1]].ravel().round(3).tolist()


def _geometry(volume: Node, points: NDArray) -> dict[str, Any] | None:
    """An affine, or else each slice's origin and the steps within all of them. None if the slices are warped."""
    if (world := toWorld(volume)) is not None:
        return {"affine": RAS_TO_LPS @ world @ matrixOf(volume.GetIJKToRASMatrix)}
    columns, rows, _ = volume.GetImageData().GetDimensions()
    origins = points[:, 0, 0]
    across, down = points[0, 0, -1] - origins[0], points[0, -1, 0] - origins[0]
    flat = origins[:, None, None] + SHARES[:, None, None] * down + SHARES[:, None] * across
    return {"stack": [origins, across / columns, down / rows]} if np.abs(flat - points).max() <= FLAT_MM else None


def _hardened(volume: Node) -> Node:
    """A copy resampled by Slicer itself, which handles any warp."""
    copy = slicer.modules.volumes.logic().CloneVolume(slicer.mrmlScene, volume, f"{volume.GetName()} resampled")
    copy.RemoveNodeReferenceIDs(REGULAR)
    copy.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    copy.HardenTransform()
    nodes.store(copy, INFO, {"resampled": True, "flags": ["resampled"]})
    return copy


def _dicomFile(volume: Node) -> str | None:
    """One file of the series, for the core's parser, if the volume came through the DICOM module."""
    uids, database = (volume.GetAttribute("DICOM.instanceUIDs") or "").split(), getattr(slicer, "dicomDatabase", None)
    return (database.fileForInstance(uids[0]) or None) if uids and database else None

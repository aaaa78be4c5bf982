"""Labels in and out of a segmentation node or a labelmap volume node.

Slicer renumbers labels freely, so a class is known by its segment's tag, or else by its name.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray
from vtk.util.numpy_support import vtk_to_numpy

from cttissue.classes import LabelClass
from cttissue.errors import InputError
from cttissue.worker.protocol import joined
from CTTissueLib import Node
from CTTissueLib.grid import Grid, matrixOf, toWorld
from CTTissueLib.nodes import helperOf

SEGMENTATION, LABELMAP = "vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"
BINARY = "Binary labelmap"
TAG = "CTTissue.class"
GREY = (0.5, 0.5, 0.5)


@dataclass(frozen=True, eq=False)
class Part:
    """One segment, or one value of a labelmap."""

    label: LabelClass
    image: vtk.vtkImageData | None
    value: int
    """What stands for it in ``image``."""
    segment: Any
    """None in a labelmap."""


def parts(output: Node, known: Sequence[LabelClass]) -> list[Part]:
    """What an output holds. A part that is none of the ``known`` classes is a new class, with a value of its own."""
    if output.IsA(SEGMENTATION):
        segmentation = output.GetSegmentation()
        if segmentation.GetSourceRepresentationName() != BINARY:
            raise InputError(f"{output.GetName()} is not stored as a binary labelmap. Choose another output.")
        segments = [segmentation.GetSegment(name) for name in segmentation.GetSegmentIDs()]
        found = [
            (
                tagOf(each),
                each.GetName() or "",
                each.GetColor(),
                each.GetRepresentation(BINARY),
                each.GetLabelValue(),
                each,
            )
            for each in segments
        ]
    else:
        image = output.GetImageData()
        found = [("", title, colour, image, value, None) for value, title, colour in _values(output, known)]
    result: dict[str, Part] = {}
    for tag, title, colour, image, value, segment in sorted(found, key=lambda each: not each[0]):
        match = (label.name for label in known if _key(title) in (label.name, _key(label.title)))
        name = tag or next(match, _key(title))
        while name in result:
            name += "_again"
        rgb = tuple(round(255 * share) for share in colour)
        known = joined(known, [LabelClass(0, name, title, rgb)])
        label = next(label for label in known if label.name == name)
        result[name] = Part(replace(label, title=title, colour=rgb), image, value, segment)
    return list(result.values())


def wasWrittenHere(output: Node) -> bool:
    """Whether a segmentation has segments that CTTissue made or has learnt from."""
    return any(part.segment and tagOf(part.segment) for part in parts(output, ()))


def layers(output: Node, found: Sequence[Part], grid: Grid) -> Iterator[NDArray[np.uint8]]:
    """The parts as arrays of class values on ``grid``: one array, and more if the parts may overlap."""
    for image in {id(part.image): part.image for part in found}.values():
        if image is None or image.GetNumberOfPoints() == 0 or image.GetPointData().GetScalars() is None:
            continue
        getter = image.GetImageToWorldMatrix if output.IsA(SEGMENTATION) else output.GetIJKToRASMatrix
        array, matrix = arrayOf(image, getter)
        world = toWorld(output)
        if world is None or (overlap := grid.overlap(array, world @ matrix)) is None:
            if not array.any():
                continue
            raise offGrid(output)
        array, window = overlap
        values = {part.value: part.label.value for part in found if part.image is image}
        layer = np.zeros(grid.shape, np.uint8)
        if all(values.get(value) == value for value in range(1, int(array.max(initial=0)) + 1)):
            layer[window] = array
        else:
            table = np.array([values.get(value, 0) for value in range(max(values) + 2)], np.uint8)
            for target, source in zip(layer[window], array, strict=True):
                table.take(source.astype(np.intp), out=target, mode="clip")
        yield layer


def arrayOf(image: vtk.vtkImageData, getMatrix: Callable[[Any], None]) -> tuple[NDArray, NDArray]:
    """A view of an image's voxels, and the matrix that places them. An image's extent need not start at 0."""
    matrix = matrixOf(getMatrix)
    matrix[:, 3] = matrix @ [*image.GetExtent()[::2], 1]
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1]), matrix


def tagOf(segment: Node, name: str = TAG) -> str:
    """A segment's tag; empty if it has none."""
    segment.GetTag(name, value := vtk.reference(""))
    return str(value)


def offGrid(output: Node) -> InputError:
    """The refusal of an output that cannot be compared with its volume voxel by voxel."""
    return InputError(
        f"{output.GetName()} does not lie on the volume's voxels. If one of them was moved, put both under the same "
        "transform or harden both. Otherwise choose a new output."
    )


def write(
    output: Node, labels: NDArray[np.uint8], classes: Sequence[LabelClass], found: Sequence[Part], volume: Node
) -> None:
    """Replace the output's contents by ``labels``, which lie on the volume's grid. ``found`` are its parts so far."""
    with slicer.util.NodeModify(output):
        output.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        output.CreateDefaultDisplayNodes()
        if output.IsA(SEGMENTATION):
            _writeSegments(output, labels, classes, {part.label.name: part.segment for part in found}, volume)
        else:
            output.CopyOrientation(volume)
            slicer.util.updateVolumeFromArray(output, labels)
            _nameColours(output, classes)
        output.Modified()


def _nameColours(labelmap: Node, classes: Sequence[LabelClass]) -> None:
    """Give a labelmap a colour table of its own, which names the classes."""
    colours = helperOf(labelmap, "CTTissue.colours", "vtkMRMLColorTableNode", "colours")
    with slicer.util.NodeModify(colours):
        colours.SetTypeToUser()
        colours.SetHideFromEditors(False)  # Or it is not saved.
        colours.SetNumberOfColors(max(label.value for label in classes) + 1)
        colours.SetColor(0, "Background", 0, 0, 0, 0)
        for label in classes:
            colours.SetColor(label.value, label.title, *(share / 255 for share in label.colour), 1)
    labelmap.GetDisplayNode().SetAndObserveColorNodeID(colours.GetID())


def _writeSegments(output: Node, labels: NDArray, classes: Sequence[LabelClass], segments: dict, volume: Node) -> None:
    output.RemoveClosedSurfaceRepresentation()  # Making it again would stall each update for many seconds.
    output.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    image = slicer.vtkOrientedImageData()
    used = np.flatnonzero(labels.max(axis=(1, 2))).tolist() or [0]  # For L3, a few slices of hundreds.
    image.SetExtent(0, labels.shape[2] - 1, 0, labels.shape[1] - 1, used[0], used[-1])
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(matrixOf(volume.GetIJKToRASMatrix)))
    vtk_to_numpy(image.GetPointData().GetScalars())[:] = labels[used[0] : used[-1] + 1].ravel()
    segmentation = output.GetSegmentation()
    for label in classes:
        if (segment := segments.get(label.name)) is None:
            colour = [share / 255 for share in label.colour]
            segment = segmentation.GetSegment(segmentation.AddEmptySegment(label.name, label.title, colour))
            segment.SetTerminology(label.terminology)
        segment.SetTag(TAG, label.name)
        segment.SetLabelValue(label.value)
        segment.AddRepresentation(BINARY, image)
    image.Modified()


def _values(labelmap: Node, known: Sequence[LabelClass]) -> Iterator[tuple[int, str, Any]]:
    """A labelmap's values, each with a title and colour: from its own colour table, or else the class of that value."""
    if labelmap.GetImageData() is None:
        return
    colours = labelmap.GetDisplayNode() and labelmap.GetDisplayNode().GetColorNode()
    for value in sorted({int(value) for plane in slicer.util.arrayFromVolume(labelmap) for value in _unique(plane)}):
        if colours and not colours.GetSingletonTag() and colours.GetColorDefined(value):
            colours.GetColor(value, rgba := [0.0] * 4)
            yield value, colours.GetColorName(value), rgba[:3]
        elif label := next((label for label in known if label.value == value), None):
            yield value, label.title, np.divide(label.colour, 255)
        else:
            yield value, f"Label {value}", GREY


def _unique(plane: NDArray) -> NDArray:
    """The positive values. Looking only where a run starts is many times quicker."""
    flat = plane.ravel()
    values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
    return values[values > 0]


def _key(title: str) -> str:
    return re.sub(r"[\W_]+", "_", title.casefold()).strip("_") or "segment"

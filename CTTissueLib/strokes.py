"""Noting where the Segment Editor's brush went, since a stroke over the label that was there changes no voxel.

The strokes since the last write are kept on the segmentation node. A tag on each segment counts those of them that
stand: Undo and Redo restore a segment's tags, so they take strokes back and bring them again.
"""

import base64
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import vtk
from numpy.typing import NDArray

from CTTissueLib import Node, outputs, views
from CTTissueLib.grid import matrixOf
from CTTissueLib.nodes import store, stored

STROKES = "CTTissue.strokes"
ERASES = {"Paint": False, "Draw": False, "Level tracing": False, "Erase": True}
"""The effects that the user leads by hand. The others, such as Threshold, count only where they change a label."""


class Brush:
    """Every effect leaves its shape in one image of the editor's, the modifier labelmap."""

    def __init__(self) -> None:
        self._seen = 0

    def note(self, output: Node, segmentId: str | None, volume: Node) -> None:
        """Call when a segment's representation has changed. Keeps the stroke, if one was the cause."""
        editor = views.editorOf(output)
        if not (editor and (effect := editor.activeEffect()) and segmentId == editor.currentSegmentID()):
            return
        shape, segment = effect.modifierLabelmap(), output.GetSegmentation().GetSegment(segmentId)
        if not self._seen < shape.GetMTime() < segment.GetRepresentation(outputs.BINARY).GetMTime():
            return
        self._seen = shape.GetMTime()
        if effect.name in ERASES and (voxels := _voxels(shape, volume)).size:
            packed = base64.b64encode(zlib.compress(np.diff(voxels, prepend=0).astype("<i8").tobytes())).decode()
            standing = [*_standing(output, segment), (ERASES[effect.name], packed)]
            store(output, STROKES, stored(output, STROKES) | {segmentId: standing})
            segment.SetTag(STROKES, len(standing))


def covered(output: Node, part: outputs.Part) -> Iterator[tuple[int, NDArray]]:
    """For each stroke of a part, the value that it gave, and its voxels as flat indices into the volume."""
    for erases, packed in _standing(output, part.segment) if part.segment else ():
        yield (
            0 if erases else part.label.value,
            np.frombuffer(zlib.decompress(base64.b64decode(packed)), "<i8").cumsum(),
        )


def forget(output: Node, parts: list[outputs.Part]) -> None:
    """Drop the strokes, once they are in the record."""
    output.RemoveAttribute(STROKES)
    for segment in filter(None, (part.segment for part in parts)):
        segment.RemoveTag(STROKES)


def _standing(output: Node, segment: Any) -> list:
    strokes = stored(output, STROKES).get(output.GetSegmentation().GetSegmentIdBySegment(segment), [])
    return strokes[: int(outputs.tagOf(segment, STROKES) or 0)]


def _voxels(shape: vtk.vtkImageData, volume: Node) -> NDArray:
    array, toRAS = outputs.arrayOf(shape, shape.GetImageToWorldMatrix)
    k, j, i = np.unravel_index(np.flatnonzero(array.astype(np.uint8, copy=False).view(bool)), array.shape)
    ijk = (matrixOf(volume.GetRASToIJKMatrix) @ toRAS @ [i, j, k, np.ones_like(i)])[:3].round().astype(int)
    size = volume.GetImageData().GetDimensions()
    inside = (np.greater_equal(ijk.T, 0) & np.less(ijk.T, size)).all(axis=1)
    return np.ravel_multi_index(tuple(ijk[::-1, inside]), size[::-1])

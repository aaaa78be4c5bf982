"""What happens when Slicer loads a module, before any panel is opened."""

import functools
from typing import Any

import slicer
import vtk

from CTTissueLib import Node, strokes
from CTTissueLib.edits import RECORD, VOLUME, settingsOf
from CTTissueLib.nodes import removeHelpers
from CTTissueLib.outputs import SEGMENTATION


def startModule(module: Any, title: str, category: str, summary: str) -> None:
    """Fill in what Slicer shows of a module, and watch the scene: a saved one may be edited with no panel open."""
    _watch(slicer.mrmlScene)
    module.title, module.categories = title, [category]
    module.dependencies = ["SampleData", "Segmentations", "SegmentEditor", "Volumes"]
    module.contributors = ["The CTTissue contributors"]
    module.helpText = f"{summary} For research use only."
    module.acknowledgementText = "The training data is credited in the extension's documentation."


@functools.cache
def _watch(scene: Node) -> None:
    """From now on, note the strokes in each output, and remove each helper along with its last owner."""
    brush = strokes.Brush()

    @vtk.calldata_type(vtk.VTK_STRING)
    def onEdited(output: Node, event: object, segmentId: str | None) -> None:
        if settingsOf(output) and (volume := output.GetNodeReference(VOLUME) or output.GetNodeReference(RECORD)):
            brush.note(output, segmentId, volume)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def onAdded(caller: object, event: object, node: Node) -> None:
        if node.IsA(SEGMENTATION):
            node.AddObserver(slicer.vtkSegmentation.RepresentationModified, onEdited)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def onRemoved(caller: object, event: object, node: Node) -> None:
        if node.IsA("vtkMRMLDisplayableNode") and not scene.IsClosing() and not scene.IsImporting():
            removeHelpers(node)

    scene.AddObserver(scene.NodeAddedEvent, onAdded)
    scene.AddObserver(scene.NodeRemovedEvent, onRemoved)
    for node in slicer.util.getNodesByClass(SEGMENTATION):
        onAdded(scene, None, node)

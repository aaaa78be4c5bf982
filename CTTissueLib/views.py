"""The slice views and the Segment Editor."""

import slicer

from CTTissueLib import Node, Widget
from CTTissueLib.grid import Grid
from CTTissueLib.nodes import FORMAT
from CTTissueLib.outputs import LABELMAP, SEGMENTATION


def sliceInView(volume: Node) -> int | None:
    """The volume's axial slice at the middle of the axial view, or None if that view is off the scan."""

    def preference(view: Node) -> tuple[bool, bool, bool]:
        axial = abs(view.GetSliceToRAS().GetElement(2, 2)) > 0.7
        return axial, bool(view.IsViewVisibleInLayout()), view.GetLayoutName() == "Red"

    view = max(slicer.util.getNodesByClass("vtkMRMLSliceNode"), key=preference, default=None)
    return view and Grid.of(volume).sliceAt(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3])


def show(volume: Node, output: Node = None, *, fit: bool = False) -> None:
    """Show a volume with its output. Other outputs are hidden, or the last scan's labels would lie over this one."""
    for node in slicer.util.getNodesByClass(SEGMENTATION):
        if node.GetAttribute(FORMAT):
            node.SetDisplayVisibility(node is output)
    labelmap = output if output and output.IsA(LABELMAP) else None
    slicer.util.setSliceViewerLayers(background=volume, label=labelmap, labelOpacity=0.4 if labelmap else None, fit=fit)


def jumpTo(volume: Node, k: int) -> None:
    """Bring every view to the middle of an axial slice."""
    point = Grid.of(volume).centre(k)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.RotateToVolumePlane(volume)
        view.JumpSliceByOffsetting(*point)


def openSegmentEditor(volume: Node, segmentation: Node) -> None:
    """Switch to the Segment Editor, ready to paint."""
    show(volume, segmentation)
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    slicer.util.selectModule("SegmentEditor")
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)


def editorOf(segmentation: Node) -> Widget:
    """The Segment Editor, if it is at work on this segmentation, or else None."""
    module = getattr(slicer.modules, "SegmentEditorWidget", None)  # Absent until it is first opened.
    return module.editor if module and module.editor and module.editor.segmentationNode() is segmentation else None


def forgetUndo(segmentation: Node) -> None:
    """Undo would bring back an older answer of the model, and all its differences would look like the user's edits."""
    if editor := editorOf(segmentation):
        editor.undoEnabled = True  # The widget's only way to clear its history.

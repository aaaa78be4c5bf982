"""The slice views and the Segment Editor."""

import slicer
import vtk

from cttissue.errors import InputError
from CTTissueLib import Node
from CTTissueLib.grid import Grid
from CTTissueLib.outputs import BINARY
from CTTissueLib.worker import Steps

SURFACE = "Closed surface"


def sliceInView(volume: Node) -> int | None:
    """The volume's axial slice at the middle of the axial view, or None if that view is off the scan."""

    def preference(view: Node) -> tuple[bool, bool, bool]:
        axial = abs(view.GetSliceToRAS().GetElement(2, 2)) > 0.7
        return axial, bool(view.IsViewVisibleInLayout()), view.GetLayoutName() == "Red"

    view = max(slicer.util.getNodesByClass("vtkMRMLSliceNode"), key=preference, default=None)
    return view and Grid.of(volume).sliceAt(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3])


def show(volume: Node, output: Node = None, *, fit: bool = False) -> None:
    """Show a volume, and over it a labelmap. A segmentation shows by itself."""
    labelmap = output if output and output.IsA("vtkMRMLLabelMapVolumeNode") else None
    slicer.util.setSliceViewerLayers(background=volume, label=labelmap, labelOpacity=0.4 if labelmap else None, fit=fit)


def jumpTo(volume: Node, k: int) -> None:
    """Bring every view to the middle of an axial slice."""
    point = Grid.of(volume).centre(k)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.RotateToVolumePlane(volume)
        view.JumpSliceByOffsetting(*point)


def toggleSurfaces(output: Node) -> Steps[None]:
    """Show a segmentation in the 3D view, or hide it there. Each segment is a step, so that Slicer responds."""
    segmentation = output.GetSegmentation()
    if segmentation.ContainsRepresentation(SURFACE):
        output.RemoveClosedSurfaceRepresentation()
        return
    segmentation.SetConversionParameter("Conversion method", "1")  # Surface nets, with their own smoothing.
    segmentation.SetConversionParameter("SurfaceNets smoothing", "1")

    def versions() -> dict[str, int]:
        names = segmentation.GetSegmentIDs()
        return {name: segmentation.GetSegment(name).GetRepresentation(BINARY).GetMTime() for name in names}

    before, surfaces = versions(), dict[str, vtk.vtkPolyData]()
    for name in before:
        yield len(surfaces) / len(before), "Making the surfaces"
        if versions() != before:
            raise InputError("The segmentation was edited meanwhile. Press Show 3D again.")
        surfaces[name] = vtk.vtkPolyData()
        slicer.modules.segmentations.logic().GetSegmentClosedSurfaceRepresentation(output, name, surfaces[name], False)
    with slicer.util.NodeModify(output):
        for name, surface in surfaces.items():
            segmentation.GetSegment(name).AddRepresentation(SURFACE, surface)
        segmentation.InvokeEvent(segmentation.ContainedRepresentationNamesModified)
        output.Modified()
    slicer.util.resetThreeDViews()


def openSegmentEditor(volume: Node, segmentation: Node) -> None:
    """Switch to the Segment Editor, ready to paint."""
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    slicer.util.selectModule("SegmentEditor")
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)


def forgetUndo(segmentation: Node) -> None:
    """Undo would bring back an older answer of the model, and all its differences would look like the user's edits."""
    module = getattr(slicer.modules, "SegmentEditorWidget", None)  # Absent until it is first opened.
    if module and module.editor.segmentationNode() is segmentation:
        module.editor.undoEnabled = True  # The widget's only way to clear its history.

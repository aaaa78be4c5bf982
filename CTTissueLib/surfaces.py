"""A segmentation's surfaces for the 3D view.

Slicer's own converter would hold the application for seconds. These are the same surfaces, from the same filters, whose
``Update`` lets go of Python's lock and so can run in a thread.
"""

import slicer
import vtk

from cttissue.errors import InputError
from CTTissueLib import Node
from CTTissueLib.outputs import BINARY
from CTTissueLib.worker import Steps, inThread

SURFACE = "Closed surface"
SMOOTHING_ITERATIONS = 8


def toggle(output: Node) -> Steps[None]:
    """Show a segmentation in the 3D view, or hide it there."""
    segmentation = output.GetSegmentation()
    if segmentation.ContainsRepresentation(SURFACE):
        output.RemoveClosedSurfaceRepresentation()
        return
    segmentation.SetConversionParameter("Conversion method", "1")  # Slicer goes on with surface nets after a stroke.
    segmentation.SetConversionParameter("SurfaceNets smoothing", "1")

    def versions() -> dict[str, int]:
        names = segmentation.GetSegmentIDs()
        return {name: segmentation.GetSegment(name).GetRepresentation(BINARY).GetMTime() for name in names}

    before, surfaces = versions(), dict[str, vtk.vtkPolyData]()
    for name in before:
        surfaces[name] = yield from _surface(segmentation.GetSegment(name), len(surfaces) / len(before))
        if versions() != before:
            raise InputError("The segmentation was edited meanwhile. Press Show 3D again.")
    with slicer.util.NodeModify(output):
        for name, surface in surfaces.items():
            segmentation.GetSegment(name).AddRepresentation(SURFACE, surface)
        segmentation.InvokeEvent(segmentation.ContainedRepresentationNamesModified)
        output.Modified()
    slicer.util.resetThreeDViews()


def _surface(segment: Node, fraction: float) -> Steps[vtk.vtkPolyData]:
    labels, voxels = segment.GetRepresentation(BINARY), vtk.vtkImageData()
    if labels.IsEmpty():
        return vtk.vtkPolyData()
    voxels.DeepCopy(labels)  # The user may go on painting.
    voxels.SetOrigin(0, 0, 0)
    voxels.SetSpacing(1, 1, 1)
    pad, nets, place = vtk.vtkImageConstantPad(), vtk.vtkSurfaceNets3D(), vtk.vtkTransformPolyDataFilter()
    pad.SetInputData(voxels)
    pad.SetOutputWholeExtent([end + side for end, side in zip(voxels.GetExtent(), (-1, 1) * 3, strict=True)])
    nets.SetInputConnection(pad.GetOutputPort())
    nets.SetValue(0, segment.GetLabelValue())
    nets.SetNumberOfIterations(SMOOTHING_ITERATIONS)
    labels.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    (transform := vtk.vtkTransform()).SetMatrix(matrix)
    place.SetInputConnection(nets.GetOutputPort())
    place.SetTransform(transform)
    yield from inThread(nets.Update, (fraction, "Making the surfaces"))
    if nets.GetOutput().GetNumberOfPolys():
        place.Update()
    return place.GetOutput()

"""Draw the tutorial's pictures: each panel at work on the phantom, beside Slicer's own rendering of the slices.

python -m Testing.slicer_stand_ins.screenshots docs/pictures
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import slicer
import vtk
from PIL import Image
from PyQt5 import QtGui
from vtk.util.numpy_support import vtk_to_numpy

from Testing.slicer_stand_ins.application import Application
from Testing.slicer_stand_ins.strict_qt import plain
from Testing.slicer_stand_ins.user import click, settle

ROOT = Path(__file__).resolve().parents[2]
PANEL_WIDTH, VIEW_WIDTH = 420, 460


def render(view, height):
    """A slice view with its segmentation, drawn offscreen."""
    node, window, renderer = view.GetSliceNode(), vtk.vtkRenderWindow(), vtk.vtkRenderer()
    window.SetOffScreenRendering(True)
    window.SetSize(VIEW_WIDTH, height)
    window.AddRenderer(renderer)
    vtk.vtkRenderWindowInteractor().SetRenderWindow(window)
    offset = view.GetSliceOffset()
    view.ResizeSliceNode(VIEW_WIDTH, height)
    view.FitSliceToBackground()
    view.SetSliceOffset(offset)
    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetInputConnection(view.GetImageDataConnection())
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    actor.SetMapper(mapper)
    renderer.AddViewProp(actor)
    managers = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance().InstantiateDisplayableManagers(renderer)
    managers.SetMRMLDisplayableNode(node)
    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.ReadFrontBufferOff()
    grab.Update()
    managers.SetMRMLDisplayableNode(None)
    return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, VIEW_WIDTH, 3)[::-1].copy()


def save(application, panel, views, path):
    settle(panel)
    parent = plain(panel.parent)
    for _ in range(3):
        application.qt.processEvents()
        parent.resize(PANEL_WIDTH, parent.layout().totalHeightForWidth(PANEL_WIDTH) // 2 * 2)
    parent.grab().save(str(path))
    with Image.open(path) as grabbed:
        left = np.asarray(grabbed.convert("RGB"))
    right = np.vstack([render(application.views[name], len(left) // len(views)) for name in views])
    Image.fromarray(np.hstack([left[: len(right)], right])).save(path, optimize=True)


def main(folder):
    application = Application()
    application.qt.setFont(QtGui.QFont("DejaVu Sans", 9))
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    factory.SetMRMLApplicationLogic(application._logic)
    factory.RegisterDisplayableManager("vtkMRMLSegmentationsDisplayableManager2D")
    tissues, l3, window = (
        application.load(ROOT / name / f"{name}.py")
        for name in ("TissueClassifier", "L3Composition", "WindowClassifier")
    )
    sys.modules["CTTissueLib.installation"].packages_folder().mkdir()
    with application.panel(tissues) as panel:
        click(panel, "Add phantom")
        click(panel, "Apply")
        save(application, panel, ["Red", "Green"], folder / "slicer-tissues.png")
    slicer.mrmlScene.Clear()
    with application.panel(l3) as panel:
        click(panel, "Add phantom")
        panel.sex.currentIndex, panel.numbers["height_cm"].value, panel.numbers["weight_kg"].value = 2, 176, 78
        click(panel, "Apply")
        save(application, panel, ["Red", "Yellow"], folder / "slicer-l3.png")
    slicer.mrmlScene.Clear()
    with application.panel(window) as panel:
        click(panel, "Add sample")
        click(panel, "Classify image")
        save(application, panel, ["Red"], folder / "slicer-window.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["CTTISSUE_HOME"]:
        main(Path(sys.argv[1]))

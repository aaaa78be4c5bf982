"""What a user does in the application."""

import time

import numpy as np
import slicer
from PyQt5 import QtWidgets

from Testing.slicer_stand_ins.strict_qt import plain, slot_errors

PATIENCE_S = 120


def button(panel, text):
    buttons = plain(panel.parent).findChildren(QtWidgets.QPushButton)
    (found,) = [each for each in buttons if each.text() == text and not each.isHidden()]
    return found


def press(panel, text):
    """Press a button, and do not wait."""
    found = button(panel, text)
    assert found.isEnabled(), found.toolTip()
    found.click()


def until(condition):
    """Run Qt's event loop until something holds."""
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        QtWidgets.QApplication.processEvents()
        if slot_errors:
            raise slot_errors.pop()
        time.sleep(0.003)


def settle(panel):
    """Wait until the panel has nothing left to do."""
    runners = [each for each in vars(panel).values() if type(each).__name__ == "Runner"]
    timers = [each for name, each in vars(panel).items() if name == "_settled"]
    until(lambda: not any(runner.job for runner in runners) and not any(timer.isActive() for timer in timers))


def click(panel, text):
    """Press a button, wait, and expect no complaint."""
    press(panel, text)
    settle(panel)
    assert not panel.runner.failed, panel.runner.message.text


def cells(table):
    widget = table.widget
    return [[widget.item(row, column).text() for column in range(widget.columnCount)] for row in range(widget.rowCount)]


def add_volume(volume, name="CT"):
    """A core Volume as a node."""
    return slicer.util.addVolumeFromArray(volume.hu, np.diag([-1, -1, 1, 1]) @ volume.affine, name)


def mask(output, segment_id, volume):
    """A segment as Slicer's own function reads it."""
    return slicer.util.arrayFromSegmentBinaryLabelmap(output, segment_id, volume) > 0


def paint(application, volume, output, segment_id, where, **how):
    """One stroke in the Segment Editor."""
    application.editor.setSegmentationNode(output)
    application.editor.setSourceVolumeNode(volume)
    application.editor._stroke(segment_id, where, **how)


def save_and_reopen(file):
    """Save the scene, close it, and open it again: a bundle, or a file for each changed node, as the dialog does."""
    scene = slicer.mrmlScene
    if file.suffix == ".mrb":
        assert scene.WriteToMRB(str(file))
        scene.Clear()
        assert scene.ReadFromMRB(str(file))
        return
    scene.SetURL(str(file))
    scene.SetRootDirectory(str(file.parent))
    for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
        if node.GetSaveWithScene() and not node.GetHideFromEditors() and node.AddDefaultStorageNode():
            if (storage := node.GetStorageNode()) and not storage.GetFileName():
                storage.SetFileName(str(file.parent / f"{node.GetID()}.{storage.GetDefaultWriteFileExtension()}"))
            if storage and node.GetModifiedSinceRead():
                assert storage.WriteData(node)
    assert scene.Commit()
    scene.Clear()
    scene.SetURL(str(file))
    assert scene.Import()

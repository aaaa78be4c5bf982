"""The three CTK and MRML widgets that the panels use. Each shows only names that Python can reach on the real one."""

from types import SimpleNamespace
from typing import ClassVar

import slicer
import vtk
from PyQt5 import QtCore, QtWidgets


def stored(kind, name, default):
    """A Qt property that only keeps its value."""
    return QtCore.pyqtProperty(
        kind, lambda self: self.__dict__.get(f"_{name}", default), lambda self, value: setattr(self, f"_{name}", value)
    )


class ctkCollapsibleButton(QtWidgets.QAbstractButton):
    _HEADER = 26

    def __init__(self):
        super().__init__()
        self._collapsed = False
        self.setContentsMargins(0, self._HEADER, 0, 0)
        self.setSizePolicy(QtWidgets.QSizePolicy.Preferred, QtWidgets.QSizePolicy.Maximum)

    def _collapse(self, collapsed):
        self._collapsed = collapsed
        self.setMaximumHeight(self._HEADER if collapsed else QtWidgets.QWIDGETSIZE_MAX)

    collapsed = QtCore.pyqtProperty(bool, lambda self: self._collapsed, _collapse)

    def paintEvent(self, event):
        option = QtWidgets.QStyleOptionButton()
        option.initFrom(self)
        option.rect.setHeight(self._HEADER)
        painter = QtWidgets.QStylePainter(self)
        painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, option)
        painter.drawText(option.rect, QtCore.Qt.AlignVCenter, f"  {'▸' if self._collapsed else '▾'} {self.text()}")


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files, AdjustToMinimumContentsLength = 1, 2, 2
    currentPathChanged = QtCore.pyqtSignal(str)
    filters, nameFilters = stored(int, "filters", 7), stored("QStringList", "nameFilters", [])
    sizeAdjustPolicy = stored(int, "sizeAdjustPolicy", 0)

    def __init__(self):
        super().__init__()
        self._edit = QtWidgets.QLineEdit(textChanged=self.currentPathChanged)
        layout = QtWidgets.QHBoxLayout(self, spacing=0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._edit)
        layout.addWidget(QtWidgets.QToolButton(text="…"))

    def setCurrentPath(self, path):
        self._edit.setText(path)

    currentPath = QtCore.pyqtProperty(str, lambda self: self._edit.text(), setCurrentPath)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it moves on to a neighbour when its node is removed. It is idle while a scene loads."""

    _signatures: ClassVar = ["currentNodeChanged(vtkMRMLNode*)"]
    currentNodeChanged = QtCore.pyqtSignal(object)
    nodeTypes, noneDisplay = stored("QStringList", "nodeTypes", []), stored(str, "noneDisplay", "None")
    showChildNodeTypes, noneEnabled = stored(bool, "showChildNodeTypes", True), stored(bool, "noneEnabled", False)
    addEnabled, removeEnabled = stored(bool, "addEnabled", True), stored(bool, "removeEnabled", True)
    renameEnabled = stored(bool, "renameEnabled", False)

    def __init__(self):
        super().__init__()
        self._box, self._current, self._scene = QtWidgets.QComboBox(), None, None
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def setMRMLScene(self, scene):
        self._scene = scene
        events = scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndImportEvent, scene.EndCloseEvent
        tags = [scene.AddObserver(event, self._update) for event in events]
        self.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in tags])
        self._update()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        offered = self._offered()
        if node not in offered:
            node = None if self.noneEnabled or not offered else offered[-1]
        self._box.clear()
        self._box.addItem(node.GetName() if node else self.noneDisplay)
        if node is not self._current:
            self._current = node
            self.currentNodeChanged.emit(node)

    def _offered(self):
        def fits(node):
            kind = node.IsA if self.showChildNodeTypes else node.GetClassName().__eq__
            return any(map(kind, self.nodeTypes)) and not node.GetHideFromEditors()

        return list(filter(fits, slicer.util.getNodesByClass("vtkMRMLNode") if self._scene else ()))

    def _update(self, caller=None, event=None):
        if not (self._scene.IsImporting() or self._scene.IsClosing()):
            offered = self._offered()
            removed = self._current and offered and self._current not in offered
            self.setCurrentNode(offered[-1] if removed else self._current)


class SegmentEditor:
    """Slicer's own editor logic, behind the few names of ``qMRMLSegmentEditorWidget`` that the panels use."""

    def __init__(self):
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag("SegmentEditor")
        self._node = slicer.mrmlScene.AddNode(node)
        self._history = slicer.vtkSegmentationHistory()
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetSegmentEditorNode(self._node)
        self._logic.SetSegmentationHistory(self._history)
        self._effect = None

    def activeEffect(self):
        return self._effect and SimpleNamespace(name=self._effect, modifierLabelmap=self._logic.GetModifierLabelmap)

    def currentSegmentID(self):
        return self._node.GetSelectedSegmentID() or ""

    def segmentationNode(self):
        return self._node.GetSegmentationNode()

    def setSegmentationNode(self, node):
        self._logic.SetSegmentationNode(node)
        self._history.SetSegmentation(node.GetSegmentation())

    def setSourceVolumeNode(self, node):
        self._node.SetAndObserveSourceVolumeNode(node)

    undoEnabled = property(None, lambda self, enabled: enabled and self._logic.ClearUndoState())

    def _stroke(self, segment_id, where, *, erase=False, overlap=False, effect="Paint"):
        """What the Paint and Erase effects do at the end of a stroke."""
        logic, node, self._effect = self._logic, self._node, "Erase" if erase else effect
        node.SetSelectedSegmentID(segment_id)
        node.SetOverwriteMode(node.OverwriteNone if overlap else node.OverwriteAllSegments)
        logic.UpdateReferenceGeometryImage()
        logic.ResetModifierLabelmapToDefault()
        brush = logic.GetModifierLabelmap()
        vtk.util.numpy_support.vtk_to_numpy(brush.GetPointData().GetScalars()).reshape(brush.GetDimensions()[::-1])[
            where
        ] = 1
        brush.Modified()
        logic.SaveStateForUndo()
        mode = logic.ModificationModeRemove if erase else logic.ModificationModeAdd
        logic.ModifySegmentByLabelmap(self.segmentationNode(), segment_id, brush, mode, False, False)

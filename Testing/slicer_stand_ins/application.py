"""As much of the Slicer application as the modules need, around the real MRML of ``slicer-core``."""

import contextlib
import importlib.util
import os
import sys
import tempfile
import types
import unittest
from pathlib import Path
from types import SimpleNamespace

import slicer
import vtk.util.numpy_support
from PyQt5 import QtWidgets

from Testing.slicer_stand_ins import widgets
from Testing.slicer_stand_ins.strict_qt import Class, plain, qt

VIEWS = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        super().__init__()
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """The real one adds the developer's buttons."""


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        if node := slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode"):
            return node
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(self.moduleName)
        return slicer.mrmlScene.AddNode(node)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        """The real one shows the message for a moment."""

    def runTest(self):
        """As under "Reload and Test": every method with ``test`` in its name."""
        names = [name for name in dir(self) if "test" in name and callable(getattr(self, name))]
        assert names
        for name in names:
            self.setUp()
            getattr(self, name)()
            self.tearDown()


class Application:
    """Make one for a process. ``answers`` are the replies to the next dialogs, and ``asked`` their questions."""

    def __init__(self):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self.answers, self.asked, self.opened, self.module = [], [], [], None
        self.cache = tempfile.TemporaryDirectory()
        self._make_scene()
        self.editor = widgets.SegmentEditor()
        slicer.modules.SegmentEditorWidget = SimpleNamespace(editor=self.editor)
        slicer.qMRMLNodeComboBox = Class(widgets.qMRMLNodeComboBox)
        slicer.app = SimpleNamespace(layoutManager=lambda: SimpleNamespace(mrmlSliceLogics=lambda: self.logics))
        slicer.app.processEvents = self.qt.processEvents
        slicer.util.confirmOkCancelDisplay = self._ask
        slicer.util.getModuleWidget = lambda name: getattr(slicer.modules, f"{name}Widget")
        slicer.util.selectModule = lambda name: setattr(self, "module", name)
        slicer.util.resetThreeDViews = lambda: None
        slicer.util.tryWithErrorDisplay = lambda message, waitCursor: contextlib.nullcontext()
        dialogs = dict.fromkeys(["getSaveFileName", "getOpenFileName", "getExistingDirectory"], self._ask)
        qt.QFileDialog, qt.QInputDialog = SimpleNamespace(**dialogs), SimpleNamespace(getText=self._ask)
        qt.QDesktopServices = SimpleNamespace(openUrl=lambda url: self.opened.append(url.toLocalFile()))
        bases = {name: value for name, value in globals().items() if name.startswith("ScriptedLoadableModule")}
        ctk = {name: Class(getattr(widgets, name)) for name in ("ctkCollapsibleButton", "ctkPathLineEdit")}
        sys.modules["qt"] = qt
        for name, contents in ("slicer.ScriptedLoadableModule", bases), ("ctk", ctk):
            sys.modules[name] = types.ModuleType(name)
            vars(sys.modules[name]).update(contents)

    def load(self, file):
        """Run a module's file as Slicer does at start-up, and give the Python module."""
        file = Path(file)
        sys.path.insert(0, str(file.parent))
        spec = importlib.util.spec_from_file_location(file.stem, file)
        module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.description = getattr(module, file.stem)(SimpleNamespace(path=str(file))).parent
        return module

    @contextlib.contextmanager
    def panel(self, module):
        """A module's widget, set up and entered."""
        parent = qt.QWidget()
        qt.QVBoxLayout(parent)
        widget = getattr(module, f"{module.__name__}Widget")(parent)
        widget.setup()
        widget.enter()
        parent.show()
        try:
            yield widget
        finally:
            widget.cleanup()
            widgets.QtCore.QObject.deleteLater(plain(parent))
            self.qt.sendPostedEvents(None, widgets.QtCore.QEvent.DeferredDelete)

    def _ask(self, *arguments):
        self.asked.append([plain(each) for each in arguments if isinstance(each, str)])
        return self.answers.pop(0)

    def _make_scene(self):
        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self._logic = slicer.vtkSlicerApplicationLogic()
        self._logic.SetMRMLScene(scene)
        self._logic.SetTemporaryPath(self.cache.name)
        files, cache = slicer.vtkDataIOManager(), slicer.vtkCacheManager()  # Reading a bundle needs these.
        cache.SetRemoteCacheDirectory(self.cache.name)
        files.SetCacheManager(cache)
        scene.SetDataIOManager(files)
        slicer.modules = SimpleNamespace()
        for name, kind in ("Colors", "Color"), ("Volumes", "Volumes"), ("Segmentations", "SegmentationsModule"):
            logic = getattr(slicer, f"vtkSlicer{kind}Logic")()
            logic.SetMRMLApplicationLogic(self._logic)
            logic.SetMRMLScene(scene)
            self._logic.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        self.logics, self.views = vtk.vtkCollection(), {}
        for name, orientation in VIEWS.items():
            view = self.views[name] = slicer.vtkMRMLSliceLogic()
            view.SetMRMLApplicationLogic(self._logic)
            view.SetMRMLScene(scene)
            view.AddSliceNode(name).SetDefaultOrientation(orientation)
            view.GetSliceNode().SetOrientation(orientation)
            self.logics.AddItem(view)

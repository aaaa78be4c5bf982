"""Every name that the modules take from Slicer, CTK, Qt and VTK exists, even on paths that no test runs."""

import ast
import inspect

import slicer
import vtk
from PyQt5 import QtCore, QtGui, QtWidgets

from extension.archive import MODULES, ROOT

FILES = [*(ROOT / name / f"{name}.py" for name in MODULES), *(ROOT / "CTTissueLib").glob("*.py")]
IN_THE_APPLICATION = {
    "slicer.mrmlScene": "Base/Python/slicerqt.py",
    "slicer.app": "Base/Python/slicer/__init__.py",
    "slicer.modules": "Base/Python/slicer/__init__.py",
    "slicer.qMRMLNodeComboBox": "Libs/MRML/Widgets/qMRMLNodeComboBox.h",
    "ctk.ctkCollapsibleButton": "Libs/Widgets/ctkCollapsibleButton.h",
    "ctk.ctkPathLineEdit": "Libs/Widgets/ctkPathLineEdit.h",
    "SampleData.SampleDataLogic": "Modules/Scripted/SampleData/SampleData.py",
}
"""What ``slicer-core`` lacks, and where the source of Slicer 5.12 or of CTK defines it."""


def attributes():
    return [
        node
        for file in FILES
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
    ]


def unknown(dotted_names):
    util = ast.parse(inspect.getsource(slicer.util))  # From its source, since the stand-in application adds to it.
    known = {f"slicer.util.{node.name}" for node in util.body if hasattr(node, "name")} | {"slicer.util"}
    known |= {f"slicer.{name}" for name in dir(slicer) if name.startswith("vtk")} | {f"vtk.{name}" for name in dir(vtk)}
    for name in dotted_names:
        root, first, *rest = name.split(".")
        if root == "qt":
            owners = [getattr(module, first) for module in (QtCore, QtGui, QtWidgets) if hasattr(module, first)]
            found = any(not rest or hasattr(owner, rest[0]) for owner in owners)
        elif first == "util" or root not in ("slicer", "vtk", "ctk", "SampleData"):
            found = root not in ("slicer", "vtk") or ".".join([root, first, *rest[:1]]) in known
        else:
            found = f"{root}.{first}" in known | IN_THE_APPLICATION.keys()
        if not found:
            yield name


def test_names_under_slicer_ctk_qt_and_vtk_exist():
    names = {name for node in attributes() if (name := ast.unparse(node)).replace(".", "").isidentifier()}
    wrong = {"slicer.util.loadVolum", "slicer.vtkMRMLNod", "qt.Qt.Plain", "qt.QLable", "ctk.ctkSlider", "vtk.vtkImage"}
    assert "slicer.util.arrayFromVolume" in names
    assert set(unknown(names | wrong)) == wrong


def test_methods_in_vtks_style_exist_on_some_class():
    classes = [getattr(module, name) for module in (slicer, vtk) for name in dir(module) if name.startswith("vtk")]
    known = {name for each in classes if isinstance(each, type) for name in vars(each)}
    ours = {node.attr for node in attributes() if ast.unparse(node).split(".")[0] not in ("qt", "ctk", "subprocess")}
    used = {
        name
        for name in ours
        if name.startswith(("Get", "Set", "Is", "Add", "Remove", "Create")) or name.endswith("Event")
    }
    assert len(used) > 50
    assert used - known == set()

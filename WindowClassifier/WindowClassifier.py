"""The Slicer module that tells the window of CT figures."""

import sys
from pathlib import Path

# Installing puts the shared packages beside this file. In a checkout they are one folder up.
if (checkout := Path(__file__).resolve().parents[1]).joinpath("CTTissueLib").is_dir() and str(checkout) not in sys.path:
    sys.path.append(str(checkout))

import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from numpy.typing import NDArray
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.worker.protocol import BOX, REGION
from CTTissueLib import Node, Widget, nodes, outputs, views, widgets
from CTTissueLib.grid import FLIP_RAS_LPS
from CTTissueLib.logic import Logic
from CTTissueLib.models import SHIPPED
from CTTissueLib.panel import Panel, describeModule
from CTTissueLib.selftest import SelfTest
from CTTissueLib.worker import WORKER, Steps, task

ANSWERS = {"bone": "Bone", "brain": "Brain", "soft_tissue": "Soft tissue", "lung": "Lung", "not_ct": "Not CT"}
CORNERS = ("left", "top", "right", "bottom")
STATE = "CTTissue.figures"

Row = dict[str, Any]


class WindowClassifier(ScriptedLoadableModule):
    def __init__(self, parent: Widget) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        describeModule(
            parent,
            "CT Window Classifier",
            "Quantification",
            "Tells whether each panel of a CT figure shows the bone, brain, soft-tissue or lung window. "
            "A wrong answer can be corrected and learnt from.",
        )


@dataclass(frozen=True)
class Figures:
    """What classifying gives."""

    rows: list[Row]
    """A row for each panel, with the columns of ``cttissue window``, and ``corrected``."""
    table: Any
    labelmap: Any = None
    """For a volume node: each panel's soft-tissue region (1) and box (2)."""


class WindowClassifierLogic(Logic):
    """From the Python console::

    slicer.util.getModuleLogic("WindowClassifier").classify(volumeNodeOrFolder).rows
    """

    job = "window"

    @task
    def classify(self, figures: Node | PathLike, *, model: PathLike = SHIPPED) -> Steps[Figures]:
        """Tell the window of each panel of a 2D volume node, a file, or the files in a folder. Corrections are kept."""
        file, labelmap, source = self.models.file(model), None, ""
        if isinstance(figures, slicer.vtkMRMLNode):
            pixels = _pixels(figures)
            seen = yield from WORKER.call("figures.look", figure=pixels, name=figures.GetName(), model=file)
            rows, labelmap, source = seen["rows"], _overlay(figures, seen["labels"]), f"{zlib.crc32(pixels):08x}"
        else:
            rows = yield from WORKER.call("figures.classify_files", path=Path(figures).absolute(), model=file)
        self.getParameterNode().SetNodeReferenceID("Figure", labelmap and figures.GetID())
        table = self._store(self._state() | {"rows": rows, "source": source})
        return Figures(self.rows(), table, labelmap)

    def rows(self) -> list[Row]:
        """The last rows, with the user's answers in place of the model's."""
        return _corrected(self._state())

    def correct(self, index: int, window: str) -> None:
        """Give the right answer for a row, or confirm the one it has."""
        state = self._state()
        if window not in ANSWERS or state["rows"][index]["panel"] is None:
            raise InputError(f"Choose a row that has a panel, and one of the answers {', '.join(ANSWERS)}.")
        state["answers"][_key(state, state["rows"][index])] = window
        self._store(state)

    @task
    def learn(self, *, model: PathLike = SHIPPED, name: str | None = None) -> Steps[str]:
        """Learn from the corrected rows, and give the new model's name. Only the user's own models get new versions."""
        node = self.figureNode()
        answers = [
            (_pixels(node) if node else row["file"], [row[corner] for corner in CORNERS], row["window"])
            for row in self.rows()
            if row["corrected"]
        ]
        file, name = self.models.file(model), name or self.models.successor(model)
        yield from WORKER.call("figures.learn", model=file, answers=answers, output=self.models.nextVersion(name))
        return name

    @task
    def showFile(self, file: PathLike, *, model: PathLike = SHIPPED) -> Steps[tuple[Any, Any]]:
        """Put a figure in the scene, in place of the last one shown. Gives its volume node and its labelmap."""
        seen = yield from WORKER.call(
            "figures.look", figure=Path(file).absolute(), name="", model=self.models.file(model)
        )
        volume = self.sceneNode("Shown", "vtkMRMLScalarVolumeNode", "Figure")
        _fill(volume, seen["grey"])
        return volume, _overlay(volume, seen["labels"])

    @task
    def addSample(self) -> Steps[Any]:
        """Add a synthetic figure of two panels to the scene."""
        pixels = yield from WORKER.call("figures.sample")
        volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Synthetic figure")
        _fill(volume, pixels)
        return volume

    def figureNode(self) -> Node:
        """The volume node that the rows describe, or None if they describe files."""
        return self.getParameterNode().GetNodeReference("Figure")

    def _state(self) -> dict[str, Any]:
        table = self.getParameterNode().GetNodeReference("Results")
        return json.loads((table and table.GetAttribute(STATE)) or '{"rows": [], "answers": {}, "source": ""}')

    def _store(self, state: dict[str, Any]) -> Node:
        table = self.sceneNode("Results", "vtkMRMLTableNode", "Windows")
        table.SetAttribute(STATE, json.dumps(state))
        nodes.writeTable(table, _corrected(state))
        return table


def _key(state: dict[str, Any], row: Row) -> str:
    """What a correction is remembered by: the pixels' checksum or else the file, and the box."""
    return str([state["source"] or row["file"], *(row[corner] for corner in CORNERS)])


def _corrected(state: dict[str, Any]) -> list[Row]:
    def corrected(row: Row, window: str | None) -> Row:
        status = "not_ct" if window == "not_ct" else "ok"
        answer = {"window": window, "confidence": None, "status": status, "message": ""} if window else {}
        return row | answer | {"corrected": bool(window)}

    return [corrected(row, state["answers"].get(_key(state, row))) for row in state["rows"]]


def _pixels(node: Node) -> NDArray:
    if (
        not node.IsA("vtkMRMLScalarVolumeNode")
        or not node.GetImageData()
        or node.GetImageData().GetDimensions()[2] != 1
    ):
        raise InputError(
            f"{node.GetName()} is not one 2D picture. Load a figure with Single File ticked, or give its file."
        )
    return slicer.util.arrayFromVolume(node)[0]


def _fill(volume: Node, grey: NDArray) -> None:
    """Show grey levels as they are, upright in the axial view."""
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP_RAS_LPS))
    slicer.util.updateVolumeFromArray(volume, grey[None])
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(0, 255)


def _overlay(volume: Node, labels: NDArray) -> Node:
    nodes.checkPresent(volume)
    labelmap = nodes.helperOf(volume, "CTTissue.regions", outputs.LABELMAP, "regions")
    outputs.write(labelmap, labels[None], (REGION, BOX), (), volume)
    return labelmap


class WindowClassifierWidget(Panel):
    logicClass = WindowClassifierLogic

    def build(self) -> None:
        self._rows: list[Row] = []
        self._source = None
        self.viewer = widgets.Runner(self.refresh)
        self.imageSelector = widgets.nodeSelector("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
        self.imageSelector.setMRMLScene(slicer.mrmlScene)
        self.imageSelector.connect("currentNodeChanged(vtkMRMLNode*)", self.refresh)
        self.folder = widgets.pathEdit(folder=True)
        self.folder.connect("currentPathChanged(QString)", self.refresh)
        form = widgets.section(self.layout, "Figures")
        form.addRow("Model:", self.modelSelector)
        form.addRow("Image:", self.imageSelector)
        sample = self.button("Add sample", "Add a synthetic figure.", self._addSample, self.idle)
        image = self.button(
            "Classify image", "Tell each panel's window.", self._classifyImage, self._hasImage, self.idle
        )
        form.addRow("", widgets.row(sample, image))
        form.addRow("Folder:", self.folder)
        tip = "Tell the window of every picture in the folder, at any depth."
        form.addRow("", self.button("Classify folder", tip, self._classifyFolder, self._hasFolder, self.idle))
        self.runner.addTo(form)

        form = widgets.section(self.layout, "Panels")
        self.table = widgets.Table("Figure", "Panel", "Window", "Confidence")
        self.table.widget.connect("itemSelectionChanged()", self._onRowChosen)
        form.addRow(self.table.widget)
        form.addRow(self.viewer.message)
        form.addRow(self.button("Save table…", "Save it as a CSV file.", self._saveTable, self._hasRows, self.idle))

        form = widgets.section(self.layout, "Correct and learn")
        self.answerSelector = widgets.choice([(title, key) for key, title in ANSWERS.items()])
        correct = self.button("Set", "Give the selected panel this answer.", self._correct, self._hasPanel, self.idle)
        form.addRow("Right answer:", widgets.row(self.answerSelector, correct))
        form.addRow(self.button("Learn", "Learn from your answers.", self._learn, self._hasAnswers, self.idle))
        form.addRow("Model:", self.modelButtons())
        for event in slicer.mrmlScene.EndImportEvent, slicer.mrmlScene.EndCloseEvent:
            self.addObserver(slicer.mrmlScene, event, self._showRows)
        self._showRows()

    def cleanup(self) -> None:
        self.viewer.cancel()
        super().cleanup()

    def onSceneClosing(self, caller: object, event: object) -> None:
        super().onSceneClosing(caller, event)
        self.viewer.cancel()
        self._source = None

    def _hasImage(self) -> str | None:
        return None if self.imageSelector.currentNode() else "Load a picture and choose it as the image."

    def _hasFolder(self) -> str | None:
        return None if self.folder.currentPath else "Choose a folder."

    def _hasRows(self) -> str | None:
        return None if self._rows else "Classify an image or a folder first."

    def _hasPanel(self) -> str | None:
        return None if (self._row() or {}).get("panel") else "Select a panel in the table."

    def _hasAnswers(self) -> str | None:
        return None if any(row["corrected"] for row in self._rows) else "Set the right answer for a panel first."

    def _row(self) -> Row | None:
        index = self.table.widget.currentRow()
        return self._rows[index] if 0 <= index < len(self._rows) else None

    def _addSample(self) -> None:
        def done(volume: Node) -> None:
            self.imageSelector.setCurrentNode(volume)
            views.show(volume, fit=True)

        self.run(self.logic.addSample.steps(), done)

    def _classifyImage(self) -> None:
        self._classify(self.imageSelector.currentNode())

    def _classifyFolder(self) -> None:
        self._classify(self.folder.currentPath)

    def _classify(self, source: Node | PathLike) -> None:
        def done(figures: Figures) -> None:
            self._source = source
            self._showRows()
            if figures.labelmap:
                views.show(source, figures.labelmap, fit=True)
            self.table.widget.selectRow(max(self.table.widget.currentRow(), 0))
            self._onRowChosen()

        self.run(self.logic.classify.steps(source, model=self.model), done)

    def _showRows(self, caller: object = None, event: object = None) -> None:
        self._rows = self.logic.rows()
        self.table.show(
            [
                (
                    Path(row["file"]).name,
                    row["panel"],
                    ANSWERS.get(row["window"]) or (row["window"] or row["status"]).replace("_", " "),
                    "yours" if row["corrected"] else widgets.number(row["confidence"], 2) if row["panel"] else "",
                )
                for row in self._rows
            ]
        )
        self.refresh()

    def _onRowChosen(self) -> None:
        if (row := self._row()) and row["panel"]:
            self.answerSelector.currentIndex = max(self.answerSelector.findData(row["window"]), 0)
            if not self.logic.figureNode():
                steps = self.logic.showFile.steps(row["file"], model=self.model)
                self.viewer.start(steps, lambda shown: views.show(*shown, fit=True))
        if row:
            self.viewer.say(row["message"])
        self.refresh()

    def _correct(self) -> None:
        self.logic.correct(self.table.widget.currentRow(), self.answerSelector.currentData)
        self._showRows()

    def _learn(self) -> None:
        def done(name: str) -> None:
            self.listModels(name)
            if source := self.logic.figureNode() or self._source:
                self._classify(source)

        self.run(self.logic.learn.steps(model=self.model), done)

    def _saveTable(self) -> None:
        self.saveTable(self._rows, "windows.csv")


class WindowClassifierTest(SelfTest):
    logicClass = WindowClassifierLogic

    def test_panelsRegionsAndLearning(self) -> None:
        volume = self.logic.addSample()
        figures = self.logic.classify(volume)
        self.assertEqual([row["window"] for row in figures.rows], ["soft_tissue", "bone"])
        self.assertEqual(figures.table.GetNumberOfRows(), 2)
        self.assertEqual(
            np.unique(slicer.util.arrayFromVolume(figures.labelmap)).tolist(), [0, REGION.value, BOX.value]
        )

        self.logic.correct(0, "brain")
        name = self.logic.learn()
        slicer.mrmlScene.Clear()
        self.assertEqual(self.logic.classify(self.logic.addSample(), model=name).rows[0]["window"], "brain")
        self.delayDisplay("Test passed")

"""The Slicer module that tells the window of CT figures."""

import sys
from pathlib import Path

# Installing puts the shared packages beside this file. In a checkout they are one folder up.
if (checkout := Path(__file__).resolve().parents[1]).joinpath("CTTissueLib").is_dir() and str(checkout) not in sys.path:
    sys.path.append(str(checkout))


import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from cttissue.files import PathLike
from cttissue.worker.protocol import BOX, REGION
from CTTissueLib import Node, Widget, selftest, views, widgets
from CTTissueLib.panel import Panel
from CTTissueLib.startup import startModule
from CTTissueLib.window_logic import ANSWERS, Figures, Row, WindowLogic


class WindowClassifier(ScriptedLoadableModule):
    def __init__(self, parent: Widget) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        startModule(
            parent,
            "CT Window Classifier",
            "Quantification",
            "Tells whether each panel of a CT figure shows the bone, brain, soft-tissue or lung window. "
            "A wrong answer can be corrected and learnt from.",
        )


class WindowClassifierLogic(WindowLogic):
    """From the Python console::

    slicer.util.getModuleLogic("WindowClassifier").classify(volumeNodeOrFolder).rows
    """


class WindowClassifierWidget(Panel):
    logicClass = WindowClassifierLogic

    def build(self) -> None:
        self._rows: list[Row] = []
        self._source: Node | PathLike = None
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


class WindowClassifierTest(selftest.SelfTest):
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

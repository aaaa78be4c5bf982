"""The Slicer module that labels six tissues in a CT."""

import sys
from pathlib import Path

# Installing puts the shared packages beside this file. In a checkout they are one folder up.
if (checkout := Path(__file__).resolve().parents[1]).joinpath("CTTissueLib").is_dir() and str(checkout) not in sys.path:
    sys.path.append(str(checkout))

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from cttissue.errors import InputError
from cttissue.files import PathLike
from CTTissueLib import Node, Widget, nodes, selftest, surfaces, widgets
from CTTissueLib.batch_section import BatchSection
from CTTissueLib.edits import Labelling
from CTTissueLib.labelling_panel import LabellingPanel
from CTTissueLib.logic import LabellingLogic, Result
from CTTissueLib.models import STROKES_ALONE
from CTTissueLib.outputs import SEGMENTATION
from CTTissueLib.startup import startModule
from CTTissueLib.worker import WORKER, Steps, task

TABLE = "CTTissue.table"


class TissueClassifier(ScriptedLoadableModule):
    def __init__(self, parent: Widget) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        startModule(
            parent,
            "CT Tissue Classifier",
            "Segmentation",
            "Labels lung and gas, fat, muscle, solid organs, blood and bone in a CT of the trunk. "
            "Correct the result in the Segment Editor and press Retrain: the model learns from your strokes.",
        )


class TissueClassifierLogic(LabellingLogic):
    """From the Python console::

    result = slicer.util.getModuleLogic("TissueClassifier").apply(volumeNode)
    """

    job = "tissues"

    @task
    def apply(self, volume: Node, output: Node = None, *, model: PathLike | None = None) -> Steps[Result]:
        """Label a volume node, into a segmentation or labelmap node or else a new segmentation. Edits are kept."""
        return (yield from self._relabel((yield from self.open(volume, output, model)), None))

    def _relabel(self, labelling: Labelling, first: int | None) -> Steps[Result]:
        if first is not None:
            yield from self._label(labelling, [first])
        yield from self._label(labelling)
        yield 1.0, "Measuring"
        return (yield from self._measure(labelling))

    def _measure(self, labelling: Labelling) -> Steps[Result]:
        try:
            state = labelling.read()
        except InputError:
            if table := labelling.output and labelling.output.GetNodeReference(TABLE):
                nodes.writeTable(table, [])  # The old numbers must not stand.
            raise
        yield 1.0, "Measuring"
        rows = yield from WORKER.call("scans.tissue_table", labels=state.labels(), classes=state.kept)
        nodes.checkPresent(labelling.output)
        table = nodes.helperOf(labelling.output, TABLE, "vtkMRMLTableNode", "volumes")
        nodes.writeTable(table, rows)
        return Result(labelling.volume, labelling.output, table, rows, labelling.model, state.kept)


class TissueClassifierWidget(LabellingPanel):
    logicClass = TissueClassifierLogic
    fixedModels = (*LabellingPanel.fixedModels, ("None: learn from strokes alone", STROKES_ALONE))

    def build(self) -> None:
        form = self.buildInputs()
        form.addRow(
            self.button("Apply", "Label the volume. Your edits are kept.", self._apply, self.hasVolume, self.idle)
        )
        self.runner.addTo(form)

        form = widgets.section(self.layout, "Tissues")
        self._rows: list[dict] = []
        self.table = widgets.Table("Tissue", "Volume (ml)", "Mean HU")
        form.addRow(self.table.widget)
        form.addRow(self.follower.message)
        show = self.button("Show 3D", "Show or hide the surfaces.", self._show3D, self._hasSegmentation, self.idle)
        save = self.button("Save table…", "Save it as a CSV file.", self._saveTable, self._hasRows, self.idle)
        form.addRow(widgets.row(show, save))

        self.buildCorrections()
        self.batch = BatchSection(self)

    def batchOptions(self) -> dict[str, str]:
        """What this panel's choices mean for a batch."""
        return {"tissues_model": self.model} if self.batch.tissues.checked else {}

    def showResult(self, result: Result | None) -> None:
        self._rows = result.values if result else []
        cells = [(row["title"], f"{row['volume_ml']:.1f}", widgets.number(row["mean_hu"], 0)) for row in self._rows]
        self.table.show(cells, [label.colour for label in result.classes] if result else ())

    def _apply(self) -> None:
        self.label(self.logic.apply.steps(self.volume, self.output, model=self.model))

    def _hasSegmentation(self) -> str | None:
        return self.hasOutput() or (None if self.output.IsA(SEGMENTATION) else "Press Edit to get a segmentation.")

    def _hasRows(self) -> str | None:
        return None if self._rows else "There are no numbers yet. Press Apply."

    def _show3D(self) -> None:
        self.runner.start(surfaces.toggle(self.output))

    def _saveTable(self) -> None:
        steps = self.logic.update.steps(self.volume, self.output)  # The last stroke may not have been measured yet.
        self.run(steps, lambda result: self.saveTable(result.values, "tissues.csv"))


class TissueClassifierTest(selftest.SelfTest):
    logicClass = TissueClassifierLogic

    def test_labelCorrectAndRetrain(self) -> None:
        volume = self.logic.addPhantom()
        result = self.logic.apply(volume)
        fat, hu = self.mask(result, "fat"), slicer.util.arrayFromVolume(volume)
        row = next(row for row in result.values if row["name"] == "fat")
        self.assertLess(abs(row["mean_hu"] + 100), 25)
        self.assertAlmostEqual(row["mean_hu"], hu[fat].mean(), delta=0.01)
        self.assertEqual(result.table.GetNumberOfRows(), 6)

        stroke = fat.copy()
        stroke[:60] = stroke[61:] = stroke[:, :, 60:] = False
        self.erase(result, "fat", stroke)
        again = self.logic.retrain(volume, result.output)
        self.assertTrue(stroke.any())
        self.assertFalse(self.mask(again, "fat")[stroke].any())
        self.assertEqual(self.logic.models.names(), [again.model])
        self.delayDisplay("Test passed")

"""The Slicer module that measures muscle and fat at the third lumbar vertebra."""

import sys
from pathlib import Path

# Installing puts the shared packages beside this file. In a checkout they are one folder up.
if (checkout := Path(__file__).resolve().parents[1]).joinpath("CTTissueLib").is_dir() and str(checkout) not in sys.path:
    sys.path.append(str(checkout))

from typing import Any

import numpy as np
import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from cttissue.classes import COMPOSITION, LEVELS
from CTTissueLib import Widget, selftest, widgets
from CTTissueLib.batch_section import BatchSection
from CTTissueLib.edits import VOLUME, remember, settingsOf
from CTTissueLib.l3_logic import L3Logic
from CTTissueLib.labelling_panel import LabellingPanel
from CTTissueLib.logic import Result
from CTTissueLib.review_section import ReviewSection
from CTTissueLib.scans import regularOf
from CTTissueLib.startup import startModule

PATIENT = {
    "height_cm": ("Height:", " cm", 250),
    "weight_kg": ("Weight:", " kg", 400),
    "age_years": ("Age:", " years", 120),
}
COMPARTMENTS = {"muscle": "Muscle", "sat": "SAT", "vat": "VAT", "imat": "IMAT"}


class L3Composition(ScriptedLoadableModule):
    def __init__(self, parent: Widget) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        startModule(
            parent,
            "L3 Body Composition",
            "Quantification",
            "Finds the third lumbar vertebra in a CT, and measures muscle and fat there, with published cut-offs. "
            "The numbers follow your edits, and Retrain teaches them to the model.",
        )


class L3CompositionLogic(L3Logic):
    """From the Python console::

    result = slicer.util.getModuleLogic("L3Composition").measure(volumeNode, height_cm=172, sex="F")
    result.values["muscle_area_cm2"]
    """


class L3CompositionWidget(LabellingPanel):
    logicClass = L3CompositionLogic

    def build(self) -> None:
        form, ready = self.buildInputs(), (self.hasVolume, self.idle)
        self.levelSelector = widgets.choice([(level, level) for level in LEVELS])
        self.levelSelector.currentIndex = LEVELS.index("L3")
        form.addRow("Level:", self.levelSelector)
        form.addRow(self.button("Apply", "Find the level and measure it. Your edits are kept.", self._apply, *ready))
        up = self.button("Vertebra up", "The level is one higher.", lambda: self._step(1), *ready, self.hasOutput)
        down = self.button("Vertebra down", "The level is one lower.", lambda: self._step(-1), *ready, self.hasOutput)
        here = self.button("Take the slice in view", "Measure the axial slice in view.", self._takeSlice, *ready)
        form.addRow(widgets.row(up, down, here))
        self.runner.addTo(form)
        self._buildPatient(widgets.section(self.layout, "Patient"))

        form = widgets.section(self.layout, "Measures")
        self.summary, self.flags, self.passed = widgets.label(), widgets.label(), widgets.label()
        self.flags.styleSheet = "color: #c77700"
        self.measures = widgets.Table("Tissue", "Area (cm²)", "Index (cm²/m²)", "Mean HU")
        for widget in self.summary, self.flags, self.measures.widget, self.passed, self.follower.message:
            form.addRow(widget)
        self.cutoffs = widgets.Table("Cut-off", "Limit", "Answer")
        widgets.section(self.layout, "Cut-offs", collapsed=True).addRow(self.cutoffs.widget)

        self.buildCorrections()
        form = widgets.section(self.layout, "Results", collapsed=True)
        self.results = widgets.Table("Scan", "Level", "Slice", "Muscle (cm²)", "SMI")
        form.addRow(self.results.widget)
        save = self.button("Save table…", "Save every measure of every row.", self._saveTable, self.idle, self._hasRows)
        form.addRow(widgets.row(save, self.button("Clear…", "Start the table afresh.", self._clear, self._hasRows)))
        self.batch = BatchSection(self)
        self.review = ReviewSection(self)
        self.showResult(None)
        # Last, when every panel has dropped its job.
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._leaveScene, priority=-1.0)

    def batchOptions(self) -> dict[str, str]:
        """What this panel's choices mean for a batch."""
        return {"model": self.model, "level": self.levelSelector.currentData}

    def onChosen(self, *, newVolume: bool) -> None:
        settings = self._settings()
        if newVolume or settings:  # One patient's height must never carry over to the next.
            self._showPatient(settings.get("patient", {}))
        if "level" in settings:
            self.levelSelector.currentIndex = LEVELS.index(settings["level"])

    def _settings(self) -> dict[str, Any]:
        """The output's, unless it belongs to another scan, and so to another patient."""
        own = self.volume and self.output and self.output.GetNodeReference(VOLUME) is regularOf(self.volume)
        return settingsOf(self.output) if own else {}

    def refresh(self) -> None:
        super().refresh()
        for widget in self.levelSelector, self.sex, *self.numbers.values():  # A batch's own options hold for its cases.
            widget.enabled = not self.idle() and "case" not in settingsOf(self.output)

    def showResult(self, result: Result | None) -> None:
        values, words = (result.values, result.words) if result else ({}, {})
        measured = values.get("slice") is not None
        self.summary.text = _summary(values)
        self.flags.text = "\n".join(f"⚠ {words[flag]}" for flag in values.get("flags", ()))
        self.summary.visible, self.flags.visible = bool(values), bool(values.get("flags"))
        rows = [_compartment(values, name) for name in COMPARTMENTS] if measured else []
        self.measures.show(rows, [label.colour for label in COMPOSITION])
        self.passed.text, self.passed.visible = words["cutoffs"] if measured else "", measured
        verdicts = values["cutoffs"].items() if measured else ()
        self.cutoffs.show([(words[key], each["threshold"], each["answer"]) for key, each in verdicts])
        for name, box in self.numbers.items():
            box.specialValueText = _recorded(values, name, box.suffix)
        self.sex.setItemText(0, _recorded(values, "sex", ""))
        self._showRows()
        if result:
            self.review.follow(result)

    def _leaveScene(self, caller: object, event: object) -> None:
        self.logic.leaveScene()
        self._showRows()

    def _showRows(self) -> None:
        self._rows = self.logic.rows()
        self.results.show(
            [
                (
                    row["scan"],
                    row["level"],
                    row["slice"],
                    *map(widgets.number, (row["muscle_area_cm2"], row["smi_cm2_m2"])),
                )
                for row in self._rows
            ]
        )

    def _buildPatient(self, form: Widget) -> None:
        self.sex = widgets.choice([("unknown", ""), ("female", "F"), ("male", "M")])
        self.sex.connect("currentIndexChanged(int)", self._onPatientTyped)
        form.addRow("Sex:", self.sex)
        self.numbers = {}
        for name, (title, unit, highest) in PATIENT.items():
            box = self.numbers[name] = qt.QDoubleSpinBox()
            box.decimals, box.maximum, box.suffix = 1, highest, unit
            box.toolTip = "Type a value to override DICOM's, or 0 to go back to it."
            box.connect("valueChanged(double)", self._onPatientTyped)
            form.addRow(title, box)

    def _showPatient(self, patient: dict[str, Any]) -> None:
        for name, widget in [("sex", self.sex), *self.numbers.items()]:
            widget.blockSignals(True)
            if name == "sex":
                widget.currentIndex = max(widget.findData((patient.get(name) or "")[:1].upper()), 0)
            else:
                widget.value = float(patient.get(name) or 0)
            widget.blockSignals(False)

    def _patient(self) -> dict[str, Any]:
        return {"sex": self.sex.currentData or None} | {name: box.value or None for name, box in self.numbers.items()}

    def _onPatientTyped(self) -> None:
        if self._settings():
            remember(self.output, patient=self._patient())
            self.numbersAreStale()

    def _apply(self, k: int | None = None) -> None:
        model = None if "case" in self._settings() else self.model  # A batch's case keeps its model.
        options = {"level": self.levelSelector.currentData, "slice": k, "model": model}
        self.label(self.logic.measure.steps(self.volume, self.output, **options, **self._patient()), jump=True)

    def _takeSlice(self) -> None:
        self._apply(self.sliceInView())

    def _step(self, vertebrae: int) -> None:
        self.label(self.logic.step.steps(self.volume, self.output, vertebrae), jump=True)

    def _hasRows(self) -> str | None:
        return None if self._rows else "Nothing has been measured yet."

    def _saveTable(self) -> None:
        self.run(self.logic.updateAll.steps(), lambda _: self.saveTable(self.logic.rows(), "l3-results.csv"))

    def _clear(self) -> None:
        if slicer.util.confirmOkCancelDisplay("Remove every row from the table of results?"):
            self.logic.clearRows()
            self._showRows()


def _summary(values: dict[str, Any]) -> str:
    if values.get("slice") is None:
        return f"{values['level']} is not in the scan. Nothing was measured." if values else ""
    how = "your choice" if values["confidence"] is None else f"confidence {values['confidence']:.2f}"
    edited = ", with your edits" if values["corrected"] else ""
    return f"{values['level'] or 'No known level'} at slice {values['slice']} ({how}){edited}."


def _compartment(values: dict[str, Any], name: str) -> list[str]:
    keys = f"{name}_area_cm2", "smi_cm2_m2" if name == "muscle" else f"{name}_index_cm2_m2", f"{name}_mean_hu"
    return [COMPARTMENTS[name], *(widgets.number(values[key]) for key in keys)]


def _recorded(values: dict[str, Any], name: str, unit: str) -> str:
    """What stands in a field in which nothing is typed."""
    if values.get(f"{name.split('_')[0]}_source") != "dicom":
        return "unknown" if values else "from DICOM, if it is there"
    return f"{values[name]:{'' if name == 'sex' else '.4g'}}{unit} (DICOM)"


class L3CompositionTest(selftest.SelfTest):
    logicClass = L3CompositionLogic

    def test_numbersFollowAnEdit(self) -> None:
        volume = self.logic.addPhantom()
        result = self.logic.measure(volume, height_cm=200, sex="M")
        muscle, pixelCm2 = self.mask(result, "muscle"), np.prod(volume.GetSpacing()[:2]) / 100
        self.assertEqual(np.flatnonzero(muscle.any(axis=(1, 2))).tolist(), [result.values["slice"]])
        self.assertAlmostEqual(result.values["muscle_area_cm2"], muscle.sum() * pixelCm2, delta=0.01)
        self.assertAlmostEqual(result.values["smi_cm2_m2"], muscle.sum() * pixelCm2 / 4, delta=0.01)

        half = muscle.copy()
        half[:, :, : muscle.shape[2] // 2] = False
        self.erase(result, "muscle", half)
        edited = self.logic.update(volume, result.output)
        self.assertTrue(half.any())
        self.assertAlmostEqual(edited.values["muscle_area_cm2"], (muscle & ~half).sum() * pixelCm2, delta=0.01)
        self.assertEqual(edited.table.GetNumberOfRows(), 1)
        self.delayDisplay("Test passed")

"""Measuring a level, and reviewing a batch's cases. No Qt."""

import json
import zlib
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.files import PathLike
from CTTissueLib import Node, nodes
from CTTissueLib.edits import EDITED, VOLUME, Labelling, remember, settingsOf
from CTTissueLib.grid import Grid
from CTTissueLib.logic import LabellingLogic, Result
from CTTissueLib.scans import addScan, regularOf
from CTTissueLib.worker import WORKER, Steps, task

ROWS = "CTTissue.rows"
VERTEBRA_MM = 35


class L3Logic(LabellingLogic):
    """An output remembers its ``level``, the slice that the user has ``chosen``, the ``slice`` that is measured, the
    ``patient``'s typed values, and in a review its ``case``."""

    job = "l3"

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[str, dict[str, Any]] = {}
        self.notices: list[str] = []
        """What the last saved step of a review had to say."""

    @task
    def measure(
        self,
        volume: Node,
        output: Node = None,
        *,
        level: str = "L3",
        slice: int | None = None,
        model: PathLike | None = None,
        **patient: Any,
    ) -> Steps[Result]:
        """Find a level, or take a ``slice``, and label and measure it. Edits are kept, and counted.

        ``height_cm``, ``weight_kg``, ``sex`` and ``age_years`` override DICOM's. If the level is not in the scan,
        ``values["status"]`` says so. The output is a segmentation or labelmap node, or else a new segmentation.
        """
        if unknown := patient.keys() - {"height_cm", "weight_kg", "sex", "age_years"}:
            raise TypeError(f"measure() has no option {min(unknown)!r}")
        labelling = yield from self.open(volume, output, model)
        request = {
            "level": (level := level.upper()),
            "chosen": slice,
            "patient": settingsOf(labelling.output).get("patient", {}) | patient,
        }
        found = yield from WORKER.call("scans.measure_l3", model=self._model(labelling)["model"], **request)
        if (k := found["values"]["slice"]) is not None:
            yield from self._label(labelling, [k])
        if labelling.output:
            if settingsOf(labelling.output).get("level") != level:  # Another level gets a row of its own.
                remember(labelling.output, row="")
            remember(labelling.output, **request, slice=k)
        return self._result(labelling, found) if k is None else (yield from self._measure(labelling))

    @task
    def step(self, volume: Node, output: Node, vertebrae: int) -> Steps[Result]:
        """Take the vertebra above (1) or below (-1) for the level, where the count is one off."""
        settings = settingsOf(output)
        if (k := settings.get("slice")) is None:
            raise InputError("No slice has been measured. Find the level, or take the slice in view.")
        grid, levels = Grid.of(regularOf(volume)), settings.get("levels", {})
        middles = sorted(levels.values())
        usual = VERTEBRA_MM / np.linalg.norm(grid.centre(1) - grid.centre(0))
        height = np.median(np.diff(middles)) if len(middles) > 1 else usual
        near = [middle for middle in middles if abs(middle - k - vertebrae * height) < height / 2]
        k = round(near[0] if near else k + vertebrae * height)
        chosen = None if near and near[0] == levels.get(settings["level"]) else k
        return (yield from self.measure.steps(volume, output, level=settings["level"], slice=chosen))

    @task
    def leastCertainSlice(self, volume: Node, output: Node = None, *, model: PathLike | None = None) -> Steps[int]:
        """The slice where a correction helps most. It is labelled too, so that there is something to correct."""
        labelling = yield from self.open(volume, output, model)
        k = yield from self._leastCertain(labelling)
        if output:
            yield from self._label(labelling, [k])
        return k

    def rows(self) -> list[dict[str, Any]]:
        """A row for each scan and level measured: in this scene, and in earlier scenes of this session."""
        return list((self._rows | self._sceneRows()).values())

    def clearRows(self) -> None:
        """Start the results afresh."""
        self._rows.clear()
        self._writeRows({})

    @task
    def cases(self, folder: PathLike, *, flaggedOnly: bool = True) -> Steps[list[dict[str, Any]]]:
        """The rows of a batch's table that wait for review, or all of them. Each has a ``code``."""
        return (yield from WORKER.call("batches.cases", output=Path(folder).absolute(), flagged_only=flaggedOnly))

    @task
    def openCase(self, folder: PathLike, code: str) -> Steps[Result]:
        """Bring a batch's case into the scene, in place of the last one. From now on each change is saved to it."""
        yield from self.updateAll.steps(casesOnly=True)
        where = {"output": str(Path(folder).absolute()), "code": code}
        self._closeCases()
        case = yield from WORKER.call("batches.open_case", **where)
        labelling = yield from self.open(addScan(case["scan"], code), None, case["model"])
        if (k := case["slice"]) is None:
            labelling.write()
        else:
            labelling.write(case["labels"][None], [k], asEdits=case["corrected"])
        settings = {name: case[name] for name in ("level", "chosen", "slice", "patient")}
        remember(labelling.output, **settings, case=where, saved=_signature(k, case["labels"]))
        return (yield from self._measure(labelling))

    @task
    def judgeCase(self, folder: PathLike, code: str, verdict: str) -> Steps[dict[str, Any]]:
        """Mark a case ``"accepted"`` or ``"excluded"``, or take that back with ``""``. Gives its new row."""
        with suppress(InputError) if verdict == "excluded" else nullcontext():  # Even if it cannot be measured.
            yield from self.updateAll.steps(casesOnly=True)
        row = yield from self._saveCase(output=Path(folder).absolute(), code=code, verdict=verdict)
        if verdict == "excluded":
            self._closeCases(code)
        return row

    @task
    def updateAll(self, *, casesOnly: bool = False) -> Steps[None]:
        """Measure again, and in a review save, each output that was edited since its row was made."""
        for output in self._openCases() if casesOnly else self.outputs():
            volume, settings = output.GetNodeReference(VOLUME), settingsOf(output)
            if volume is None or "level" not in settings:
                continue
            try:
                if self._request(Labelling(self.job, volume, output))[1] != settings.get("measured"):
                    yield from self.update.steps(volume, output)
            except InputError as error:
                raise InputError(f"{output.GetName()} cannot be measured. {error}") from None

    def _relabel(self, labelling: Labelling, first: int | None) -> Steps[Result]:
        labelled = labelling.read().slicesFrom(1)
        if first in labelled and len(labelled) > 1:
            yield from self._label(labelling, [first])
        yield from self._label(labelling, labelled)
        return (yield from self._measure(labelling))

    def _measure(self, labelling: Labelling) -> Steps[Result]:
        output, settings = labelling.output, settingsOf(labelling.output)
        if "level" not in settings:
            raise InputError("No level has been chosen. Find the level, or take the slice in view.")
        k, (request, fingerprint) = settings["slice"], self._request(labelling)
        if fingerprint != settings.get(
            "measured"
        ):  # Even if this fails, no earlier numbers may stand for these labels.
            self._forget(settings.get("row", ""))
            remember(output, measured=None)
        found = yield from WORKER.call("scans.measure_l3", model=self._model(labelling)["model"], **request)
        nodes.checkPresent(output)
        if "case" in settings and k is not None and (signature := _signature(k, found["labels"])) != settings["saved"]:
            yield from self._saveCase(**settings["case"], slice=k, labels=found["labels"])
            remember(output, saved=signature)
        remember(output, measured=fingerprint)
        return self._result(labelling, found)

    def _request(self, labelling: Labelling) -> tuple[dict[str, Any], str]:
        """What the worker needs to measure an output as it is, and a text that changes when that does."""
        settings = settingsOf(labelling.output)
        request = {name: settings[name] for name in ("level", "chosen", "patient")}
        fingerprint = f"{labelling.volume.GetName()} {request}"
        if (k := settings["slice"]) is not None:
            state = labelling.read()
            corrected = k in state.slicesFrom(EDITED) or bool(state.deleted)
            request["shown"] = k, state.labels(k), state.classes, corrected
            fingerprint += _signature(k, state.labels(k))
        return request, fingerprint

    def _result(self, labelling: Labelling, found: dict[str, Any]) -> Result:
        volume, values = labelling.volume, found["values"]
        key = f"{found['checksum']} {settingsOf(labelling.output).get('level', values['level'])} {volume.GetName()}"
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        item = hierarchy.GetItemByDataNode(volume)
        patient = hierarchy.GetAttributeFromItemAncestor(item, "DICOM.PatientID") if item else ""
        self._rows[key] = {"scan": volume.GetName(), "patient_id": patient} | found["row"]
        table = self._writeRows(self._sceneRows() | {key: self._rows[key]})
        if labelling.output:
            remember(labelling.output, row=key, levels=values["levels"])
        return Result(volume, labelling.output, table, values, labelling.model, words=found["words"])

    def _forget(self, key: str) -> None:
        self._rows.pop(key, None)
        if (rows := self._sceneRows()).pop(key, None):
            self._writeRows(rows)

    def _sceneRows(self) -> dict[str, dict[str, Any]]:
        table = self.getParameterNode().GetNodeReference("Results")
        return json.loads((table and table.GetAttribute(ROWS)) or "{}")

    def _writeRows(self, rows: dict[str, dict[str, Any]]) -> Node:
        table = self.sceneNode("Results", "vtkMRMLTableNode", "L3 results")
        table.SetAttribute(ROWS, json.dumps(rows))
        nodes.writeTable(table, list(rows.values()))
        return table

    def _openCases(self) -> list:
        return [output for output in self.outputs() if "case" in settingsOf(output)]

    def _closeCases(self, code: str | None = None) -> None:
        for output in self._openCases():
            if code in (None, settingsOf(output)["case"]["code"]):
                self._forget(settingsOf(output).get("row", ""))  # A case's numbers belong in the batch's own table.
                for node in filter(None, (output.GetNodeReference(VOLUME), output)):
                    nodes.remove(node)

    def _saveCase(self, **step: Any) -> Steps[dict[str, Any]]:
        saved = yield from WORKER.call("batches.save_review", **step)
        self.notices = saved["notices"]
        return saved["row"]


def _signature(k: int | None, labels: NDArray) -> str:
    return "" if k is None else f"{k} {zlib.crc32(labels.tobytes())}"

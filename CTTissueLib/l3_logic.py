"""Measuring a level, and reviewing a batch's cases. No Qt."""

import zlib
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from numpy.typing import NDArray

from cttissue.classes import VERTEBRA_MM
from cttissue.errors import InputError
from cttissue.files import PathLike
from CTTissueLib import Node, nodes
from CTTissueLib.edits import EDITED, VOLUME, Labelling, State, remember, settingsOf
from CTTissueLib.grid import Grid
from CTTissueLib.logic import LabellingLogic, Result
from CTTissueLib.scans import addScan, openScan, regularOf
from CTTissueLib.worker import WORKER, Steps, WorkerError, task

ROWS = "CTTissue.rows"


class L3Logic(LabellingLogic):
    """An output remembers its present ``level``, the ``patient``'s typed values, and in a review its ``case``.

    For each level that was ``taken`` it has the slice that the user has ``chosen``, if any, the ``slice`` that is
    measured, the key of its ``row``, and a fingerprint of what was ``measured`` for that row.
    """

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
            _note(labelling.output, level, chosen=slice, slice=k)
            remember(labelling.output, level=level, patient=request["patient"])
        return self._result(labelling, level, found) if k is None else (yield from self._measure(labelling))

    @task
    def step(self, volume: Node, output: Node, vertebrae: int) -> Steps[Result]:
        """Take the vertebra above (1) or below (-1) for the level, where the count is one off."""
        settings = settingsOf(output)
        if (k := _taken(output).get(settings.get("level", ""), {}).get("slice")) is None:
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

    def leaveScene(self) -> None:
        """Bring the scene's rows up to date while their labels are still there, and keep them."""
        with suppress(InputError, WorkerError):  # What cannot be measured has no row.
            self.updateAll()
        self._rows |= self._sceneRows()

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
        _note(labelling.output, case["level"], chosen=case["chosen"], slice=k)
        saved = _signature(k, case["labels"])
        remember(labelling.output, level=case["level"], patient=case["patient"], case=where, saved=saved)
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
        """Measure again, and in a review save, each row whose labels, volume or patient values have changed."""
        nodes.checkFormat()
        problems = []
        for output in self._openCases() if casesOnly else self.outputs():
            if (volume := output.GetNodeReference(VOLUME)) is None or not _taken(output):
                continue
            try:
                if self._dropStale(Labelling(self.job, volume, output))[1]:
                    labelling = Labelling(self.job, (yield from openScan(volume)), output)
                    yield from self._refresh(labelling, *self._dropStale(labelling))
            except InputError as error:
                problems.append(f"{output.GetName()} cannot be measured. {error}")
        if problems:
            raise InputError("\n".join(problems))

    def _relabel(self, labelling: Labelling, first: int | None) -> Steps[Result]:
        labelled = labelling.read().slicesFrom(1)
        if first in labelled and len(labelled) > 1:
            yield from self._label(labelling, [first])
        yield from self._label(labelling, labelled)
        return (yield from self._measure(labelling))

    def _measure(self, labelling: Labelling) -> Steps[Result]:
        if (level := settingsOf(labelling.output).get("level")) is None:
            raise InputError("No level has been chosen. Find the level, or take the slice in view.")
        state, stale = self._dropStale(labelling)
        result = yield from self._refresh(labelling, state, stale)
        return result or (yield from self._measureLevel(labelling, level, state))

    def _refresh(self, labelling: Labelling, state: State, stale: list[str]) -> Steps[Result | None]:
        """Measure each stale level again. Gives the present level's result if that is one of them."""
        present = settingsOf(labelling.output)["level"]
        for level in stale:
            if level != present:
                with suppress(InputError):  # As when its labels were erased. It then has no row.
                    yield from self._measureLevel(labelling, level, state)
        return (yield from self._measureLevel(labelling, present, state)) if present in stale else None

    def _measureLevel(self, labelling: Labelling, level: str, state: State) -> Steps[Result]:
        output, (request, fingerprint) = labelling.output, self._request(labelling, level, state)
        found = yield from WORKER.call("scans.measure_l3", model=self._model(labelling)["model"], **request)
        nodes.checkPresent(output)
        settings, k = settingsOf(output), found["values"]["slice"]
        if "case" in settings and k is not None and (signature := _signature(k, found["labels"])) != settings["saved"]:
            yield from self._saveCase(**settings["case"], slice=k, labels=found["labels"])
            remember(output, saved=signature)
        _note(output, level, measured=fingerprint)
        return self._result(labelling, level, found)

    def _dropStale(self, labelling: Labelling) -> tuple[State, list[str]]:
        """Read an output, and give the levels whose rows no longer tell the truth. Those go, whatever follows."""
        output, taken = labelling.output, _taken(labelling.output)
        stale = [level for level in taken if taken[level].get("row")]
        try:
            state = labelling.read()
            stale = [each for each in stale if taken[each].get("measured") != self._request(labelling, each, state)[1]]
        finally:
            for level in stale:
                self._forget(taken[level]["row"])
                _note(output, level, measured=None)
        return state, stale

    def _request(self, labelling: Labelling, level: str, state: State) -> tuple[dict[str, Any], str]:
        """What the worker needs to measure a level as it is, and a text that changes when the answer would."""
        volume, taken = labelling.volume, _taken(labelling.output)[level]
        request = {"level": level, "chosen": taken["chosen"], "patient": settingsOf(labelling.output)["patient"]}
        fingerprint = f"{volume.GetName()} {request} {(state.grid.ijkToWorld.round(4) + 0).tolist()}"
        if (k := taken["slice"]) is not None:
            corrected = k in state.slicesFrom(EDITED) or bool(state.deleted)
            request["shown"] = k, state.labels(k), state.classes, corrected
            hu = state.grid.working(slicer.util.arrayFromVolume(volume))[k]
            fingerprint += _signature(k, state.labels(k)) + _signature(k, hu)
        return request, fingerprint

    def _result(self, labelling: Labelling, level: str, found: dict[str, Any]) -> Result:
        """Enter a level's row. Of several outputs for one scan, the one that was measured last has the row."""
        volume, values = labelling.volume, found["values"]
        key = f"{found['checksum']} {level} {volume.GetName()}"
        for output in self.outputs():
            if _taken(output).get(level, {}).get("row") == key:
                _note(output, level, row="")
        if labelling.output:
            self._forget(_taken(labelling.output)[level].get("row", ""))
            _note(labelling.output, level, row=key)
            remember(labelling.output, levels=values["levels"])
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        item = hierarchy.GetItemByDataNode(volume)
        patient = hierarchy.GetAttributeFromItemAncestor(item, "DICOM.PatientID") if item else ""
        self._rows[key] = {"scan": volume.GetName(), "patient_id": patient} | found["row"]
        table = self._writeRows(self._sceneRows() | {key: self._rows[key]})
        return Result(volume, labelling.output, table, values, labelling.model, words=found["words"])

    def _forget(self, key: str) -> None:
        self._rows.pop(key, None)
        if (rows := self._sceneRows()).pop(key, None):
            self._writeRows(rows)

    def _sceneRows(self) -> dict[str, dict[str, Any]]:
        return nodes.stored(self.getParameterNode().GetNodeReference("Results"), ROWS)

    def _writeRows(self, rows: dict[str, dict[str, Any]]) -> Node:
        table = self.sceneNode("Results", "vtkMRMLTableNode", "L3 results")
        nodes.store(table, ROWS, rows)
        nodes.writeTable(table, list(rows.values()))
        return table

    def _openCases(self) -> list:
        return [output for output in self.outputs() if "case" in settingsOf(output)]

    def _closeCases(self, code: str | None = None) -> None:
        for output in self._openCases():
            if code in (None, settingsOf(output)["case"]["code"]):
                for taken in _taken(output).values():  # A case's numbers belong in the batch's own table.
                    self._forget(taken.get("row", ""))
                for node in filter(None, (output.GetNodeReference(VOLUME), output)):
                    nodes.remove(node)

    def _saveCase(self, **step: Any) -> Steps[dict[str, Any]]:
        saved = yield from WORKER.call("batches.save_review", **step)
        self.notices = saved["notices"]
        return saved["row"]


def _taken(output: Node) -> dict[str, dict[str, Any]]:
    return settingsOf(output).get("taken", {})


def _note(output: Node, level: str, **facts: Any) -> None:
    taken = _taken(output)
    remember(output, taken=taken | {level: taken.get(level, {}) | facts})


def _signature(k: int | None, labels: NDArray) -> str:
    return "" if k is None else f"{k} {zlib.crc32(labels.tobytes())}"

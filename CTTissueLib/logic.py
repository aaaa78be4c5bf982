"""What the three logic classes have in common, and what the two that label a scan do. No Qt."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from cttissue.classes import LabelClass
from cttissue.errors import InputError
from cttissue.files import PathLike
from CTTissueLib import Node, installation
from CTTissueLib.edits import EDITED, VOLUME, Labelling, remember, settingsOf
from CTTissueLib.models import SHIPPED, ModelLibrary
from CTTissueLib.outputs import LABELMAP, SEGMENTATION
from CTTissueLib.scans import addScan, checkUnmoved, openScan, regularOf
from CTTissueLib.worker import BATCH_WORKER, WORKER, Steps, inThread, task


class Logic(ScriptedLoadableModuleLogic):
    """Each ``task`` blocks until it is done, and raises InputError, with cause and remedy, for what it refuses."""

    job: str

    def __init__(self) -> None:
        super().__init__()
        self.models = ModelLibrary.of(self.job)

    @task
    def install(self, wheels: PathLike | None = None) -> Steps[None]:
        """Install the worker's packages in their private folder: from the internet, or from a folder of wheels."""
        WORKER.stop()
        BATCH_WORKER.stop()
        running = installation.Installation(wheels)
        try:
            while not running.poll():
                yield running.fraction, running.doing
        finally:
            running.cancel()

    @task
    def checkInstallation(self) -> Steps[list[str]]:
        """What is wrong with the installation, each with its remedy; empty if nothing is."""
        return (yield from inThread(installation.check, (0.0, "Checking the installation")))

    @task
    def openModel(self, file: PathLike) -> Steps[str]:
        """Check a model file and add a copy to the user's models. Gives its name there."""
        yield from WORKER.call("models.classes", job=self.job, model=Path(file).absolute())
        return self.models.add(file)

    def renameModel(self, name: str, newName: str) -> None:
        """Rename one of the user's models, in the scene too."""
        self.models.rename(name, newName)
        self._replaceModel(name, newName)

    def revertModel(self, name: str) -> str:
        """Undo a model's last retraining. Gives the model to go on with: the shipped one if no version is left."""
        self._replaceModel(name, remaining := self.models.revert(name))
        return remaining

    def sceneNode(self, role: str, className: str, name: str) -> Node:
        """This module's one node in a role, made on first use."""
        parameters = self.getParameterNode()
        if parameters.GetNodeReference(role) is None:
            parameters.SetNodeReferenceID(role, slicer.mrmlScene.AddNewNodeByClass(className, name).GetID())
        return parameters.GetNodeReference(role)

    def outputs(self) -> list:
        """The scene's segmentations and labelmaps that this module has written."""
        found = [*slicer.util.getNodesByClass(SEGMENTATION), *slicer.util.getNodesByClass(LABELMAP)]
        return [node for node in found if settingsOf(node).get("job") == self.job]

    @task
    def saveTable(self, rows: Sequence[dict[str, Any]], file: PathLike) -> Steps[None]:
        """Write rows as a CSV file for a spreadsheet."""
        yield from WORKER.call("batches.save_table", rows=rows, path=Path(file).absolute())

    def _replaceModel(self, old: str, new: str) -> None:
        for output in self.outputs():
            if settingsOf(output).get("model") == old:
                remember(output, model=new)


@dataclass(frozen=True)
class Result:
    """What labelling a volume gives."""

    volume: Any
    """The volume node that the labels lie on: the one given, or its resampled copy."""
    output: Any
    """The segmentation or labelmap node. None if the level is not in the scan and there was no output before."""
    table: Any
    values: Any
    """The table's rows for tissues; for L3, what ``result.json`` holds."""
    model: str
    classes: Sequence[LabelClass] = ()
    """For tissues, the class of each row."""
    words: Mapping[str, str] = field(default_factory=dict)
    """For L3, each flag and cut-off in words."""


class LabellingLogic(Logic):
    """Label a volume, learn from the edits of the result, and label it again.

    ``model`` is ``"default"`` for the shipped one, the name of one of the user's, or a file; None means the one that
    last labelled the output. Slices are axial and count from the feet, from 0.
    """

    @task
    def retrain(
        self,
        volume: Node,
        output: Node,
        *,
        model: PathLike | None = None,
        name: str | None = None,
        first: int | None = None,
    ) -> Steps[Result]:
        """Learn from the edits and confirmed slices, then label again: slice ``first``, and then the rest.

        One of the user's models gets a new version. Any other is left as it is, and the new one is called ``name``.
        With the model ``"none"`` it learns from the strokes alone.
        """
        labelling = yield from self.open(volume, output, model)
        state, model = labelling.read(), labelling.model
        if not (slices := state.slicesFrom(EDITED)):
            raise InputError("There is nothing to learn from. Correct the labels, or confirm a slice, and try again.")
        name = name or self.models.successor(model)
        yield from WORKER.call(
            "scans.retrain",
            job=self.job,
            model=self.models.file(model),
            classes=state.classes,
            slices=slices,
            edits=state.edits(slices),
            output=self.models.nextVersion(name),
        )
        labelling.learnt(name, state.classes)
        return (yield from self._relabel(labelling, first))

    @task
    def update(self, volume: Node, output: Node) -> Steps[Result]:
        """Measure the output as it is now, with its edits. No label changes."""
        result = yield from self._measure(Labelling(self.job, (yield from openScan(volume)), output))
        WORKER.hint("scans.rehearse", job=self.job)
        return result

    @task
    def confirmSlice(self, volume: Node, output: Node, k: int) -> Steps[None]:
        """Declare a slice right as it is: it never changes again, and Retrain learns from all of it."""
        Labelling(self.job, (yield from openScan(volume)), output).confirm(k)

    @task
    def leastCertainSlice(self, volume: Node, output: Node = None, *, model: PathLike | None = None) -> Steps[int]:
        """The slice without edits on which the model is least sure, and so where a correction helps most."""
        return (yield from self._leastCertain((yield from self.open(volume, output, model))))

    @task
    def editable(self, volume: Node, output: Node = None, *, model: PathLike | None = None) -> Steps[Labelling]:
        """The output as a segmentation: itself, a copy of a labelmap with its edits, or a new one to paint in."""
        labelling = yield from self.open(volume, output, model)
        if output is None or output.IsA(LABELMAP):
            labelling.convert()
        return labelling

    @task
    def addPhantom(self) -> Steps[Any]:
        """Add a synthetic torso to the scene, to try things on."""
        return addScan((yield from WORKER.call("scans.phantom")), slicer.mrmlScene.GenerateUniqueName("Phantom"))

    def lastOutput(self, volume: Node) -> Node:
        """The output that this module last wrote for a volume, or None."""
        ours = [node for node in self.outputs() if volume and node.GetNodeReference(VOLUME) is regularOf(volume)]
        return max(ours, key=lambda node: settingsOf(node).get("written", 0), default=None)

    def batchSteps(self, folder: PathLike, output: PathLike, **options: Any) -> Steps[dict[str, Any]]:
        """The steps of ``runBatch``, for the batch's own worker."""
        for option, job in ("model", "l3"), ("tissues_model", "tissues"):
            options[option] = options.get(option) and ModelLibrary.of(job).file(options[option])
        return (
            yield from BATCH_WORKER.call(
                "batches.run", folder=Path(folder).absolute(), output=Path(output).absolute(), **options
            )
        )

    def runBatch(self, folder: PathLike, output: PathLike, **options: Any) -> dict[str, Any]:
        """Run ``cttissue.run_batch``, with its options. Gives its ``summary`` and ``notices``."""
        return BATCH_WORKER.submit(self.batchSteps(folder, output, **options)).wait()

    def open(self, volume: Node, output: Node, model: PathLike | None) -> Steps[Labelling]:
        """Send the volume to the worker, and get ready to label it with a model."""
        model = os.fspath(model or settingsOf(output).get("model", SHIPPED))
        file = self.models.file(model)
        regular = yield from openScan(volume)
        classes = yield from WORKER.call("models.classes", job=self.job, model=file)
        checkUnmoved(regular)
        return Labelling(self.job, regular, output, classes, model)

    def _label(self, labelling: Labelling, slices: list[int] | None = None) -> Steps[None]:
        labels, slices = yield from WORKER.call("scans.label", **self._model(labelling), slices=slices)
        checkUnmoved(labelling.volume)
        labelling.write(labels, slices)

    def _leastCertain(self, labelling: Labelling) -> Steps[int]:
        file, edited = self._model(labelling)["model"], labelling.read().slicesFrom(EDITED)
        return (yield from WORKER.call("scans.least_certain", job=self.job, model=file, edited=edited))

    def _model(self, labelling: Labelling) -> dict[str, Any]:
        """The arguments that tell the worker which model to use, and which value each class has in the output."""
        if (file := self.models.file(labelling.model)) is None:
            raise InputError("There is no model yet. Press Edit, paint a few strokes of each class, and Retrain.")
        return {"job": self.job, "model": file, "classes": labelling.classes}

    def _relabel(self, labelling: Labelling, first: int | None) -> Steps[Result]:
        raise NotImplementedError

    def _measure(self, labelling: Labelling) -> Steps[Result]:
        raise NotImplementedError

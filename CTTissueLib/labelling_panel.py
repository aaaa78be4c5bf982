"""What the tissue and L3 panels have in common: a volume, an output that follows edits, and retraining."""

import re

import qt
import slicer
import vtk

from cttissue.errors import InputError
from CTTissueLib import Node, Widget, installation, views, widgets
from CTTissueLib.batch_section import BatchSection
from CTTissueLib.edits import Labelling, settingsOf
from CTTissueLib.logic import LabellingLogic, Result
from CTTissueLib.outputs import LABELMAP, SEGMENTATION
from CTTissueLib.panel import Panel
from CTTissueLib.scans import regularOf
from CTTissueLib.worker import Steps

SAMPLE = "CTLiver"
SETTLE_MS = 400
"""The numbers are brought up to date once the user has stopped painting for this long."""


class LabellingPanel(Panel):
    """A subclass shows a ``Result`` in ``showResult``."""

    logic: LabellingLogic
    batch: BatchSection

    def buildInputs(self) -> Widget:
        """Add the first section, and give its form layout."""
        self._volume: Node = None
        self._output: Node = None
        self._observed: list[tuple[Node, int]] = []
        self.follower = widgets.Runner(self._onFollowed)
        """Measures again after each edit. Its message says why there are no numbers."""
        self._settled = qt.QTimer()
        self._settled.interval = SETTLE_MS
        self._settled.connect("timeout()", self._measureAgain)
        self.volumeSelector = widgets.nodeSelector("vtkMRMLScalarVolumeNode")
        self.outputSelector = widgets.nodeSelector(SEGMENTATION, LABELMAP)
        self.outputSelector.noneEnabled = self.outputSelector.addEnabled = self.outputSelector.renameEnabled = True
        self.outputSelector.noneDisplay = "(a new segmentation)"
        form = widgets.section(self.layout, "Scan")
        form.addRow("Volume:", self.volumeSelector)
        sample = self.button(
            "Load sample", "Download an abdominal CT of Slicer's Sample Data.", self._loadSample, self.idle
        )
        phantom = self.button("Add phantom", "Add a synthetic torso; needs no internet.", self._addPhantom, self.idle)
        form.addRow("", widgets.row(sample, phantom))
        form.addRow("Model:", self.modelSelector)
        form.addRow("Output:", self.outputSelector)
        return form

    def buildCorrections(self) -> None:
        """Add the section for correcting and retraining."""
        form, ready = widgets.section(self.layout, "Correct and retrain"), (self.hasVolume, self.idle)
        edit = self.button("Edit", "Correct the labels in the Segment Editor.", self._edit, self._canEdit)
        confirm = self.button(
            "Confirm slice",
            "Keep the slice in view as it is, and learn from it.",
            self._confirm,
            *ready,
            self.hasOutput,
        )
        doubt = self.button("Go to the least certain slice", "See where a correction helps most.", self._doubt, *ready)
        form.addRow(widgets.row(edit, confirm, doubt))
        form.addRow(
            self.button("Retrain", "Learn from your edits, and label again.", self._retrain, *ready, self.hasOutput)
        )
        form.addRow("Model:", self.modelButtons())

    def setup(self) -> None:
        """Build the panel and connect it to the scene."""
        super().setup()
        scene = slicer.mrmlScene
        self.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onVolumeChosen)
        self.outputSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onOutputChosen)
        self.outputSelector.setMRMLScene(scene)
        self.volumeSelector.setMRMLScene(scene)
        # After the selectors, which also wait for the end of the import.
        self.addObserver(scene, scene.EndImportEvent, self._restore, priority=-1.0)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._onRemoving)
        self._restore()

    def cleanup(self) -> None:
        """Stop following the output, and stop the batch."""
        self._observe()
        self._settled.stop()
        self.follower.cancel()
        self.batch.runner.cancel()
        super().cleanup()

    def onSceneClosing(self, caller: object, event: object) -> None:
        """Let go of the scene's nodes."""
        super().onSceneClosing(caller, event)
        self._onOutputChosen(None)

    @property
    def volume(self) -> Node:
        """The chosen volume node, or None."""
        return self.volumeSelector.currentNode()

    @property
    def output(self) -> Node:
        """The chosen output node, or None."""
        return self.outputSelector.currentNode()

    def hasVolume(self) -> str | None:
        """A ``Need``."""
        return None if self.volume else "Load a CT and choose it as the volume."

    def hasOutput(self) -> str | None:
        """A ``Need``."""
        return None if self.output else "There are no labels yet. Press Apply."

    def showResult(self, result: Result | None) -> None:
        """Show the numbers, or none."""
        raise NotImplementedError

    def onChosen(self, *, newVolume: bool) -> None:
        """Called when another volume or output has been chosen."""

    def label(self, steps: Steps[Result], *, jump: bool = False, fit: bool = False) -> None:
        """Run a job that gives a ``Result``, and show that."""
        volume = self.volume

        def done(result: Result) -> None:
            given = volume and slicer.mrmlScene.IsNodePresent(volume) and regularOf(volume) is result.volume
            self.choose(volume if given else result.volume, result.output)
            self.listModels(result.model)
            self.showResult(result)
            views.show(result.volume, result.output, fit=fit)
            if jump and result.values["slice"] is not None:
                views.jumpTo(result.volume, result.values["slice"])

        self.run(steps, done)

    def choose(self, volume: Node, output: Node) -> None:
        """Select a volume and its output, and have the scene remember them."""
        self.volumeSelector.setCurrentNode(volume)
        self._onVolumeChosen()
        self.outputSelector.setCurrentNode(output)
        self._onOutputChosen(output)
        parameters = self.logic.getParameterNode()
        parameters.SetNodeReferenceID("Volume", volume and volume.GetID())

    def sliceInView(self) -> int:
        """The axial slice that the user is looking at."""
        if (k := views.sliceInView(regularOf(self.volume))) is None:
            raise InputError("The axial view is off the scan. Scroll it to the slice that you mean.")
        return k

    def numbersAreStale(self, caller: object = None, event: object = None) -> None:
        """Measure again soon."""
        self.follower.cancel()
        self.follower.say("")
        self._settled.start()

    def _measureAgain(self) -> None:
        if self.runner.job:
            return
        self._settled.stop()
        if self.volume and settingsOf(self.output).get("job") == self.logic.job and installation.is_ready():
            self.follower.start(self.logic.update.steps(self.volume, self.output), self.showResult)

    def _onFollowed(self) -> None:
        if self.follower.failed:  # The old numbers must not stand.
            self.showResult(None)
        self.refresh()

    def _onVolumeChosen(self) -> None:
        if self.volume is not self._volume:  # The selector also signals when a node is renamed.
            self._volume = self.volume
            self.onChosen(newVolume=True)
            self.outputSelector.setCurrentNode(self.logic.lastOutput(self.volume))
            self._follow()
        self.refresh()

    def _onOutputChosen(self, output: Node) -> None:
        if output is not self._output:
            self._output = output
            self.onChosen(newVolume=False)
            self._follow()
        self.refresh()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onRemoving(self, caller: object, event: object, node: Node) -> None:
        if node is self._output:  # Or the selector would move on to a neighbour, such as another scan's output.
            self.outputSelector.setCurrentNode(None)

    def _follow(self) -> None:
        self._observe(*filter(None, (self._volume, self._output)))
        self.showResult(None)
        self.numbersAreStale()

    def _observe(self, *nodes: Node) -> None:
        """Not by ``addObserver``, which keeps every node that it has ever observed in memory."""
        for node, tag in self._observed:
            node.RemoveObserver(tag)
        self._observed = [
            (node, node.AddObserver(event, self.numbersAreStale)) for node in nodes for event in _changes(node)
        ]

    def _restore(self, caller: object = None, event: object = None) -> None:
        volume = self.logic.getParameterNode().GetNodeReference("Volume") or self.volume
        self.choose(volume, self.logic.lastOutput(volume))
        self.listModels(settingsOf(self.output).get("model"))

    def _loadSample(self) -> None:
        import SampleData

        def report(html: str, level: int = 0) -> None:
            self.runner.say(re.sub("<.*?>", "", html))
            slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)

        with slicer.util.tryWithErrorDisplay("The sample could not be downloaded. Try Add phantom.", waitCursor=True):
            self.choose(SampleData.SampleDataLogic(report).downloadSample(SAMPLE), None)

    def _addPhantom(self) -> None:
        def done(volume: Node) -> None:
            self.choose(volume, None)
            views.show(volume, fit=True)

        self.run(self.logic.addPhantom.steps(), done)

    def _isSegmentation(self) -> bool:
        return bool(self.output and self.output.IsA(SEGMENTATION))

    def _canEdit(self) -> str | None:
        return self.hasVolume() or (None if self._isSegmentation() else self.idle())

    def _edit(self) -> None:
        volume = self.volume

        def done(labelling: Labelling) -> None:
            self.choose(volume, labelling.output)
            views.openSegmentEditor(labelling.volume, labelling.output)

        if self._isSegmentation() and settingsOf(self.output):
            views.openSegmentEditor(regularOf(volume), self.output)
        else:
            self.run(self.logic.editable.steps(volume, self.output, model=self.model), done)

    def _confirm(self) -> None:
        k = self.sliceInView()
        steps = self.logic.confirmSlice.steps(self.volume, self.output, k)
        self.run(steps, lambda _: self.runner.say(f"Slice {k} is confirmed."))

    def _doubt(self) -> None:
        volume = self.volume

        def done(k: int) -> None:
            views.jumpTo(regularOf(volume), k)
            self.runner.say(f"The model is least certain on slice {k}.")

        self.run(self.logic.leastCertainSlice.steps(volume, self.output, model=self.model), done)

    def _retrain(self) -> None:
        first, output = views.sliceInView(regularOf(self.volume)), self.output
        before = settingsOf(output).get("model")
        retraining = self.logic.retrain.steps(self.volume, output, model=self.model, first=first)

        def steps() -> Steps[Result]:
            try:
                return (yield from retraining)
            finally:  # The model may have been saved before a Cancel or a crash.
                after = settingsOf(output).get("model")
                self.listModels(after if after != before else None)

        self.label(steps())


def _changes(node: Node) -> tuple[int, ...]:
    """The events of a volume or an output that can change the numbers."""
    if not node.IsA(SEGMENTATION):
        return node.TransformModifiedEvent, node.ImageDataModifiedEvent
    events = slicer.vtkSegmentation
    segments = events.SegmentAdded, events.SegmentRemoved, events.SegmentModified
    return node.TransformModifiedEvent, events.SourceRepresentationModified, *segments

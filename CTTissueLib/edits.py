"""Keeping the user's edits apart from the model's answer, so that nothing ever overwrites them.

Each output has a record: a labelmap in the scene that holds what was last written to the output, with the top bit
set where that came from the user. Whatever differs from the record, or lies under a stroke, is a new edit. The two
are compared at the moment of writing, so an edit made while the worker ran is kept too.
"""

import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import slicer
from numpy.typing import NDArray

from cttissue.classes import UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.worker.protocol import MAX_CLASS_VALUE, joined, with_tuples
from CTTissueLib import Node, outputs, strokes, views
from CTTissueLib.grid import Grid
from CTTissueLib.models import SHIPPED
from CTTissueLib.nodes import ROLE, checkPresent, helperOf, removeHelpers, store, stored
from CTTissueLib.outputs import LABELMAP, SEGMENTATION

EDITED = MAX_CLASS_VALUE + 1
RECORD, VOLUME, SETTINGS = "CTTissue.record", "CTTissue.volume", "CTTissue.settings"


def settingsOf(output: Node) -> dict[str, Any]:
    """What is remembered of an output: its job, classes and model, and for L3 what has been measured."""
    return stored(output, SETTINGS)


def remember(output: Node, **settings: Any) -> None:
    """Add to what ``settingsOf`` gives."""
    store(output, SETTINGS, settingsOf(output) | settings)


@dataclass(frozen=True, eq=False)
class State:
    """An output as it is now. Arrays are in the volume's own axis order."""

    grid: Grid
    marked: NDArray[np.uint8]
    """Class values, plus ``EDITED`` where they are the user's."""
    classes: tuple[LabelClass, ...]
    deleted: frozenset[int]
    """The classes whose segment the user has deleted. They teach nothing, and are not written again."""
    parts: list[outputs.Part]

    @property
    def kept(self) -> list[LabelClass]:
        """The classes that have, or will get, a segment."""
        return [label for label in self.classes if label.value not in self.deleted]

    def labels(self, slices: int | slice = slice(None)) -> NDArray[np.uint8]:
        """Class values on the working grid."""
        return self.grid.working(self.marked)[slices] & MAX_CLASS_VALUE

    def slicesFrom(self, value: int) -> list[int]:
        """The axial slices that hold labels (from 1), or edits (from ``EDITED``)."""
        return np.flatnonzero(self.grid.working(self.marked).max(axis=(1, 2)) >= value).tolist()

    def edits(self, slices: list[int]) -> NDArray[np.uint8]:
        """The user's labels on these axial slices, with ``UNLABELLED`` where untouched."""
        marked = self.grid.working(self.marked)[slices]
        return np.where(marked >= EDITED, marked & MAX_CLASS_VALUE, UNLABELLED)


class Labelling:
    """A volume, its output and a model. With no output, a segmentation is made at the first write."""

    def __init__(
        self, job: str, volume: Node, output: Node, classes: Sequence[LabelClass] = (), model: str | None = None
    ) -> None:
        self.job, self.volume, self.output = job, volume, output
        self.model = model or settingsOf(output).get("model", SHIPPED)
        if output and (output.GetAttribute(ROLE) or output.GetClassName() not in (SEGMENTATION, LABELMAP)):
            raise InputError(f"{output.GetName()} cannot be an output. Choose a segmentation or a labelmap.")
        if settingsOf(output).get("job", job) != job:
            raise InputError(f"{output.GetName()} is the output of another module. Choose a new output.")
        if output and not output.GetNodeReference(VOLUME) and settingsOf(output).get("scan") == _checksum(volume):
            output.SetNodeReferenceID(VOLUME, volume.GetID())  # The same scan, loaded again.
        if self._record and output.GetNodeReference(VOLUME) is not volume:
            if model is None:
                raise InputError(f"{output.GetName()} belongs to another volume. Choose that one, or a new output.")
            self._takeOver()
        self.classes = joined(self._written(), classes)
        """The output's classes and the model's, with the values that they have in the output."""

    def read(self) -> State:
        """Compare the output with its record. Changes nothing."""
        checkPresent(self.volume, self.output)
        grid = Grid.of(self.volume)
        known = joined(written := self._written(), self.classes)
        parts = outputs.parts(self.output, known) if self.output else []
        classes = tuple({label.name: label for label in [*known, *(part.label for part in parts)]}.values())
        deleted = frozenset[int]()
        record = slicer.util.arrayFromVolume(self._record) if self._record else np.zeros(grid.shape, np.uint8)
        if written and self.output.IsA(SEGMENTATION):
            if parts:
                deleted = frozenset(label.value for label in written) - {part.label.value for part in parts}
            else:  # Whoever deletes every segment means to start afresh.
                record = np.zeros_like(record)
        if record.shape != grid.shape:
            raise InputError(f"{self.volume.GetName()} has changed size since it was labelled. Choose a new output.")
        if self._record and self.output.GetParentTransformNode() is not self.volume.GetParentTransformNode():
            raise outputs.offGrid(self.output)  # A move by whole voxels would look like edits.
        layers = outputs.layers(self.output, parts, grid)
        if (marked := next(layers, None)) is None:
            marked = np.zeros(grid.shape, np.uint8)
        for layer in layers:
            _overlay(marked, layer, record, classes)
        state = State(grid, marked, classes, deleted, parts)
        if self.output and not self._record and outputs.wasWrittenHere(self.output):
            # Saved and loaded without its record: any voxel of a labelled slice may be the user's.
            grid.working(marked)[state.slicesFrom(1)] |= EDITED
        else:
            for now, before in zip(marked, record, strict=True):
                _mark(now, before, deleted)
            for part in parts:
                for value, voxels in strokes.covered(self.output, part):
                    _markStroke(grid, marked, record, value, voxels)
        return state

    def write(
        self, labels: NDArray[np.uint8] | None = None, slices: Sequence[int] = (), *, asEdits: bool = False
    ) -> None:
        """Put the model's ``labels`` on these axial slices wherever the user has not edited, in one go."""
        state = self.read()
        working = state.grid.working(state.marked)
        for k, plane in zip(slices, () if labels is None else labels, strict=True):
            if state.deleted:
                plane = np.where(np.isin(plane, list(state.deleted)), 0, plane)
            np.copyto(working[k], plane | EDITED if asEdits else plane, where=working[k] < EDITED)
        self._store(state)

    def confirm(self, k: int) -> None:
        """Make all of an axial slice the user's, as it now is."""
        state = self.read()
        if k not in state.slicesFrom(1):
            raise InputError("This slice has no labels to confirm. Move the axial view to a labelled slice.")
        state.grid.working(state.marked)[k] |= EDITED
        self._store(state)

    def convert(self) -> None:
        """Go on in a new segmentation, which gets the present output's labels and edits."""
        state, settings, self.output = self.read(), settingsOf(self.output), None
        self._store(replace(state, parts=[]), settings)

    def learnt(self, model: str, classes: Sequence[LabelClass]) -> None:
        """Go on with a retrained model, which may know more classes."""
        self.model, self.classes = model, tuple(classes)
        remember(self.output, model=model)

    @property
    def _record(self) -> Node:
        record = self.output and self.output.GetNodeReference(RECORD)
        return record if record and record.GetImageData() else None

    def _written(self) -> list[LabelClass]:
        written = settingsOf(self.output).get("classes", ()) if self._record else ()
        return [LabelClass(**with_tuples(fields)) for fields in written]

    def _store(self, state: State, settings: dict[str, Any] | None = None) -> None:
        scene = slicer.mrmlScene
        if self.output is None:
            name = f"{self.volume.GetName()} {'L3' if self.job == 'l3' else 'tissues'}"
            self.output = scene.AddNewNodeByClass(SEGMENTATION, scene.GenerateUniqueName(name))
            remember(self.output, **settings or {})
        record = helperOf(self.output, RECORD, LABELMAP, "edit record")
        record.CopyOrientation(self.volume)
        slicer.util.updateVolumeFromArray(record, state.marked)
        self.output.SetNodeReferenceID(VOLUME, self.volume.GetID())
        self.classes = state.classes
        classes = [asdict(label) for label in state.classes]
        scan = _checksum(self.volume)
        remember(self.output, job=self.job, classes=classes, model=self.model, scan=scan, written=time.time())
        for k in state.slicesFrom(EDITED):
            state.grid.working(state.marked)[k] &= MAX_CLASS_VALUE
        outputs.write(self.output, state.marked, state.kept, state.parts, self.volume)
        strokes.forget(self.output, state.parts)
        views.forgetUndo(self.output)

    def _takeOver(self) -> None:
        """Use another volume's output for this one, if that loses no edit."""
        volume, earlier = self.volume, self.output.GetNodeReference(VOLUME)
        self.volume, self.classes = earlier or self._record, ()
        if self.read().slicesFrom(EDITED):
            raise InputError(f"{self.output.GetName()} holds your edits of another volume. Choose a new output.")
        self.volume = volume
        self.output.RemoveAttribute(SETTINGS)
        removeHelpers(self.output)
        if self.output.IsA(SEGMENTATION):
            self.output.GetSegmentation().RemoveAllSegments()
        else:
            self.output.SetAndObserveImageData(None)


def _checksum(volume: Node) -> int:
    array = slicer.util.arrayFromVolume(volume)
    return zlib.crc32(array[len(array) // 2])


def _overlay(labels: NDArray, layer: NDArray, record: NDArray, classes: Sequence[LabelClass]) -> None:
    """Add a layer. Where two segments overlap, the one that was not there before is the user's word."""
    for below, above, before in zip(labels, layer, record, strict=True):
        before = before & MAX_CLASS_VALUE
        newer = (above > 0) & ((below == 0) | (above != before))
        if (clash := newer & (below > 0) & (below != before)).any():
            titles = [label.title for label in classes if label.value in (below[clash][0], above[clash][0])]
            raise InputError(f"You have painted {' and '.join(titles)} on the same voxels. Erase one of them there.")
        np.copyto(below, above, where=newer)


def _mark(now: NDArray, before: NDArray, deleted: frozenset[int]) -> None:
    """Set the top bit of ``now`` where it was set before, or where the label has changed since."""
    if deleted:
        before = np.where(np.isin(before & MAX_CLASS_VALUE, list(deleted)), 0, before)
    if not np.array_equal(now, before):
        now[now != before] |= EDITED  # A marked voxel of the record differs from every label.


def _markStroke(grid: Grid, marked: NDArray, record: NDArray, value: int, voxels: NDArray) -> None:
    """Set the top bit where a stroke's value still stands. What a mask kept it from changing stays the model's."""
    voxels = voxels[marked.flat[voxels] == value]
    if value == 0:  # On a slice that the model has not labelled, 0 is no answer, and so an eraser confirms nothing.
        slices, before = grid.slicesOf(voxels), grid.working(record)
        voxels = voxels[np.isin(slices, [k for k in np.unique(slices) if (before[k].view(np.int8) > 0).any()])]
    marked.flat[voxels] |= EDITED

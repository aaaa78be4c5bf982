"""Classifying figures, and learning from corrected answers. No Qt."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slicer
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.volume import RAS_TO_LPS
from cttissue.worker.protocol import BOX, REGION
from CTTissueLib import Node, nodes, outputs
from CTTissueLib.logic import Logic
from CTTissueLib.models import SHIPPED
from CTTissueLib.worker import WORKER, Steps, task

ANSWERS = {"bone": "Bone", "brain": "Brain", "soft_tissue": "Soft tissue", "lung": "Lung", "not_ct": "Not CT"}
CORNERS = ("left", "top", "right", "bottom")
STATE = "CTTissue.figures"

Row = dict[str, Any]


@dataclass(frozen=True)
class Figures:
    """What classifying gives."""

    rows: list[Row]
    """A row for each panel, with the columns of ``cttissue window``, and ``corrected``."""
    table: Any
    labelmap: Any = None
    """For a volume node: each panel's soft-tissue region (1) and box (2)."""


class WindowLogic(Logic):
    """The rows and the user's answers are kept in one table node, and so are saved with the scene."""

    job = "window"

    @task
    def classify(self, figures: Node | PathLike, *, model: PathLike = SHIPPED) -> Steps[Figures]:
        """Tell the window of each panel of a 2D volume node, a file, or the files in a folder. Corrections are kept."""
        nodes.checkFormat()
        file, labelmap, nodeId, source = self.models.file(model), None, None, ""
        if isinstance(figures, slicer.vtkMRMLNode):
            pixels, nodeId = _pixels(figures), figures.GetID()
            seen = yield from WORKER.call("figures.look", figure=pixels, name=figures.GetName(), model=file)
            rows, labelmap = seen["rows"], _overlay(figures, seen["labels"])
            source = f"{zlib.crc32(pixels.tobytes()):08x}"
        else:
            rows = yield from WORKER.call("figures.classify_files", path=Path(figures).absolute(), model=file)
        self.getParameterNode().SetNodeReferenceID("Figure", nodeId)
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
        if (node := self.figureNode()) is None and self._state()["source"]:
            raise InputError("The image was removed from the scene. Load and classify it again: your answers are kept.")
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
        return nodes.stored(table, STATE) or {"rows": [], "answers": {}, "source": ""}

    def _store(self, state: dict[str, Any]) -> Node:
        table = self.sceneNode("Results", "vtkMRMLTableNode", "Windows")
        nodes.store(table, STATE, state)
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
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(RAS_TO_LPS))
    slicer.util.updateVolumeFromArray(volume, grey[None])
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(0, 255)


def _overlay(volume: Node, labels: NDArray) -> Node:
    nodes.checkPresent(volume)
    labelmap = nodes.helperOf(volume, "CTTissue.regions", outputs.LABELMAP, "regions")
    outputs.write(labelmap, labels[None], (REGION, BOX), (), volume)
    return labelmap

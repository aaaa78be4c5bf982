"""Small things that every module does with the scene's nodes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import slicer
import vtk

from cttissue.errors import InputError
from CTTissueLib import Node

ROLE = "CTTissue.role"
"""The attribute that marks a helper node."""
FORMAT, FORMAT_VERSION = "CTTissue.format", 1
"""Of all that a scene stores. Raise it when an older release would misread that, and go on reading the older formats:
``Testing/slicer_modules`` keeps a scene of each."""


def stored(node: Node, name: str) -> Any:
    """What ``store`` has put on a node. Empty if there is no node or nothing, or if a newer release put it there."""
    return json.loads(node.GetAttribute(name) or "{}") if node and not _isNewer(node) else {}


def store(node: Node, name: str, value: Any) -> None:
    """Keep a value on a node, and so in the saved scene."""
    checkFormat()
    node.SetAttribute(FORMAT, str(FORMAT_VERSION))
    node.SetAttribute(name, json.dumps(value))


def checkFormat() -> None:
    """Refuse a scene that a newer release has written to, since edits that are misread would be lost."""
    for node in filter(_isNewer, slicer.util.getNodesByClass("vtkMRMLStorableNode")):
        raise InputError(
            f"{node.GetName()} was saved by a newer CTTissue, in format {node.GetAttribute(FORMAT)}. This one reads "
            f"formats up to {FORMAT_VERSION}, and has changed nothing. Update the extension."
        )


def checkPresent(*nodes: Node) -> None:
    """Refuse to go on with a node that was deleted while the worker ran."""
    for node in nodes:
        if node and not slicer.mrmlScene.IsNodePresent(node):
            raise InputError(f"{node.GetName()} was removed from the scene. Choose another.")


def helperOf(owner: Node, role: str, className: str, name: str) -> Node:
    """The node that serves ``owner`` in a role. It is made if need be, and leaves the scene when its owner does."""
    helper = owner.GetNodeReference(role)
    if helper is None or len(_owners(helper)) > 1:  # A clone shares its original's helpers until it needs its own.
        helper = slicer.mrmlScene.AddNewNodeByClass(className, f"{owner.GetName()} {name}")
        helper.SetAttribute(ROLE, role)
        owner.SetNodeReferenceID(role, helper.GetID())
    return helper


def removeHelpers(owner: Node) -> None:
    """Remove the helpers that serve this node alone. A user's copy of a helper serves none, and stays."""
    for helper in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
        if (role := helper.GetAttribute(ROLE)) and owner.GetNodeReferenceID(role) == helper.GetID():
            owner.RemoveNodeReferenceIDs(role)
            if not _owners(helper):
                remove(helper)


def remove(node: Node) -> None:
    """Remove a node with its display and storage nodes."""
    displayed = range(node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0)
    for each in [*(node.GetNthDisplayNode(index) for index in displayed), node.GetStorageNode(), node]:
        if each and slicer.mrmlScene.IsNodePresent(each):
            slicer.mrmlScene.RemoveNode(each)


def writeTable(node: Node, rows: Sequence[Mapping[str, Any]]) -> None:
    """Replace a table node's contents. A column of numbers with none missing is numeric, so that it can be plotted."""
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name in dict.fromkeys(name for row in rows for name in row):
            values = [row.get(name) for row in rows]
            numeric = all(type(value) in (int, float) for value in values)
            column = vtk.vtkDoubleArray() if numeric else vtk.vtkStringArray()
            column.SetName(name)
            for value in values:
                column.InsertNextValue(value if numeric else cellText(value))
            node.AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)


def cellText(value: Any) -> str:
    """A value as a table shows it."""
    return "" if value is None else "; ".join(map(str, value)) if isinstance(value, list) else str(value)


def _isNewer(node: Node) -> bool:
    return int(node.GetAttribute(FORMAT) or 0) > FORMAT_VERSION


def _owners(helper: Node) -> list:
    role = helper.GetAttribute(ROLE)
    nodes = slicer.util.getNodesByClass("vtkMRMLDisplayableNode")
    return [node for node in nodes if node.GetNodeReferenceID(role) == helper.GetID()]

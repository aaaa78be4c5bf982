"""What Slicer and the worker say to each other. Needs nothing but numpy.

A message is one line of JSON, and its arrays are ``.npy`` files in a folder that the two share. Requests go to the
worker's stdin. Replies are appended to a file in that folder, which can be polled without blocking on every system,
and which a library's stray print cannot corrupt.

    to the worker      {"id", "operation": "scans.label", "arguments": {...}}   or   {"cancel": id}
    from the worker    {"id", "progress": [fraction, doing]}, then one of {"id", "result" | "refused" | "failed"}
"""

import json
import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from cttissue.classes import LabelClass
from cttissue.errors import InputError

REPLIES = "replies.jsonl"
MAX_CLASS_VALUE = 127
"""The scene's edit record keeps a label in seven bits."""
REGION = LabelClass(1, "region", "Soft-tissue region", (62, 207, 110))
BOX = LabelClass(2, "box", "Panel box", (255, 170, 0))
"""The labels that are drawn over a figure."""


def encode(message: dict[str, Any], folder: Path) -> bytes:
    """The message as one line, with its arrays written to ``folder``."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            np.save(folder / (name := f"{uuid.uuid4().hex}.npy"), value, allow_pickle=False)
            return {"$array": name}
        if isinstance(value, LabelClass):
            return {"$class": asdict(value)}
        return value.item() if isinstance(value, np.generic) else os.fspath(value)

    return json.dumps(message, default=plain).encode() + b"\n"


def decode(line: bytes, folder: Path) -> dict[str, Any]:
    """The message in a line. Its arrays' files are removed."""

    def rich(value: dict[str, Any]) -> Any:
        if "$array" in value:
            array = np.load(path := folder / value["$array"])
            path.unlink()
            return array
        return LabelClass(**with_tuples(value["$class"])) if "$class" in value else value

    return json.loads(line, object_hook=rich)


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """A frozen dataclass's fields as they were before JSON made lists of its tuples."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


def joined(classes: Sequence[LabelClass], more: Iterable[LabelClass]) -> tuple[LabelClass, ...]:
    """``classes``, then those of ``more`` with another name. One whose value is taken gets the lowest free one."""
    table = {label.name: label for label in classes}
    for label in more:
        if label.name not in table:
            free = set(range(1, MAX_CLASS_VALUE + 1)) - {known.value for known in table.values()}
            if not free:
                raise InputError(f"There are more than {MAX_CLASS_VALUE} classes. Remove some of the segments.")
            table[label.name] = label if label.value in free else replace(label, value=min(free))
    return tuple(table.values())

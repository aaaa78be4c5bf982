"""Figures with known windows: a folder of pictures and its ``labels.csv``."""

import csv
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.windows.classifier import ANSWERS
from cttissue.windows.panels import Box, find_panels
from cttissue.windows.pictures import read_picture

TABLE = "labels.csv"
HELD_OUT = "check"
"""Figures in a folder of this name are for scoring only."""
_ALIASES = {"other": "soft_tissue", "soft": "soft_tissue"}


@dataclass(frozen=True)
class LabelledFigure:
    """One row of the table."""

    path: Path
    window: str
    article: str
    """Figures of one article are never on both sides of a split."""
    held_out: bool
    box: Box | None = None

    def panel(self) -> Image.Image:
        """Read the panel that the label is about."""
        try:
            picture = read_picture(self.path)
            if self.box and not (self.box.right <= picture.width and self.box.bottom <= picture.height):
                raise InputError(
                    f"Its box ends outside its {picture.width} × {picture.height} pixels. Correct the box."
                )
            return main_panel(picture.crop(self.box))
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error


def main_panel(picture: Image.Image) -> Image.Image:
    """The largest panel, cut out as the classifier would cut it."""
    return picture.crop(max(find_panels(np.asarray(picture.convert("L"))), key=lambda box: box.area))


def fingerprint(panel: Image.Image) -> str:
    """A digest of the pixels, by which a model knows the figures that it was trained on."""
    return hashlib.sha256(panel.convert("L").tobytes()).hexdigest()[:12]


def window_name(text: str) -> str:
    """One of ``ANSWERS``, from a name as people type it."""
    name = re.sub(r"[\s_-]+", "_", text.strip().lower()).removesuffix("_window")
    if _ALIASES.get(name, name) not in ANSWERS:
        raise InputError(f"{text!r} is not a window. Write one of {', '.join(ANSWERS)}.")
    return _ALIASES.get(name, name)


def read_labelled(data: PathLike) -> list[LabelledFigure]:
    """The figures of a table, or those within a folder that the ``labels.csv`` in it or just above it lists."""
    data = Path(data).resolve()
    tables = [data / TABLE, data.parent / TABLE] if data.is_dir() else [data]
    table = next(filter(Path.is_file, tables), None)
    if table is None:
        raise InputError(f"There is no {tables[0]}. Give a folder of figures with a {TABLE} of `file` and `window`.")
    try:
        lines = table.read_text("utf-8-sig").splitlines(keepends=True) or [""]
        header, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {table} ({error}). Save it as CSV in UTF-8.") from error
    header = [name.strip().lower() for name in header]
    if not {"file", "window"} <= set(header):
        raise InputError(f"{table} needs the columns `file` and `window`. Name them in its first row.")

    figures = []
    for number, cells in enumerate(rows, 2):
        row = dict(zip(header, map(str.strip, cells), strict=False))
        try:
            figures += [_figure(row, table.parent)] if row.get("window") else []
        except InputError as error:
            raise InputError(f"{table}, row {number}: {error}") from error
    figures = [figure for figure in figures if table.parent == data or table == data or data in figure.path.parents]
    if not figures:
        raise InputError(f"{table} gives no window for any figure in {data}. Fill in its `window` column.")
    return figures


def _figure(row: dict[str, str], folder: Path) -> LabelledFigure:
    name = Path(row.get("file", "").replace("\\", "/"))
    path = folder / name
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give each file's path from the table's folder.")
    box = None
    if any(corners := [row.get(side, "") for side in Box._fields]):
        box = Box(*map(int, corners)) if all(map(str.isdecimal, corners)) else None
        if box is None or min(box.size) < 1:
            raise InputError(f"{corners} is not a box. Give {', '.join(Box._fields)} in whole pixels, or none of them.")
    held_out = HELD_OUT in (name.parts[0], path.parent.name)
    return LabelledFigure(path, window_name(row["window"]), row.get("article") or str(name), held_out, box)

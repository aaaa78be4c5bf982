"""The one CSV writer."""

import csv
from collections.abc import Iterable, Mapping, Sequence

from cttissue.files import PathLike, whole_file

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: PathLike, rows: Iterable[Mapping[str, object]], columns: Sequence[str] = ()) -> None:
    """Write a table that a spreadsheet opens as it was meant: ``columns`` first, then the rows' other keys.

    None is an empty cell, a list is joined by semicolons, and text that would be a formula gets a leading apostrophe.
    """
    rows = list(rows)
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    # Without the byte order mark Excel reads UTF-8 as the local code page.
    with whole_file(path) as scratch, scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = "; ".join(map(str, value))
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value

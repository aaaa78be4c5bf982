"""Find the header in a CSV or xlsx table as people make them, and give its cells as text."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cttissue.errors import InputError

MAX_BYTES = 100_000_000
MAX_ROWS, MAX_COLUMNS = 200_000, 2_000
HEADER_WITHIN_ROWS = 30
WORKBOOKS = ".xlsx", ".xlsm"

NAMES = {
    "scan": {"scan", "path", "file", "filename", "filepath", "folder", "scanid", "scanname"},
    "patient_id": {"patient", "id", "subject", "subjectid", "participantid", "mrn", "pid", "patientnumber", "patientno",
                   "patid", "ptid"},
    "date": {"date", "studydate", "examdate", "scandate"},
    "accession": {"accession", "accessionnumber", "accessionno"},
    "series": {"series", "seriesnumber", "seriesno"},
    "slice": {"slice", "l3slice", "sliceindex"},
    "sex": {"sex", "gender"},
    "age": {"age"},
    "height": {"height", "ht", "patientsize", "stature"},
    "weight": {"weight", "wt"},
}  # fmt: skip
FILLER = {"patient", "s", "body", "at", "of", "ct", "scan"}
UNITS = {
    "age": {"y": 1, "yr": 1, "yrs": 1, "year": 1, "years": 1, "mo": 1 / 12, "month": 1 / 12, "months": 1 / 12},
    "height": {**dict.fromkeys(["cm", "centimetres", "centimeters"], 1), "mm": 0.1,
               **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 100),
               **dict.fromkeys(["in", "inch", "inches", '"'], 2.54)},
    "weight": {**dict.fromkeys(["kg", "kgs", "kilos", "kilograms"], 1),
               **dict.fromkeys(["lb", "lbs", "pounds"], 0.45359237)},
}  # fmt: skip
"""What turns each unit into years, cm or kg."""
BLANKS = {"", "-", "–", "—", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "unknown", "missing"}


@dataclass(frozen=True)
class Sheet:
    """The columns of a table that are understood."""

    rows: dict[int, dict[str, str]]
    """By row number as a spreadsheet shows it: the cells that are not blank, by their key in ``NAMES``."""
    units: dict[str, str]
    """The unit that each column's heading gives, or ``""``."""
    unused: list[str]
    """The other headings."""
    mentions_pounds: bool
    """Anywhere, as in a title, or a row or column of units."""


def read_sheet(path: Path) -> Sheet:
    """Read the table whose header names a scan or a patient, below any title rows."""
    try:
        headers = [
            (len(known), -start, grid, known)
            for grid in _grids(path)
            for start, row in enumerate(grid[:HEADER_WITHIN_ROWS])
            if (known := {_column(cell)[0] for cell in row} - {""}) & {"scan", "patient_id", "accession"}
        ]
    except InputError:
        raise
    except Exception as error:  # the file system, zipfile, openpyxl and csv each have errors of their own
        raise InputError(f"Cannot read {path} ({error}). Give a CSV or xlsx file.") from error
    if not headers:
        raise InputError(f"{path} has no column `scan` or `patient ID`. Add one, and save as CSV UTF-8 or xlsx.")
    _, start, grid, known = max(headers, key=lambda header: header[:2])
    if path.suffix.lower() in WORKBOOKS and any(other != grid and same == known for _, _, other, same in headers):
        raise InputError(f"{path} has several worksheets with the same columns. Hide or delete all but one.")
    header = grid[-start]
    columns: dict[str, int] = {}
    for index, heading in enumerate(header):
        name = _column(heading)[0]
        if name and columns.setdefault(name, index) != index:
            raise InputError(f"{path}: `{header[columns[name]]}` and `{heading}` mean the same. Rename one of them.")
    rows = {}
    for number, row in enumerate(grid[1 - start :], 2 - start):
        if any(row[len(header) :]):
            raise InputError(f"{path}, row {number} has more cells than the header. Put values with commas in quotes.")
        cells = {name: row[i] for name, i in columns.items() if i < len(row) and row[i].casefold() not in BLANKS}
        if cells and row != header:
            rows[number] = cells
    units = {name: _column(header[index])[1] for name, index in columns.items()}
    pounds = any(re.search(r"(?<![a-z])(lbs?|LBS|[pP]ounds)\b", " ".join(row)) for row in grid)
    return Sheet(rows, units, [heading for heading in header if heading and not _column(heading)[0]], pounds)


def _grids(path: Path) -> Iterator[list[list[str]]]:
    """Each way to read the file as a table: by worksheet, or by separator."""
    if path.suffix.lower() in WORKBOOKS:
        import openpyxl

        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()) > 5 * MAX_BYTES)
        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # some programs record a wrong size
            grid = [[_text(cell) for cell in row[:MAX_COLUMNS]] for row in islice(sheet.values, MAX_ROWS + 1)]
            _check_size(path, len(grid) > MAX_ROWS and any(grid[-1]))
            width = max(map(len, grid), default=0)
            yield [row + [""] * (width - len(row)) if i < HEADER_WITHIN_ROWS else row for i, row in enumerate(grid)]
        return
    _check_size(path, path.stat().st_size > MAX_BYTES)
    text = path.read_text("utf-8-sig", errors="replace")
    _check_size(path, text.count("\n") > MAX_ROWS)
    for separator in ",;\t|":
        if separator == "," or separator in text:
            rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            yield [[_text(cell) for cell in row] for row in rows]


def _check_size(path: Path, too_large: bool) -> None:
    if too_large:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB or {MAX_ROWS:,} rows. Keep this cohort's rows only.")


def _text(cell: object) -> str:
    """A cell without the padding and the marks with which spreadsheets keep text as text."""
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell)).replace("\u200b", "").strip()
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text.removeprefix("'")


def _column(heading: str) -> tuple[str, str]:
    """The key in ``NAMES`` that a heading stands for, or ``""``, and its unit."""
    outside, bracketed = [*re.split(r"[(\[]", heading[:200], maxsplit=1), ""][:2]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", outside).casefold())
    unit = re.sub(r"^in | ?\bat .*", "", " ".join(re.findall(r"[^\W_]+", bracketed.casefold())))
    if len(words) > 1 and any(words[-1] in units for units in UNITS.values()):
        unit = words.pop()
        words = words[:-1] if words[-1] == "in" else words
    spellings = {"".join(words), "".join(word for word in words if word not in FILLER)}
    spellings.add("".join(words).removeprefix("patient"))
    name = next((name for name, known in NAMES.items() if spellings & known), "")
    is_length = name == "slice" and unit in UNITS["height"]  # `Slice (mm)` is a thickness or a position
    return "" if is_length else name, unit

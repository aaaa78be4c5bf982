"""What a typed cell of the patients table means. Each function raises ValueError with the remedy."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from dateutil import parser as date_parser

from cttissue.cohort.sheet import UNITS
from cttissue.l3.patient import SEXES

SEX_WORDS = SEXES | {"woman": "F", "w": "F", "man": "M", "o": None, "other": None, "u": None}
LARGEST_METRES, LARGEST_INCHES = 3, 100
EXCEL_DAY_ZERO = date(1899, 12, 30)


def read_options(cells: Mapping[str, str], units: Mapping[str, str]) -> dict[str, Any]:
    """One row as the keywords of ``measure_l3``."""
    options: dict[str, Any] = {}
    for column, text in cells.items():
        try:
            if column == "sex":
                options["sex"] = _sex(text)
            elif column == "series":
                options["series"] = whole(text)
            elif column == "slice":
                options["slice"] = _slice(text)
            elif column == "age":
                options["age_years"] = _quantity(column, text, units[column] or "years")
            elif column == "height":
                options["height_cm"] = _height(text, units[column])
            elif column == "weight":
                options["weight_kg"] = _quantity(column, text, units[column] or "kg")
        except ValueError as error:
            raise ValueError(f"the {column} `{text}` {error}") from error
    return options


def whole(text: str) -> str:
    """Undo a spreadsheet's showing 12 as 12.0."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text)


def read_date(text: str) -> tuple[str, str]:
    """A date as YYYY-MM-DD, read with the day first and with the month first. Often the two are the same."""
    text = whole(text)
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{5}", text):
            return ((EXCEL_DAY_ZERO + timedelta(int(text))).isoformat(),) * 2
        year_first = bool(re.match(r"\d{4}", text))
        # Two defaults tell a whole date from one whose missing parts were filled in.
        day_first, month_first, again = (
            date_parser.parse(text, default=default, dayfirst=first and not year_first, ignoretz=True)
            .date()
            .isoformat()
            for first, default in ((True, datetime(1, 1, 1)), (False, datetime(1, 1, 1)), (False, datetime(2, 2, 2)))
        )
        if month_first == again:
            return day_first, month_first
    raise ValueError(f"the date `{text}` cannot be read. Write it as YYYY-MM-DD.")


def _sex(text: str) -> str | None:
    if text.casefold() not in SEX_WORDS:
        raise ValueError("is not clear. Write F or M.")
    return SEX_WORDS[text.casefold()]


def _slice(text: str) -> int:
    if not whole(text).isdecimal():
        raise ValueError("is not a whole number. Count the slices from the feet, from 0.")
    return int(whole(text))


def _split(text: str) -> tuple[float, str]:
    match = re.fullmatch(r'([-+]?\d*[.,]?\d+(?:e[-+]?\d{1,2})?) ?([a-z"]*)\.?', text.casefold()[:40])
    if not match:
        raise ValueError("is not a number. Write one, or leave the cell empty.")
    return float(match[1].replace(",", ".")), match[2]


def _quantity(column: str, text: str, column_unit: str) -> float:
    number, unit = _split(text)
    if (unit := unit or column_unit) not in UNITS[column]:
        raise ValueError(f"is in `{unit}`. Use one of: {', '.join(UNITS[column])}.")
    return round(number * UNITS[column][unit], 3)


def _height(text: str, column_unit: str) -> float:
    if feet := re.fullmatch(r"(\d) ?(?:['’]|ft) ?(\d{1,2}(?:\.\d+)?)? ?(?:[\"”]|''|in)?", text):
        return round((int(feet[1]) * 12 + float(feet[2] or 0)) * UNITS["height"]["in"], 3)
    number, unit = _split(text)
    if not unit and not column_unit and LARGEST_METRES <= number < LARGEST_INCHES:
        raise ValueError("could be in cm, feet or inches. Put the unit in the heading, as in `Height (cm)`.")
    # Nobody is 1.75 cm or 175 m tall, so a column that mixes the two is still clear.
    if not unit and UNITS["height"].get(column_unit or "cm") in (1, 100):
        column_unit = "m" if number < LARGEST_METRES else "cm"
    return _quantity("height", text, column_unit)

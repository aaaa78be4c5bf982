"""The batch folder, a stored format. docs/batch.md lists its files.

``cases/`` and the report know scans by study code only. What names a patient is in ``results.csv`` and ``private/``.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.finding import FoundScan

FORMAT = 1
RESULTS, REPORT, PICTURES, CASES, PRIVATE = "results.csv", "report.html", "report_files", "cases", "private"
SCHEMA = f"""
    BEGIN;
    CREATE TABLE cases (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT UNIQUE,      -- JSON, like the last three
        listed INTEGER,        -- 0 for a scan that has left the folder; its code is never given to another
        record TEXT DEFAULT '{{}}',
        identity TEXT,
        task TEXT
    );
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""

Row = dict[str, Any]
Record = dict[str, Any]
"""What has been done for a case. Under each step's name: the ``key`` of its inputs, and its part of the ``row``."""


@dataclass(frozen=True)
class Task:
    """All that a worker needs to do one case."""

    output: Path
    code: str
    scan: FoundScan
    options: dict[str, Any]
    """``level``, and what the patients table says."""
    models: dict[str, str]
    """The digest of the model for each step: ``l3``, and ``tissues`` if it is wanted."""

    @property
    def folder(self) -> Path:
        """The case's own folder."""
        return self.output / CASES / self.code

    def model(self, step: str) -> Path:
        """The batch's copy of a step's model."""
        return model_file(self.output, self.models[step])


def model_file(output: Path, digest: str) -> Path:
    """Where the batch keeps a model, so that workers and later reviews use the very same."""
    return output / PRIVATE / f"{digest}.cttissue"


class Ledger:
    """Which scan has which code, and how far each has come. Workers never touch it, and each change is atomic."""

    def __init__(self, output: Path, database: sqlite3.Connection) -> None:
        self.output, self._database = output, database

    def enrol(self, scans: Sequence[FoundScan], options: Sequence[dict], models: dict[str, str]) -> list[Task]:
        """Make these the batch's scans. One that is known keeps its code."""
        numbers = dict(self._database.execute("SELECT name, number FROM cases"))
        tasks = []
        with self._database as database:
            database.execute("UPDATE cases SET listed = 0")
            for scan, given in zip(scans, options, strict=True):
                name = json.dumps(scan.name)
                number = numbers.get(name) or database.execute("INSERT INTO cases (name) VALUES (?)", [name]).lastrowid
                identity = {"patient_id": scan.patient_id, "accession": scan.accession, "study_date": scan.study_date}
                task = {"scan": vars(scan), "options": given, "models": models}
                database.execute(
                    "UPDATE cases SET listed = 1, identity = ?, task = ? WHERE number = ?",
                    [json.dumps(identity), json.dumps(task, default=str), number],
                )
                tasks.append(Task(self.output, _code(number), scan, given, models))
        return tasks

    def task(self, code: str) -> Task:
        """The task of a case as it was last run."""
        numbers = {
            _code(number): number for (number,) in self._database.execute("SELECT number FROM cases WHERE listed")
        }
        if code not in numbers:
            raise InputError(f"{self.output} has no case {code}. Take a code from its {RESULTS}.")
        task = json.loads(
            self._database.execute("SELECT task FROM cases WHERE number = ?", [numbers[code]]).fetchone()[0]
        )
        paths = {"path": Path(task["scan"]["path"]), "files": tuple(map(Path, task["scan"]["files"]))}
        return Task(self.output, code, FoundScan(**task["scan"] | paths), task["options"], task["models"])

    def record(self, code: str) -> Record:
        """What has been done for a case."""
        return json.loads(self._database.execute("SELECT record FROM cases WHERE number = ?", [code[1:]]).fetchone()[0])

    def save(self, records: dict[str, Record]) -> None:
        """Replace the records of these codes."""
        with self._database as database:
            changes = ((json.dumps(record), code[1:]) for code, record in records.items())
            database.executemany("UPDATE cases SET record = ? WHERE number = ?", changes)

    def entries(self) -> Iterator[tuple[Row, Record]]:
        """Each scan's name, code and identifiers, with its record."""
        query = "SELECT number, name, identity, record FROM cases WHERE listed ORDER BY number"
        for number, name, identity, record in self._database.execute(query).fetchall():
            yield {"scan": json.loads(name), "code": _code(number), **json.loads(identity)}, json.loads(record)


def _code(number: int | None) -> str:
    return f"S{number:05}"


def check_folder(output: Path) -> None:
    """Refuse a folder in which a batch would overwrite files that are not its own."""
    if not _ledger_file(output).exists():
        for name in RESULTS, REPORT, CASES:
            if (output / name).exists():
                raise InputError(f"{output} is no batch folder, yet holds {name}. Choose another output folder.")


def _ledger_file(output: Path) -> Path:
    return output / PRIVATE / "batch.sqlite"


@contextmanager
def open_ledger(output: PathLike, *, create: bool = False) -> Iterator[Ledger]:
    """Open a batch folder's ledger, and refuse one of a newer format."""
    output = Path(output).absolute()
    file = _ledger_file(output)
    if create:
        file.parent.mkdir(parents=True, exist_ok=True)
    elif not file.is_file():
        raise InputError(f"{output} is no batch folder. Choose the output folder of `cttissue batch`.")
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise InputError(f"{output} has batch format {version}, newer than this CTTissue's. Update CTTissue.")
            if version == 0:
                database.executescript(SCHEMA)
            yield Ledger(output, database)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"Cannot use {file}: {error}. If the disk is full, make room and run the same command again; "
            "if the file is damaged, restore it from a backup."
        ) from error

"""Telling label files that a user has edited from those that we wrote, so that a rerun never overwrites their work."""

import hashlib
import json
from pathlib import Path
from typing import Any

DIGESTS = "sha256"
"""The key under which a record holds the digest of each label file, by its name."""


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_record(path: Path) -> dict[str, Any]:
    """The JSON record of an earlier run; empty if there is none that can be read."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def write_record(path: Path, record: dict[str, Any], label_files: list[Path]) -> None:
    """Write a run's record, with the digests of those label files that it made."""
    digests = {file.name: digest(file) for file in label_files if file.exists()}
    path.write_text(json.dumps(record | {DIGESTS: digests}, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def remove_stale(path: Path, record: dict[str, Any]) -> None:
    """Delete a file of the recorded run that the next does not write, since it would pass for the next one's."""
    if not is_edited(path, record):
        path.unlink(missing_ok=True)


def is_edited(path: Path, record: dict[str, Any]) -> bool:
    """Whether a file is there that the recorded run did not leave so."""
    return path.is_file() and digest(path) != record.get(DIGESTS, {}).get(path.name)

"""Outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cttissue.errors import InputError

PathLike = str | os.PathLike[str]


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write {path}: {error.strerror or error}. "
        "Choose a folder that you can write to and that has room, and close the file if another program holds it."
    )


def check_writable(path: PathLike) -> Path:
    """Refuse, before any long work, a file that could not be written. Creates nothing."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    try:
        tempfile.TemporaryFile(dir=next(parent for parent in path.absolute().parents if parent.exists())).close()
    except OSError as error:
        raise _unwritable(path, error) from error
    return path


@contextmanager
def whole_files(folder: PathLike) -> Iterator[Path]:
    """Give a scratch folder whose files move into ``folder`` once the block has ended without an error."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            yield Path(scratch)
            for file in sorted(Path(scratch).iterdir()):
                file.replace(folder / file.name)
    except OSError as error:
        raise _unwritable(Path(error.filename2 or folder), error) from error


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Give a scratch path of the same name, which replaces ``path`` once the block has ended without an error."""
    path = Path(path)
    with whole_files(path.parent) as scratch:
        yield scratch / path.name

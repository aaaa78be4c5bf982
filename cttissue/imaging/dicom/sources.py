"""The files that a path stands for: those of a folder at any depth, of a zip, or beside one file."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.stored import damaged

File = Path | zipfile.Path

MAX_FILES = 100_000
MAX_ZIP_BYTES = 20 << 30
MAX_MEMBER_BYTES = 4 << 30
MAX_ZIP_RATIO = 200
"""CT packs about threefold, and a noiseless phantom a hundredfold. The limit holds above a quarter of a gigabyte."""


def files_under(
    folder: Path, *, skip: PathLike | None = None, unreadable: Callable[[Path], None] = lambda path: None
) -> list[Path]:
    """Every file at any depth, in a fixed order. Links are followed, but not round a loop; a dead one is listed.

    A folder or link inside that cannot be opened is passed to ``unreadable``.
    """
    left_out = Path(skip).resolve() if skip else None

    def walk(parent: Path, above: frozenset[Path]) -> Iterator[Path]:
        real = parent.resolve()
        if real in above or (above and real == left_out):
            return
        for entry in sorted(os.scandir(parent), key=lambda entry: entry.name):
            try:
                if entry.is_dir() and not entry.name.startswith((".", "__MACOSX")):
                    yield from walk(parent / entry.name, above | {real})
                elif (entry.is_file() or not Path(entry).exists()) and not entry.name.startswith("._"):
                    yield parent / entry.name
            except OSError:
                unreadable(parent / entry.name)

    return list(walk(folder, frozenset()))


def is_zip(path: Path) -> bool:
    """Whether a file is a zip, or the start of one."""
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


@contextmanager
def files_of(path: Path, files: Sequence[Path] | None = None) -> Iterator[tuple[Sequence[File], Path | None]]:
    """The files to look through, and the one file that names a series if that is what the path is."""
    if files is not None:
        yield files, None
    elif path.is_dir() or path.name.upper() == "DICOMDIR":
        yield _counted(files_under(path if path.is_dir() else path.parent)), None
    elif is_zip(path):
        try:
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise damaged("the zip has no table of contents") from error
        with archive:
            yield _members(archive), None
    else:
        yield _counted([file for file in sorted(path.parent.iterdir()) if file.is_file()]), path


def open_file(file: File) -> BinaryIO:
    """Open a file, in a zip or not, for many small reads."""
    return file.open("rb") if isinstance(file, Path) else io.BufferedReader(cast(io.RawIOBase, file.open("rb")))


def check_deflated(stream: BinaryIO, name: str) -> None:
    """Hold the rest of a deflated file to the limits of a file in a zip, without keeping what it inflates to."""
    inflater, packed, size = zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
    while not inflater.eof and (chunk := stream.read(1 << 14)):
        packed, size = packed + len(chunk), size + len(inflater.decompress(chunk))
        if size > min(MAX_MEMBER_BYTES, _allowed_bytes(packed)):
            raise InputError(
                f"The deflated file {name} would unpack past the limit ({MAX_MEMBER_BYTES >> 30} GB, or "
                f"{MAX_ZIP_RATIO} times its own size). Remove it, or export it uncompressed."
            )


def _allowed_bytes(packed: int) -> int:
    return min(MAX_ZIP_BYTES, max(1 << 28, MAX_ZIP_RATIO * packed))


def _counted(files: Sequence[File]) -> Sequence[File]:
    if len(files) > MAX_FILES:
        raise InputError(
            f"It comes with {len(files):,} files, past the limit of {MAX_FILES:,}. Give one study's folder."
        )
    return files


def _members(archive: zipfile.ZipFile) -> Sequence[File]:
    members = sorted((member for member in archive.infolist() if not member.is_dir()), key=lambda each: each.filename)
    sizes = [member.file_size for member in members]
    allowed = _allowed_bytes(sum(member.compress_size for member in members))
    if sum(sizes) > allowed or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"The zip would unpack to {sum(sizes) / 2**30:.1f} GB, past the limit ({MAX_ZIP_BYTES >> 30} GB in all, "
            f"{MAX_MEMBER_BYTES >> 30} GB a file, {MAX_ZIP_RATIO} times its own size). Zip the one study alone."
        )
    if any(member.flag_bits & 1 for member in members):
        raise InputError("The zip has a password. Unpack it, and give the folder.")
    return _counted([zipfile.Path(archive, member.filename) for member in members])

"""Sorting the DICOM files of a whole cohort into studies, at a small fraction of the cost of reading every header."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cttissue.errors import InputError
from cttissue.imaging.dicom.headers import Header, day, identity, looks_like_dicom, quietly, raw, read_header, text
from cttissue.imaging.dicom.sources import files_of
from cttissue.imaging.formats import is_image_file
from cttissue.progress import Progress

_START_BYTES = 16_384
_MARKS = (b"\x10\x00\x20\x00", b"\x20\x00\x0d\x00")  # the tags of PatientID and StudyInstanceUID
_CT_IMAGE = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.2(?!\d)")
_META_BYTES = 256


@dataclass(frozen=True)
class Study:
    """What tells one study from another, and what a table of patients is matched on."""

    uid: bytes = b""
    patient_id: str | None = None
    date: str | None = None
    accession: str | None = field(default=None, compare=False)


def find_studies(
    root: Path, files: Sequence[Path], progress: Progress
) -> Iterator[tuple[str, Path, tuple[Path, ...], Study]]:
    """The name, path, files and identity of each study among the files, and of each zip of DICOM.

    A folder's first file that is locked or past the limits counts as a study too, so that the batch gives the cause.
    """
    folders: dict[tuple[Path, Study], list[Path]] = defaultdict(list)
    first_image: dict[tuple[Path, Study], bytes] = {}
    damaged: dict[Path, list[Path]] = defaultdict(list)
    refused: dict[Path, Path] = {}
    with quietly():
        known: dict[tuple[bytes, ...], Study] = {}
        parent = None
        for done, file in enumerate(files):
            progress(done / len(files), "Finding scans")
            if file.parent != parent:
                parent, known = file.parent, {}
            if file.suffix.lower() == ".zip":
                if zipped := _zipped_study(file):
                    yield file.relative_to(root).as_posix(), file, (file,), zipped
                continue
            try:
                if not looks_like_dicom(start := _start(file)):
                    continue
                marks = _marks(start)
                if marks not in known or not marks:
                    header = read_header(file)
                    if not header or header.pixels_at is None:
                        if _CT_IMAGE.search(start, 0, _META_BYTES):
                            damaged[parent].append(file)
                        continue
                    known[marks] = _study(header)
                    first_image.setdefault((parent, known[marks]), raw(header.data, "SOPInstanceUID"))
                folders[parent, known[marks]].append(file)
            except (InputError, OSError):
                refused.setdefault(parent, file)
    for file in refused.values():
        yield file.relative_to(root).as_posix(), file, (file,), Study()
    for folder in damaged.keys() - {folder for folder, _ in folders}:  # so that the batch gives the cause
        folders[folder, Study(os.fsencode(folder))] = damaged[folder]

    # A study's series may lie in several folders. A second copy of a folder is a scan of its own.
    studies: dict[tuple[Study, int], list[Path]] = defaultdict(list)
    homes: dict[tuple[Study, int], list[Path]] = defaultdict(list)
    copies: Counter[tuple] = Counter()
    for (folder, study), members in folders.items():
        content = study, first_image.get((folder, study)), len(members)
        studies[study, copies[content]] += members
        homes[study, copies[content]].append(folder)
        copies[content] += 1
    paths = {key: Path(os.path.commonpath(each)) for key, each in homes.items()}
    above = Counter(parent for path in paths.values() for parent in (path, *path.parents))
    for key, path in paths.items():
        if above[path] > 1:  # the folder holds other studies too, so it does not name this one
            paths[key] = max(homes[key], key=lambda home: len(folders[home, key[0]]))
    sharing = Counter(paths.values())
    for (study, copy), path in paths.items():
        name = path.relative_to(root).as_posix()
        if sharing[path] > 1:
            name += "#" + hashlib.sha256(repr((study, copy)).encode()).hexdigest()[:8]
        yield name, path, tuple(studies[study, copy]), study


def _start(file: Path) -> bytes:
    try:
        with file.open("rb", buffering=0) as stream:
            return stream.read(_START_BYTES)
    except FileNotFoundError:  # a dead link
        return b""


def _marks(start: bytes) -> tuple[bytes, ...]:
    """The bytes of every patient ID and study UID near a file's start: files that share them share a study."""
    marks = []
    for tag in _MARKS:
        at = start.find(tag)
        if at < 0:
            return ()
        while at >= 0:
            explicit = start[at + 4 : at + 6] in (b"LO", b"UI")
            length = int.from_bytes(start[at + 4 + 2 * explicit : at + 8], "little")
            if length <= 256 and (length or tag == _MARKS[0]):
                marks.append(start[at : at + 8 + length])
            at = start.find(tag, at + 4)
    return tuple(marks) if {mark[:4] for mark in marks} == set(_MARKS) else ()


def _study(header: Header) -> Study:
    data, studied = header.data, day(header.data, "StudyDate")
    date = studied.isoformat() if studied else None
    return Study(
        identity(data, "StudyInstanceUID") or os.fsencode(str(header.file.parent)),
        text(data, "PatientID") or None,
        date,
        text(data, "AccessionNumber") or None,
    )


def _zipped_study(file: Path) -> Study | None:
    """The first study in a zip. One that is refused or holds image files counts too, so the batch gives the cause."""
    try:
        with files_of(file) as (members, not_a_zip):
            if not_a_zip:
                return Study()
            images = (header for header in map(read_header, members) if header and header.pixels_at is not None)
            other_scans = any(is_image_file(Path(member.name)) for member in members)
            return next(map(_study, images), Study() if other_scans else None)
    except (InputError, OSError):
        return Study()

"""The scans under a folder, for a batch."""

from dataclasses import dataclass
from pathlib import Path

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.dicom.sources import files_under
from cttissue.imaging.formats import is_image_file, refusing, why_unread
from cttissue.progress import Progress, silent


@dataclass(frozen=True)
class FoundScan:
    """An image file, a zip or a DICOM study. ``read_scan`` takes it in place of a path."""

    name: str
    """Its path within the folder, with forward slashes. Studies that share a folder get ``#`` and a code after it."""
    path: Path
    files: tuple[Path, ...]
    patient_id: str | None = None
    study_date: str | None = None
    """As YYYY-MM-DD."""
    accession: str | None = None


def located(scan: PathLike | FoundScan) -> tuple[Path, tuple[Path, ...] | None]:
    """The path of a scan, and the files in it that belong to the scan if it is a study found in a folder."""
    if isinstance(scan, FoundScan):
        return scan.path, scan.files if scan.files and scan.path not in scan.files else None
    return Path(scan), None


def find_scans(folder: PathLike, *, skip: PathLike | None = None, progress: Progress = silent) -> list[FoundScan]:
    """Every image file, zip of DICOM and DICOM study at any depth, sorted by name. No pixels are read.

    Hidden folders, segmentations (``.seg.nrrd``) and the folder ``skip``, such as a batch's output, are left out.
    A folder that cannot be opened, another archive and an Analyze file are listed, so that reading gives the cause.
    """
    folder = Path(folder)
    locked: list[Path] = []
    with refusing(folder):
        if not folder.is_dir():
            raise InputError("It is not a folder. Give the folder that holds the scans.")
        files = files_under(folder, skip=skip, unreadable=locked.append)
    scans, others = [FoundScan(path.relative_to(folder).as_posix(), path, ()) for path in locked], []
    for file in files:
        if not is_image_file(file) and not why_unread(file):
            others.append(file)
        elif not file.name.lower().endswith(".seg.nrrd"):
            scans.append(FoundScan(file.relative_to(folder).as_posix(), file, (file, *_data_beside(file))))
    if others:
        from cttissue.imaging.dicom.studies import find_studies

        for name, path, members, study in find_studies(folder, others, progress):
            scans.append(FoundScan(name, path, members, study.patient_id, study.date, study.accession))
    return sorted(scans, key=lambda scan: scan.name)


def _data_beside(header: Path) -> list[Path]:
    """The voxels of a detached header, under their usual names, so that a batch sees them change."""
    if header.suffix.lower() not in (".mhd", ".nhdr"):
        return []
    return [file for suffix in (".raw", ".zraw", ".raw.gz") if (file := header.with_suffix(suffix)).is_file()]

"""From a DICOM folder, zip or file to its series, and to the Volume of one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.building import load_slices
from cttissue.imaging.dicom.facts import info_of
from cttissue.imaging.dicom.frames import THREADED_SYNTAXES, Frame, PixelReader, frames_of
from cttissue.imaging.dicom.headers import identity, quietly, raw, read_header
from cttissue.imaging.dicom.series import MIN_LENGTH_MM, Series, ranked, sort_into_series
from cttissue.imaging.dicom.sources import File, files_of
from cttissue.imaging.finding import FoundScan, located
from cttissue.imaging.formats import is_image_file, refusing, why_unread
from cttissue.imaging.stored import damaged
from cttissue.imaging.volume import Volume
from cttissue.progress import Progress, part, silent
from cttissue.threads import in_threads

_HEADER_SHARE = 0.3
_FRAMES_AT_ONCE = 32
_SAME_REACH_MM = 10


def list_series(scan: PathLike | FoundScan, *, progress: Progress = silent) -> list[Series]:
    """The series in a DICOM folder or zip, best first. ``chosen`` marks the one that is read by default, if any."""
    path, files = located(scan)
    with refusing(path), opened_series(path, files, progress) as found:
        best: list[Series] = []
        with suppress(InputError):
            best = ranked(found)
        others = [series for series in found if not any(series is each for each in best)]
        return [replace(each, chosen=bool(best) and each is best[0], frames=()) for each in best + others]


def read_dicom(path: Path, files: Sequence[Path] | None, wanted: str | int | None, progress: Progress) -> Volume:
    """Read the series that is wanted, or the best one."""
    with opened_series(path, files, part(progress, 0, _HEADER_SHARE)) as found:
        return load_series(ranked(found, wanted)[0], part(progress, _HEADER_SHARE, 1))


def further_series(scan: PathLike | FoundScan) -> list[str]:
    """The keys of the series that reach beyond every better one."""
    path, files = located(scan)
    keys: list[str] = []
    spans_mm: list[tuple[float, float]] = []
    with refusing(path), opened_series(path, files) as found:
        for series in ranked(found):
            low, high = sorted(series.frames[end].origin[2] for end in (0, -1))
            if high - low >= MIN_LENGTH_MM and not any(start < low and high < end for start, end in spans_mm):
                keys += [series.key] if spans_mm else []
            spans_mm.append((low - _SAME_REACH_MM, high + _SAME_REACH_MM))
    return keys


def load_series(series: Series, progress: Progress = silent) -> Volume:
    """Decode a series, while it is still open."""
    frames = series.frames
    info = replace(info_of(frames[len(frames) // 2].data), series=str(series), series_key=series.key)
    if series.kind != "original":
        info = info.flagged("derived_series")
    if raw(frames[0].data, "LossyImageCompression") == b"01":
        info = info.flagged("lossy_compression")
    origins, shape = np.array([frame.origin for frame in frames]), (len(frames), *frames[0].size)
    return load_slices(_decoded(frames), shape, origins, frames[0].steps, info, progress)


def _decoded(frames: Sequence[Frame]) -> Iterator[NDArray | None]:
    reader = PixelReader()
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        run = frames[start : start + _FRAMES_AT_ONCE]
        decoded = in_threads(reader.read, run) if run[0].header.syntax in THREADED_SYNTAXES else map(reader.read, run)
        for frame, pixels in zip(run, decoded, strict=True):
            if pixels is None and "PerFrameFunctionalGroupsSequence" in frame.data:
                raise damaged("some of its frames cannot be decoded")
            yield pixels


@contextmanager
def opened_series(path: Path, files: Sequence[Path] | None, progress: Progress = silent) -> Iterator[list[Series]]:
    """The series that a path stands for. Their pixels can be read until the block ends."""
    with quietly(), files_of(path, files) as (members, one):
        named = _frames([one], silent) if one else []
        frames = _frames(members, progress) if named or not one else []
        if not frames:
            raise _no_images(members, one)
        if named:
            series = identity(named[0].data, "SeriesInstanceUID")
            frames = [frame for frame in frames if identity(frame.data, "SeriesInstanceUID") == series]
        yield sort_into_series(frames)


def _frames(files: Sequence[File], progress: Progress) -> list[Frame]:
    frames = []
    for done, file in enumerate(files):
        progress(done / len(files), "Reading DICOM headers")
        if header := read_header(file):
            frames += frames_of(header)
    return frames


def _no_images(files: Sequence[File], one: Path | None) -> InputError:
    if one and is_image_file(one):
        return InputError("It is one image, not DICOM, so it has no series. Give a DICOM folder or zip.")
    if one and (cause := why_unread(one)):
        return InputError(cause)
    if one:
        return InputError(
            "It is not a CT image: it is cut short, a DICOM report, or none of DICOM, NIfTI (.nii, .nii.gz), NRRD "
            "and MetaImage. Give the scan's file, or its DICOM folder."
        )
    if any(is_image_file(Path(file.name)) or file.name.lower().endswith(".zip") for file in files):
        return InputError(
            "It holds no DICOM images, but it does hold image files or zips. "
            "Give one of those itself, or run `cttissue batch` on their folder. Unpack a zip for that."
        )
    return InputError("It holds no DICOM images that can be read. Give the folder that holds the CT's files.")

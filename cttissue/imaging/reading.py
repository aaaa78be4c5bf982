"""The one reader behind every command and Slicer module."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.building import load_image, load_slices
from cttissue.imaging.finding import FoundScan, located
from cttissue.imaging.formats import is_image_file, read_image, refusing
from cttissue.imaging.stored import StoredImage
from cttissue.imaging.volume import ScanInfo, Volume
from cttissue.progress import Progress, silent

ScanSource = PathLike | FoundScan | Volume


def read_scan(scan: ScanSource, series: str | int | None = None, *, progress: Progress = silent) -> Volume:
    """Read a CT from DICOM (a folder, zip, DICOMDIR or one file of a series), NIfTI, NRRD or MetaImage.

    ``series`` overrides the choice among DICOM series; ``list_series`` gives the values. A Volume passes through.
    Raises InputError for whatever cannot be read right.
    """
    if isinstance(scan, Volume):
        return scan
    path, files = located(scan)
    with refusing(path):
        if is_image_file(path) and not path.is_dir():
            return load_image(read_image(path), ScanInfo(), progress)
        from cttissue.imaging.dicom.loading import read_dicom

        return read_dicom(path, files, series, progress)


def other_series(scan: ScanSource) -> Iterator[Volume]:
    """After the default, the study's other series that reach parts of the body that it does not, best first."""
    if isinstance(scan, Volume) or is_image_file(located(scan)[0]):
        return
    from cttissue.imaging.dicom.loading import further_series

    for key in further_series(scan):
        try:
            volume = read_scan(scan, key)
        except InputError:
            continue
        yield volume


def volume_from_array(array: NDArray, affine_lps: ArrayLike, info: ScanInfo | None = None) -> Volume:
    """Check and take in Hounsfield units indexed ``[k, j, i]``, with the affine from ``(i, j, k, 1)`` to LPS mm."""
    with _refusing_volume():
        if array.ndim not in (2, 3) or array.dtype.kind not in "iuf":
            raise InputError(f"It is an array of {array.dtype} with shape {array.shape}. Give one CT, in HU.")
        image = StoredImage.of(array[None] if array.ndim == 2 else array, np.array(affine_lps, float))
        return load_image(image, info or ScanInfo())


def volume_from_slices(
    slices: NDArray, origins_lps: ArrayLike, across_lps: ArrayLike, down_lps: ArrayLike, info: ScanInfo | None = None
) -> Volume:
    """Take in a tilted or uneven stack just as its DICOM files would be.

    Each slice has the place of its first pixel; all share the steps from column to column and from row to row.
    """
    origins, steps = np.array(origins_lps, float), np.array([across_lps, down_lps], float)
    with _refusing_volume():
        return load_slices(slices, slices.shape, origins, steps, info or ScanInfo())


@contextmanager
def _refusing_volume() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot use this volume. {error}") from None

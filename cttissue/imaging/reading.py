"""The one reader behind every command and Slicer module."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.building import load_voxels, squared
from cttissue.imaging.formats import is_image_file, read_image, refusing
from cttissue.imaging.stored import StoredImage
from cttissue.imaging.volume import ScanInfo, Volume
from cttissue.progress import Progress, silent

ScanSource = PathLike | Volume


def read_scan(scan: ScanSource, series: str | int | None = None, *, progress: Progress = silent) -> Volume:
    """Read a CT from DICOM (a folder, zip, DICOMDIR or one file of a series), NIfTI, NRRD or MetaImage.

    ``series`` overrides the choice among DICOM series; ``list_series`` gives the values. A Volume passes through.
    Raises InputError for whatever cannot be read right.
    """
    if isinstance(scan, Volume):
        return scan
    path = Path(scan)
    with refusing(path):
        if is_image_file(path) and not path.is_dir():
            return squared(load_voxels(read_image(path), ScanInfo(), progress))
        from cttissue.imaging.dicom.loading import read_dicom

        return squared(read_dicom(path, series, progress))


def volume_from_array(array: NDArray, affine_lps: ArrayLike, info: ScanInfo | None = None) -> Volume:
    """Check and take in Hounsfield units indexed ``[k, j, i]``, with the affine from ``(i, j, k, 1)`` to LPS mm."""
    try:
        if array.ndim not in (2, 3) or array.dtype.kind not in "iuf":
            raise InputError(f"It is an array of {array.dtype} with shape {array.shape}. Give one CT, in HU.")
        image = StoredImage.of(array[None] if array.ndim == 2 else array, np.array(affine_lps, float))
        return squared(load_voxels(image, info or ScanInfo()))
    except InputError as error:
        raise InputError(f"Cannot use this volume. {error}") from None

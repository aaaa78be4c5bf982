"""Image files by their names: NIfTI, and NRRD and MetaImage through SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cttissue.errors import InputError
from cttissue.imaging.nifti import read_nifti
from cttissue.imaging.stored import StoredImage, check_size, damaged

NIFTI = (".nii", ".nii.gz")
NRRD = (".nrrd", ".nhdr")
METAIMAGE = (".mha", ".mhd")
ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar", ".iso")


def is_image_file(path: Path) -> bool:
    """Whether the name is that of a NIfTI, NRRD or MetaImage file."""
    return path.name.lower().endswith(NIFTI + NRRD + METAIMAGE)


def why_unread(file: Path) -> str | None:
    """The refusal for a file whose name says that it may hold a scan, in a form that is not read."""
    name = file.name.lower()
    if name.endswith(ARCHIVES):
        return "It is an archive, and only zips are read. Unpack it."
    if name.endswith(".hdr") and any(file.with_suffix(suffix).is_file() for suffix in (".img", ".IMG", ".img.gz")):
        return "Analyze files (.hdr with .img) are not read. Convert it to .nii.gz, from DICOM if you have that."
    return None


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Name the file in every refusal of the block, and turn a failure to read it into one."""
    try:
        path.stat()
        yield
    except InputError as error:
        raise InputError(f"Cannot use {path}. {error}") from None
    except FileNotFoundError:
        raise InputError(f"Cannot find {path}: no such file or folder. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and your right to read it.") from None
    except MemoryError:
        raise InputError(f"Cannot read {path}: it is too large for the memory that is free. Crop it.") from None


def read_image(path: Path, *, layers: bool = False) -> StoredImage:
    """Open an image file. Only with ``layers`` may a voxel hold several values."""
    name = path.name.lower()
    if name.endswith(NIFTI):
        return read_nifti(path)
    if re.search(r"[\ud800-\udfff]", str(path)):  # bytes that are not UTF-8, on which SimpleITK ends the process
        raise InputError("Its path holds letters in an old encoding. Rename the file, or the folder that has them.")
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if name.endswith(NRRD) else "MetaImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        sizes: list[int] = [*reader.GetSize(), 1, 1]
        columns, rows, slices, *others = sizes
        components = reader.GetNumberOfComponents()
        if np.prod(others) > 1 or (components > 1 and not layers):
            raise InputError("It holds several volumes or colour channels. Save the one CT as a file of its own.")
        shape = (slices, rows, columns, components)[: 3 + (components > 1)]
        check_size(shape)
        image = reader.Execute()
    except RuntimeError as error:
        raise damaged("its header or its voxels cannot be read") from error
    size = image.GetDimension()
    axes = (np.reshape(image.GetDirection(), (size, size)) * image.GetSpacing())[:3, :3]
    affine = np.eye(4)
    affine[: len(axes), : len(axes)] = axes
    affine[: len(axes), 3] = image.GetOrigin()[:3]
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    return StoredImage.of(sitk.GetArrayFromImage(image).reshape(shape), affine, fields)

"""Writing labels and scans, on the scan's own grid and in its own axis order."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from cttissue.classes import LabelClass
from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable, whole_file
from cttissue.imaging.nifti import nifti_header
from cttissue.imaging.stored import slab_runs
from cttissue.imaging.volume import RAS_TO_LPS, Volume

SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".mha")
_GZIP, _ZLIB = 31, 15


def check_image_output(path: PathLike) -> Path:
    """Refuse, before any long work, an image that could not be written under this name."""
    if not Path(path).name.lower().endswith(SUFFIXES):
        raise InputError(f"Cannot write {path}: its format is unknown. End the name with one of {', '.join(SUFFIXES)}.")
    return check_writable(path)


def write_labels(labels: NDArray, volume: Volume, path: PathLike, classes: Sequence[LabelClass]) -> None:
    """Write labels of the working grid. A NRRD file also gets each class's name, colour and terminology."""
    if labels.shape != volume.hu.shape:
        raise ValueError(f"labels of shape {labels.shape} do not fit a scan of shape {volume.hu.shape}")
    own = volume.to_own(labels.astype(np.uint8, copy=False))
    _write(own, volume.own_affine, check_image_output(path), _segment_fields(classes, own.shape, volume.own_affine))


def write_scan(volume: Volume, path: PathLike) -> None:
    """Write the scan's Hounsfield units, and nothing about the patient."""
    _write(volume.to_own(volume.hu), volume.own_affine, check_image_output(path), {})


def _write(array: NDArray, affine: NDArray[np.float64], path: Path, fields: Mapping[str, str]) -> None:
    name = path.name.lower()
    slabs = (np.ascontiguousarray(array[run]).data.cast("B") for run in slab_runs(array.shape))
    parts: Iterable[bytes | memoryview]
    if name.endswith(".nrrd"):
        parts = [_nrrd_header(array, affine, fields), *_packed(b"", slabs, _GZIP)]
    elif name.endswith(".mha"):
        packed = _packed(b"", slabs, _ZLIB)
        parts = [_metaimage_header(array, affine, sum(map(len, packed))), *packed]
    elif name.endswith(".gz"):
        parts = _packed(nifti_header(array, affine), slabs, _GZIP)
    else:
        parts = [nifti_header(array, affine), *slabs]
    with whole_file(path) as scratch, scratch.open("wb") as file:
        file.writelines(parts)


def _packed(header: bytes, slabs: Iterable[memoryview], container: int) -> list[bytes]:
    packer = isal_zlib.compressobj(1, wbits=container)
    return [packer.compress(header), *map(packer.compress, slabs), packer.flush()]


def _numbers(values: Iterable[float], separator: str = " ") -> str:
    return separator.join(f"{value:.15g}" for value in values)


def _nrrd_header(array: NDArray, affine: NDArray[np.float64], fields: Mapping[str, str]) -> bytes:
    *axes, origin = (f"({_numbers(column, ',')})" for column in affine[:3].T)
    lines = [
        "NRRD0004",
        f"type: {array.dtype.name}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {_numbers(array.shape[::-1])}",
        f"space directions: {' '.join(axes)}",
        "kinds: domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *(f"{key}:=" + " ".join(value.replace("\\", "\\\\").splitlines()) for key, value in fields.items()),
    ]
    return ("\n".join(lines) + "\n\n").encode()


def _metaimage_header(array: NDArray, affine: NDArray[np.float64], packed_bytes: int) -> bytes:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": packed_bytes,
        "TransformMatrix": _numbers((affine[:3, :3] / spacing).T.flat),
        "Offset": _numbers(affine[:3, 3]),
        "ElementSpacing": _numbers(spacing),
        "DimSize": _numbers(array.shape[::-1]),
        "ElementType": "MET_UCHAR" if array.dtype == np.uint8 else "MET_SHORT",
        "ElementDataFile": "LOCAL",
    }
    return "".join(f"{key} = {value}\n" for key, value in fields.items()).encode()


def _segment_fields(classes: Sequence[LabelClass], shape: tuple[int, ...], affine: NDArray) -> dict[str, str]:
    """What makes a NRRD file a Slicer segmentation."""
    extent = [end for size in shape[::-1] for end in (0, size - 1)]
    geometry = _numbers([*(RAS_TO_LPS @ affine).flat, *extent], ";")
    fields = {
        "Segmentation_ConversionParameters": f"Reference image geometry|{geometry};|The scan's grid&",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, label in enumerate(classes):
        segment = {
            "ID": label.name,
            "Name": label.title,
            "NameAutoGenerated": "0",
            "Color": _numbers(np.round(np.array(label.colour) / 255, 6)),
            "ColorAutoGenerated": "0",
            "LabelValue": str(label.value),
            "Layer": "0",
            "Extent": _numbers(extent),
            "Tags": f"TerminologyEntry:{label.terminology}|",
        }
        fields |= {f"Segment{index}_{key}": value for key, value in segment.items()}
    return fields

"""NIfTI files, streamed through ISA-L.

SimpleITK fills a cut-short ``.nii.gz`` with zeros and refuses a sheared one, and it takes several times as long.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.imaging.stored import StoredImage, damaged, slab_runs
from cttissue.imaging.volume import RAS_TO_LPS, to_working_grid

# Each field's type and offset, by the size of the header: nifti1.h and nifti2.h.
_FIELDS: dict[int, Any] = {
    348: {"size": ("i4", 0), "dim": ("8i2", 40), "datatype": ("i2", 70), "bitpix": ("i2", 72), "pixdim": ("8f4", 76),
          "offset": ("f4", 108), "scale": ("2f4", 112), "units": ("u1", 123), "qform_code": ("i2", 252),
          "sform_code": ("i2", 254), "quatern": ("6f4", 256), "srow": ("(3,4)f4", 280), "magic": ("S4", 344)},
    540: {"datatype": ("i2", 12), "dim": ("8i8", 16), "pixdim": ("8f8", 104), "offset": ("i8", 168),
          "scale": ("2f8", 176), "qform_code": ("i4", 344), "sform_code": ("i4", 348), "quatern": ("6f8", 352),
          "srow": ("(3,4)f8", 400), "units": ("i4", 500)},
}  # fmt: skip
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MILLIMETRES = 2
_SCANNER_SPACE = 1
_READ_ERRORS: Any = (EOFError, igzip.BadGzipFile, isal_zlib.error)


def read_nifti(path: Path) -> StoredImage:
    """Open a NIfTI-1 or NIfTI-2 file, compressed or not. Its scaling is applied."""
    try:
        with _open(path) as file:
            start = file.read(max(_FIELDS))
    except _READ_ERRORS as error:
        raise damaged("its header cannot be unpacked") from error
    layouts = [
        (size, order) for size in _FIELDS for order in "<>" if start[:4] == np.array(size, order + "i4").tobytes()
    ]
    if not layouts or len(start) < layouts[0][0]:
        raise damaged("it has no NIfTI header")
    size, order = layouts[0]
    header = np.frombuffer(start, np.dtype(_FIELDS[size]).newbyteorder(order), 1)[0]
    if not 2 <= header["dim"][0] <= 7 or not 0 <= header["offset"] < 1 << 30:
        raise damaged("its header makes no sense")
    sizes: list[int] = header["dim"][1 : header["dim"][0] + 1].tolist()
    columns, rows, slices, *others = [*sizes, 1]
    if math.prod(others) != 1:
        raise InputError(f"It holds {math.prod(others)} volumes or channels. Save one of them as a file of its own.")
    if header["datatype"] not in _TYPES:
        raise InputError("Its voxels are colours or complex numbers, not Hounsfield units. Export the CT itself.")
    shape = (slices, rows, columns)
    dtype = np.dtype(order + _TYPES[header["datatype"]])
    return StoredImage(shape, _affine(header, slices), _slabs(path, header, shape, dtype))


def nifti_header(array: NDArray, affine: NDArray[np.float64]) -> bytes:
    """All that precedes the voxels in a NIfTI-1 file."""
    ras = RAS_TO_LPS @ affine
    spacing = np.linalg.norm(ras[:3, :3], axis=0)
    handed = np.sign(np.linalg.det(ras))
    header = np.zeros((), _FIELDS[348])
    header["size"], header["offset"], header["magic"] = 348, 352, b"n+1"
    header["dim"] = [3, *array.shape[::-1], 1, 1, 1, 1]
    header["datatype"] = next(code for code, name in _TYPES.items() if array.dtype == name)
    header["bitpix"] = 8 * array.itemsize
    header["pixdim"], header["units"], header["scale"] = [handed, *spacing, 0, 0, 0, 0], _MILLIMETRES, [1, 0]
    header["qform_code"] = header["sform_code"] = _SCANNER_SPACE
    header["quatern"] = [*_quaternion(ras[:3, :3] / spacing * [1, 1, handed]), *ras[:3, 3]]
    header["srow"] = ras[:3]
    return header.tobytes() + bytes(4)


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return igzip.open(path) if packed else path.open("rb")


def _slabs(path: Path, header: np.void, shape: tuple[int, int, int], dtype: np.dtype) -> Iterator[NDArray]:
    slope, intercept = np.nan_to_num(header["scale"]).tolist()
    try:
        with _open(path) as file:
            file.seek(max(int(header["offset"]), 352))
            for run in slab_runs(shape):
                slab = np.empty((run.stop - run.start, *shape[1:]), dtype)
                if file.readinto(slab.reshape(-1).view(np.uint8)) < slab.nbytes:  # type: ignore[attr-defined]
                    raise EOFError
                yield slab if slope == 0 or (slope, intercept) == (1, 0) else slab * np.float32(slope) + intercept
            file.read(1 << 20)  # gzip's checksum is tested only at the end of the stream
    except _READ_ERRORS as error:
        raise damaged("voxels are missing, or fail their checksum") from error


def _affine(header: np.void, slices: int) -> NDArray[np.float64]:
    """The sform, unless it is a registration's and the qform holds the scanner's own geometry, as Slicer reads it."""
    sform, qform = np.vstack([header["srow"], [0, 0, 0, 1]]), _qform(header, slices)
    if header["sform_code"] <= 0 and header["qform_code"] <= 0:
        raise InputError(
            "Its header gives no orientation (no qform and no sform), so the patient's head and front are unknown. "
            "Convert it again from DICOM."
        )
    if slices == 1 and not sform[:3, 2].any():
        sform[:3, 2] = np.cross(sform[:3, 0], sform[:3, 1])
    affine = sform if header["sform_code"] > 0 else qform
    if header["sform_code"] > _SCANNER_SPACE and header["qform_code"] > 0 and not np.allclose(sform, qform, atol=0.01):
        probe = np.arange(8).reshape(2, 2, 2)
        with np.errstate(all="ignore"):
            if not np.array_equal(to_working_grid(probe, sform)[0], to_working_grid(probe, qform)[0]):
                raise InputError(
                    "Its header gives two orientations that disagree (qform and sform). Convert it again from DICOM."
                )
        if np.abs(np.triu(sform[:3, :3].T @ sform[:3, :3], 1)).max() < 1e-3:  # a qform cannot hold a shear
            affine = qform
    affine[:3] *= _MM_PER_UNIT.get(header["units"] & 7, 1.0)
    return RAS_TO_LPS @ affine


def _qform(header: np.void, slices: int) -> NDArray[np.float64]:
    vector = header["quatern"][:3].astype(float)
    rest = 1 - vector @ vector
    scalar = math.sqrt(rest) if rest > 1e-7 else 0.0
    skew = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * (scalar * skew + skew @ skew) / (scalar**2 + vector @ vector)
    handed, x, y, z = header["pixdim"][:4].tolist()
    affine = np.eye(4)
    affine[:3, :3] = rotation * np.abs([x, y, z or float(slices == 1)]) * [1, 1, -1 if handed < 0 else 1]
    affine[:3, 3] = header["quatern"][3:]
    return affine


def _quaternion(rotation: NDArray[np.float64]) -> NDArray[np.float64]:
    """The b, c and d of a rotation, by Bar-Itzhack's eigenvector method, which has no special cases."""
    twist = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    trace = np.trace(rotation)
    matrix = np.block([[rotation + rotation.T - trace * np.eye(3), twist[:, None]], [twist, trace]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return quaternion[:3] * (-1 if quaternion[3] < 0 else 1)

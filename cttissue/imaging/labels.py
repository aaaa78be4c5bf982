"""Reading a label file onto a scan's working grid."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.formats import is_image_file, read_image, refusing
from cttissue.imaging.sliceomatic import read_tag
from cttissue.imaging.stored import StoredImage
from cttissue.imaging.volume import Volume, to_working_grid

GRID_TOLERANCE_VOXELS = 0.3
VALUE_TOLERANCE = 0.05
"""nibabel scales whole floats to fill a file's integer type, and 1 comes back as 1.004."""
_OTHER_NAMES = {
    "muscle": ("sm", "sma", "muscles", "skeletal muscles"),
    "sat": ("subcutaneous adipose tissue", "subcutaneous"),
    "vat": ("visceral adipose tissue", "visceral"),
    "imat": ("intermuscular adipose tissue", "intramuscular adipose tissue", "intramuscular fat"),
    "organ": ("organs", "solid organs"),
    "lung": ("lungs",),
    "bone": ("bones",),
}


def read_labels(
    path: PathLike, volume: Volume, classes: Sequence[LabelClass], *, outside: int = 0
) -> NDArray[np.uint8]:
    """Read NIfTI, NRRD, Slicer ``.seg.nrrd``, MetaImage or sliceOmatic ``.tag`` labels as the values of ``classes``.

    Segments are matched by name where the file has names, and by value where it has none; 255 stays 255. The file
    may cover a part of the scan, in any axis order, and the rest gets ``outside``.
    Raises InputError for labels on another grid, that overlap, or that belong to no class.
    """
    path = Path(path)
    with refusing(path):
        if path.suffix.lower() == ".tag":
            image = read_tag(path)
        elif is_image_file(path):
            image = read_image(path, layers=True)
        else:
            raise InputError("It is not a label file. Give a .nii.gz, .nii, .seg.nrrd, .nrrd, .mha or .tag file.")
        return _placed(_class_values(image, classes), image.affine, volume, outside)


def is_label_map(path: Path) -> bool:
    """Whether a file is a mask, as data sets keep beside a scan. Only its first slices are looked at."""
    with suppress(InputError, OSError):
        if is_image_file(path):
            slab = next(iter(read_image(path).slabs))
            return bool(slab.min() >= 0 and slab.max() <= UNLABELLED)
    return False


def segment_names(path: Path) -> list[str]:
    """The names in a Slicer segmentation file. Other label files have none."""
    with refusing(path):
        return list(_segments(read_image(path, layers=True).fields).values()) if path.suffix == ".nrrd" else []


def class_named(name: str, classes: Sequence[LabelClass]) -> LabelClass | None:
    """The class that a segment's name means, whatever its case, spacing and punctuation."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]+", "", text.casefold())

    exact = (label for label in classes if name in (label.name, label.title))
    loose = (
        label
        for label in classes
        if plain(name) in map(plain, (label.name, label.title, *_OTHER_NAMES.get(label.name, ())))
    )
    return next(exact, None) or next(loose, None)


def _segments(fields: Mapping[str, str]) -> dict[tuple[int, int], str]:
    """The name of the segment at each layer and value."""
    segments = {}
    for key, name in fields.items():
        if match := re.fullmatch(r"(Segment(\d+)_)Name", key):
            prefix, number = match.groups()  # before Slicer 4.11 each segment had a layer of its own
            layer, value = fields.get(prefix + "Layer", "0"), fields.get(prefix + "LabelValue")
            if not (layer + (value or "")).isdecimal():
                raise InputError(f"Its segment {name!r} has no valid layer and value. Save it again from Slicer.")
            segments[(int(layer), int(value)) if value else (int(number), 1)] = name
    return segments


def _class_values(image: StoredImage, classes: Sequence[LabelClass]) -> NDArray[np.uint8]:
    """Merge the layers into one array of the classes' values."""
    segments = _segments(image.fields)
    titles = {label.value: label.title for label in classes}
    known = ", ".join(f"{label.value} {label.title}" for label in classes)

    def meaning(layer: int, value: float) -> int:
        if (layer, value) in segments:
            name = segments[layer, int(value)]
            if label := class_named(name, classes):
                return label.value
            raise InputError(f"Its segment {name!r} is none of the classes ({known}). Rename or delete it.")
        if value == UNLABELLED or (value in titles and not segments):
            return int(value)
        raise InputError(f"It holds the value {value:g}, which is none of the classes ({known}). Relabel or erase it.")

    merged, done = np.zeros(image.shape[:3], np.uint8), 0
    for slab in image.slabs:
        target = merged[done : done + len(slab)]
        done += len(slab)
        for layer, stored in enumerate(np.moveaxis(slab.reshape(*target.shape, -1), -1, 0)):
            values = _translated(stored, partial(meaning, layer))
            if layer and (clash := (target != values) & (target > 0) & (values > 0)).any():
                first, second = (titles.get(int(array[clash][0]), "unlabelled") for array in (target, values))
                raise InputError(
                    f"Its segments {first} and {second} overlap, and a voxel can count only once. "
                    "Subtract one from the other in Slicer's Segment Editor."
                )
            np.maximum(target, values, out=target)
    return merged


def _translated(stored: NDArray, meaning: Callable[[float], int]) -> NDArray[np.uint8]:
    """Each stored value's meaning, which is asked only of the values that occur."""
    if stored.dtype.kind == "f":
        stored = np.where(np.abs(stored - np.rint(stored)) < VALUE_TOLERANCE, np.rint(stored), stored)
    if stored.min() == stored.max():  # as in most slabs, where few slices are labelled
        return np.full(stored.shape, stored.flat[0] and meaning(stored.flat[0]), np.uint8)
    with np.errstate(invalid="ignore"):
        codes = stored.astype(np.uint16)
    counts = np.bincount(codes.ravel())
    table = np.zeros(len(counts), np.uint8)
    for value in [*stored[codes != stored][:1], *np.flatnonzero(counts[1:]) + 1]:
        table[value] = meaning(value)  # refuses a fraction or a negative value before it is used as an index
    return table.take(codes)


def _placed(values: NDArray[np.uint8], affine: NDArray[np.float64], volume: Volume, outside: int) -> NDArray[np.uint8]:
    """Slicer may crop a segmentation to its content, so any box of the scan's own voxels is on its grid."""
    values, affine = to_working_grid(values, affine)
    corners = np.array(list(product(*((0, size - 1) for size in values.shape[::-1]), [1]))).T
    shifts = (np.linalg.solve(volume.affine, affine @ corners) - corners)[2::-1]
    start = np.rint(shifts[:, 0]).astype(int)
    low, high = np.maximum(start, 0), np.minimum(start + values.shape, volume.hu.shape)
    inside = values[tuple(map(slice, low - start, high - start))]
    if (
        np.abs(shifts - start[:, None]).max() > GRID_TOLERANCE_VOXELS
        or (high <= low).any()
        or (inside.shape != values.shape and _shifted_or_spilt(values, inside, volume))
    ):
        raise InputError(
            f"Its labels lie on another grid ({_grid(values.shape, affine)}) than the scan "
            f"({_grid(volume.hu.shape, volume.affine)}). Check that they belong to this scan and series, "
            "and export them from Slicer with the scan as the reference volume."
        )
    if inside.shape == volume.hu.shape:
        return np.ascontiguousarray(inside)
    labels = np.full(volume.hu.shape, outside, np.uint8) if outside else np.zeros(volume.hu.shape, np.uint8)
    labels[tuple(map(slice, low, high))] = inside
    return labels


def _shifted_or_spilt(values: NDArray[np.uint8], inside: NDArray[np.uint8], volume: Volume) -> bool:
    """A box that juts out of the scan is harmless padding, unless it has labels there or is the scan's box, moved."""
    return values.shape == volume.hu.shape or bool(np.count_nonzero(inside) < np.count_nonzero(values))


def _grid(shape: tuple[int, ...], affine: NDArray[np.float64]) -> str:
    spacing = " × ".join(f"{mm:.4g}" for mm in np.linalg.norm(affine[:3, :3], axis=0))
    origin = ", ".join(f"{mm:.1f}" for mm in affine[:3, 3])
    return f"{' × '.join(map(str, shape[::-1]))} voxels of {spacing} mm from {origin}"

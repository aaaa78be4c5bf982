"""From stored voxels to a checked Volume: the one way in, for files, DICOM and arrays alike."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cttissue.imaging.plausibility import check_hounsfield, check_spacing
from cttissue.imaging.resampling import resample
from cttissue.imaging.stacks import is_sheared, stack_of
from cttissue.imaging.stored import StoredImage, damaged
from cttissue.imaging.volume import AIR_HU, ScanInfo, Volume, to_working_grid
from cttissue.progress import Progress, silent

OBLIQUE_DEGREES = 8
"""Past this angle a cut across the trunk is 1% larger than the axial one."""
MAX_UNREADABLE = 0.25
"""The share of a series that may be unreadable before the whole is refused."""
_SAMPLE_VOXELS = 200_000


def load_slices(
    slices: Iterable[NDArray | None],
    shape: tuple[int, ...],
    origins: NDArray[np.float64],
    steps: NDArray[np.float64],
    info: ScanInfo,
    progress: Progress = silent,
) -> Volume:
    """Stack slices by their places, and resample them if those are not regular. None stands for an unreadable slice.

    ``origins`` holds the LPS place of each slice's first pixel, in order along the stack. ``steps`` holds the LPS
    vectors from column to column and from row to row.
    """
    stack = stack_of(origins, steps, info.thickness_mm)
    readable = list(range(shape[0]))
    margin = stack.shifts.max(axis=0)

    def slabs() -> Iterator[NDArray]:
        for k, (pixels, shift) in enumerate(zip(slices, stack.shifts, strict=True)):
            if pixels is None:
                readable.remove(k)
                if len(readable) < max(2, (1 - MAX_UNREADABLE) * shape[0]):
                    raise damaged("its images cannot be decoded")
                pixels = np.full(shape[1:], np.nan, np.float32)
            if margin.any():  # by whole pixels, which keeps their values
                pixels = np.pad(
                    pixels.astype(np.float32), np.column_stack([shift, margin - shift]), constant_values=np.nan
                )
            yield pixels[None]

    if margin.any():
        info = replace(info, resampled=True).flagged("resampled")
    padded = (shape[0], *(margin + shape[1:]).tolist())
    volume = _load_voxels(StoredImage(padded, stack.affine, slabs()), info, progress)
    if len(readable) < shape[0]:
        info = info.flagged("missing_slices")
    if not np.array_equal(stack.places[readable], range(shape[0])) or is_sheared(stack.affine):
        volume = resample(volume.to_own(volume.hu), stack, readable, info)
    return _flag_oblique(volume)


def load_image(image: StoredImage, info: ScanInfo, progress: Progress = silent) -> Volume:
    """Take in an image on one affine, and resample it if that is sheared."""
    volume = _load_voxels(image, info, progress)
    if not is_sheared(volume.affine):
        return _flag_oblique(volume)
    origins = volume.affine[:3, 3] + np.outer(range(len(volume.hu)), volume.affine[:3, 2])
    return load_slices(volume.hu, volume.hu.shape, origins, volume.affine[:3, :2].T, replace(info, resampled=True))


def _load_voxels(image: StoredImage, info: ScanInfo, progress: Progress = silent) -> Volume:
    """Round and clamp the slabs straight onto the working grid, and refuse them unless they are Hounsfield units."""
    turned, affine = to_working_grid(np.broadcast_to(0, image.shape), image.affine)
    volume = Volume(np.empty(turned.shape, np.int16), affine, image.affine, info)
    check_spacing(volume)
    own, samples, done = volume.to_own(volume.hu), [], 0
    stride = max(1, volume.hu.size // _SAMPLE_VOXELS)
    while math.gcd(stride, image.shape[2]) > 1:  # or the sample would keep to a few columns
        stride += 1
    for slab in image.slabs:
        samples.append(slab.flat[done * 7919 % stride :: stride])
        own[done : done + len(slab)] = _whole_hu(slab)
        done += len(slab)
        progress(done / len(own), "Reading the scan")
    check_hounsfield(np.concatenate(samples))
    return volume


def _flag_oblique(volume: Volume) -> Volume:
    normal = np.cross(volume.affine[:3, 0], volume.affine[:3, 1])
    if abs(normal[2]) < np.linalg.norm(normal) * math.cos(math.radians(OBLIQUE_DEGREES)):
        return replace(volume, info=volume.info.flagged("oblique_slices"))
    return volume


def _whole_hu(slab: NDArray) -> NDArray:
    if slab.dtype.kind == "f":
        slab = np.rint(np.fmax(slab, AIR_HU))  # fmax also turns NaN, which marks masked voxels, to air
    return slab.clip(AIR_HU, np.iinfo(np.int16).max)

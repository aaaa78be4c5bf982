"""From stored voxels to a checked Volume: the one way in, for files, DICOM and arrays alike."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cttissue.imaging.plausibility import check_hounsfield, check_spacing
from cttissue.imaging.resampling import is_sheared, resample, stack_geometry
from cttissue.imaging.stored import StoredImage, damaged
from cttissue.imaging.volume import AIR_HU, ScanInfo, Volume, to_working_grid
from cttissue.progress import Progress, silent

OBLIQUE_DEGREES = 8
"""Past this angle a cut across the trunk is 1% larger than the axial one."""
MAX_UNREADABLE = 0.25
"""The share of a series that may be unreadable before the whole is refused."""
_SAMPLE_VOXELS = 200_000


def load_voxels(image: StoredImage, info: ScanInfo, progress: Progress = silent) -> Volume:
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


def load_slices(
    slices: Iterable[NDArray | None],
    shape: tuple[int, int, int],
    origins: NDArray[np.float64],
    steps: NDArray[np.float64],
    info: ScanInfo,
    progress: Progress = silent,
) -> Volume:
    """Stack slices by their places, and resample them if those are not regular. None stands for an unreadable slice.

    ``origins`` holds the LPS place of each slice's first pixel, in order along the stack. ``steps`` holds the LPS
    vectors from column to column and from row to row.
    """
    affine, places = stack_geometry(origins, steps, info.thickness_mm)
    regular = all(k == place for k, place in places.items())

    def slabs() -> Iterator[NDArray]:
        for k, pixels in enumerate(slices):
            if pixels is None:
                del places[k]
                if len(places) < max(2, (1 - MAX_UNREADABLE) * shape[0]):
                    raise damaged("too many of its images cannot be decoded")
            yield np.full((1, *shape[1:]), np.nan, np.float32) if pixels is None else pixels[None]

    volume = load_voxels(StoredImage(shape, affine, slabs()), info, progress)
    if len(places) < shape[0]:
        info = info.flagged("missing_slices")
    elif regular and not is_sheared(affine):
        return squared(volume)
    return squared(resample(volume.to_own(volume.hu), affine, places, info))


def squared(volume: Volume) -> Volume:
    """The volume on a square grid, with a flag if its slices are far from axial."""
    if len(volume.hu) > 1 and is_sheared(volume.affine):
        volume = resample(volume.hu, volume.affine, {k: k for k in range(len(volume.hu))}, volume.info)
    normal = np.cross(volume.affine[:3, 0], volume.affine[:3, 1])
    if abs(normal[2]) < np.linalg.norm(normal) * math.cos(math.radians(OBLIQUE_DEGREES)):
        return replace(volume, info=volume.info.flagged("oblique_slices"))
    return volume


def _whole_hu(slab: NDArray) -> NDArray:
    if slab.dtype.kind == "f":
        slab = np.rint(np.fmax(slab, AIR_HU))  # fmax also turns NaN, which marks masked voxels, to air
    return slab.clip(AIR_HU, np.iinfo(np.int16).max)

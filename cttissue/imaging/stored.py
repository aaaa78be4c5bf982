"""An image as a file holds it, before anything is known of its values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError

MAX_VOXELS = 1_600_000_000
SLAB_VOXELS = 1 << 20


@dataclass(frozen=True, eq=False)
class StoredImage:
    """Voxels in the file's own axis order. They come a few slices at a time, so that a reader needs one copy only."""

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    slabs: Iterable[NDArray]
    """Runs of whole slices, in order. For a segmentation with several layers, those are a last axis."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The header's named texts."""

    def __post_init__(self) -> None:
        check_size(self.shape)
        axes = self.affine[:3, :3]
        if not np.isfinite(self.affine).all() or abs(np.linalg.det(axes)) <= 0.1 * np.linalg.norm(axes, axis=0).prod():
            raise InputError("Its voxel spacing or orientation is zero or not a number. Export it again.")

    @classmethod
    def of(cls, array: NDArray, affine: NDArray[np.float64], fields: Mapping[str, str] | None = None) -> "StoredImage":
        """An image that is already in memory."""
        return cls(array.shape, affine, (array[run] for run in slab_runs(array.shape)), fields or {})


def slab_runs(shape: tuple[int, ...]) -> list[slice]:
    """Cut the first axis into runs that are small enough to stay in the processor's cache."""
    step = max(1, SLAB_VOXELS // max(1, math.prod(shape[1:])))
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a size that is past the limit, before any memory is taken for it."""
    size = " × ".join(map(str, reversed(shape)))
    if min(shape) < 1:
        raise InputError(f"Its size is {size} voxels, so it holds nothing. Export it again.")
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"Its size, {size} voxels, is past the limit of {MAX_VOXELS:,}. Crop it, or export thicker slices."
        )


def damaged(what: str) -> InputError:
    """The refusal of a file that cannot be read to its end."""
    return InputError(f"The file is cut short or damaged ({what}). Copy or export it again.")

"""The entropy, in bits, of the grey levels in a disc."""

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import Image, compiled
from cttissue.features.paper.grids import HU_A_GREY, SCALES_2D_MM, in_slice
from cttissue.features.paper.local import surroundings
from cttissue.features.scan import Plane

BINS = (32, 64, 128, 256)


@compiled
def _slide(padded: NDArray, starts: NDArray, ends: NDArray, gains: NDArray, out: Image) -> None:
    """Sum ``n log n`` over the bins. ``gains[n]`` is what the sum gains when a bin of ``n`` gets one more."""
    values, counts = padded.ravel(), np.zeros(256, np.uint32)
    for y in range(out.shape[0]):
        row, total = values[y * padded.shape[2] :], 0.0
        counts[:] = 0
        for run in range(len(starts)):
            for new in row[starts[run] : ends[run]]:
                total += gains[counts[new]]
                counts[new] += 1
        for x in range(out.shape[1]):
            out[y, x] = total
            for run in range(len(starts)):
                old, new = row[starts[run] + np.uint64(x)], row[ends[run] + np.uint64(x)]
                counts[old] -= 1
                total += gains[counts[new]] - gains[counts[old]]
                counts[new] += 1


def _entropy(bins: int, mm: float, plane: Plane) -> Image:
    padded, starts, ends = plane.share(("disc", mm), lambda: surroundings(plane, mm + 0.5))
    size = int((ends - starts).sum())
    counts = np.arange(1, size + 1)
    gains, out = np.diff(counts * np.log2(counts), prepend=0), np.empty(plane.hu.shape, np.float32)
    _slide(np.minimum(padded // (HU_A_GREY * 256 // bins), bins - 1).astype(np.uint8), starts, ends, gains, out)
    return (np.log2(size) - out / size).astype(np.float32)


FEATURES_2D = [in_slice(f"entropy.{bins}({mm}mm)", _entropy, bins, mm) for mm in SCALES_2D_MM for bins in BINS]

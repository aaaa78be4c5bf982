"""The compiled loops that the filters share. Every border repeats its last value."""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

Image = NDArray[np.float32]

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@compiled
def mix_rows(rows: NDArray, index: NDArray[np.int64], weight: Image) -> Image:
    """Row ``i`` of the result is the sum over ``t`` of ``weight[i, t] * rows[index[i, t]]``."""
    out = np.zeros((index.shape[0], rows.shape[1]), np.float32)
    for i in range(index.shape[0]):
        target = out[i]
        for t in range(index.shape[1]):
            source, share = rows[index[i, t]], weight[i, t]
            for x in range(target.size):
                target[x] += share * np.float32(source[x])
    return out


@compiled
def correlate(image: Image, down: Image, across: Image) -> Image:
    """Correlate with one odd-length kernel down the columns and another along the rows."""
    height, width = image.shape
    reach = across.size // 2
    out = np.zeros((height, width), np.float32)
    padded = np.empty(width + 2 * reach, np.float32)
    line = padded[reach : reach + width]
    for y in range(height):
        line[:] = 0
        for t in range(down.size):
            source, share = image[min(max(y + t - down.size // 2, 0), height - 1)], down[t]
            for x in range(width):
                line[x] += share * source[x]
        padded[:reach] = line[0]
        padded[reach + width :] = line[width - 1]
        target = out[y]
        for t in range(across.size):
            source, share = padded[t : t + width], across[t]
            for x in range(width):
                target[x] += share * source[x]
    return out


@cache
def gaussian_kernel(sigma: float) -> Image:
    """A Gaussian of ``sigma`` samples, cut at three of them."""
    offsets = np.arange(-int(3 * sigma + 0.5), int(3 * sigma + 0.5) + 1)
    kernel = np.exp(-0.5 * (offsets / max(sigma, 1e-6)) ** 2)
    return (kernel / kernel.sum()).astype(np.float32)


@cache
def resampling(length: int, step: float) -> tuple[NDArray[np.int64], Image]:
    """Arguments of ``mix_rows`` that average ``length`` rows over cells of ``step`` rows, sharing the first edge."""
    centres = (np.arange(max(1, int(np.ceil(length / step - 1e-6)))) + 0.5) * step - 0.5
    half = (max(step, 1.0) + 1) / 2
    index = np.floor(centres - half)[:, None] + 1 + np.arange(np.ceil(2 * half))
    weight = np.clip(half - np.abs(index - centres[:, None]), 0, 1)
    return index.clip(0, length - 1).astype(np.int64), (weight / weight.sum(1, keepdims=True)).astype(np.float32)


def resample(image: Image, steps: tuple[float, float]) -> Image:
    """Average a slice over cells of ``steps`` rows and columns; interpolate where they are under one."""
    shorter = mix_rows(image, *resampling(image.shape[0], steps[0]))
    return mix_rows(shorter.T.copy(), *resampling(image.shape[1], steps[1])).T.copy()

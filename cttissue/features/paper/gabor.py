"""The strongest and the weakest answer, in HU, of a Gabor filter turned through ten directions."""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from cttissue.features.kernels import Image
from cttissue.features.paper.grids import in_slice
from cttissue.features.paper.membrane import ANGLES
from cttissue.features.scan import Plane

SETTINGS = [*product([1], (1, 0.5, 0.25), [2]), *product((2, 4), (1, 2), (2, 3))]
"""The width along the wave in mm, its ratio to the width across it, and the waves in the kernel's side."""
REACH = 12
"""Of the largest kernel."""


@cache
def _kernels(sigma: float, aspect: float, waves: int) -> NDArray[np.complex64]:
    """For each angle. The real part has the phase 0, and the imaginary part the phase π/2."""
    reach = 3 * max(1, int(max(sigma, sigma / aspect)))
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    cos, sin = np.cos(ANGLES)[:, None, None], np.sin(ANGLES)[:, None, None]
    u, v = x * cos + y * sin, y * cos - x * sin
    envelope = np.exp(-(u**2 + (aspect * v) ** 2) / (2 * sigma**2)) * aspect / (2 * np.pi * sigma**2)
    return (envelope * np.exp(-2j * np.pi * waves * u / (2 * reach + 1))).astype(np.complex64)


def _spectrum(plane: Plane) -> NDArray[np.complex64]:
    padded = np.pad(plane.hu, REACH, "edge")
    return fft.fft2(padded, [fft.next_fast_len(length, real=True) for length in padded.shape])


def _extremes(setting: tuple[float, float, int], plane: Plane) -> Image:
    """Shaped (maximum and minimum, rows, columns, phases)."""
    spectrum, (rows, columns) = plane.share("spectrum", lambda: _spectrum(plane)), plane.hu.shape
    extremes = np.full((2, rows, 2 * columns), np.inf, np.float32)
    extremes[0] *= -1
    for kernel in _kernels(*setting):
        transfer = fft.fft(fft.fft(kernel[::-1, ::-1], spectrum.shape[0], 0), spectrum.shape[1], 1)
        first = REACH + len(kernel) // 2
        answer = fft.ifft2(transfer * spectrum, overwrite_x=True)[first : first + rows, first : first + columns]
        np.maximum(extremes[0], answer.view(np.float32), out=extremes[0])
        np.minimum(extremes[1], answer.view(np.float32), out=extremes[1])
    return extremes.reshape(2, rows, columns, 2)


def _gabor(end: int, phase: int, setting: tuple[float, float, int], plane: Plane) -> Image:
    return plane.share(("gabor", setting), lambda: _extremes(setting, plane))[end, :, :, phase].copy()


FEATURES_2D = [
    in_slice("gabor.{}.{}({}mm,{},{})".format(parity, name, *setting), _gabor, end, phase, setting)
    for setting in SETTINGS
    for phase, parity in enumerate(("even", "odd"))
    for end, name in enumerate(("maximum", "minimum"))
]

"""Anisotropic diffusion (Tschumperlé and Deriche): smoothing along edges far more than across them."""

import numpy as np
from numpy.typing import NDArray

from cttissue.features.derivatives import STENCILS
from cttissue.features.kernels import Image, compiled, correlate
from cttissue.features.paper.grids import SCALES_2D_MM, in_slice
from cttissue.features.scan import HIGHEST_HU, Plane
from cttissue.imaging.volume import AIR_HU

ITERATIONS = 20
ALONG, ACROSS = (0.1, 0.35), 0.9
"""The powers by which a gradient slows the flow."""
EDGE_HU_MM = 2.0
"""The original takes 1/256 of the slice's standard deviation, which for a body in air is about 500 HU."""
STEP_MM2 = 0.2
"""Under the stable limit of 0.25. The original divides by the slice's fastest flow, which metal would set."""
SAME, SLOPE = (np.array(stencil, np.float32) for stencil in STENCILS[:2])


@compiled
def _flow(image: Image, yy: Image, xx: Image, xy: Image, out: Image) -> None:
    """One step from one image, padded by a pixel, to another. The weights are those of the second differences."""
    height, width = yy.shape
    two, lowest, highest = np.float32(2), np.float32(AIR_HU), np.float32(HIGHEST_HU)
    for i in range(height):
        up, row, down, target = image[max(i, 1)], image[i + 1], image[min(i + 2, height)], out[i + 1]
        a, b, c = yy[i], xx[i], xy[i]
        for j in range(width):
            here = row[j + 1]
            change = a[j] * (up[j + 1] + down[j + 1] - two * here) + b[j] * (row[j] + row[j + 2] - two * here)
            change += c[j] * (up[j] - up[j + 2] + down[j + 2] - down[j])
            target[j + 1] = min(max(here + change, lowest), highest)
        target[0], target[width + 1] = target[1], target[width]


def _diffuse(power: float, steps: int, plane: Plane) -> Image:
    padded = np.pad(plane.hu, 1, "edge")
    spare = padded.copy()
    for _ in range(ITERATIONS):
        image = padded[1:-1, 1:-1].copy()
        y, x = correlate(image, SLOPE, SAME), correlate(image, SAME, SLOPE)
        squared = y * y + x * x + 1e-12
        steepness = np.log(1 + squared / EDGE_HU_MM**2)
        along = STEP_MM2 * np.exp(-power * steepness)
        extra = (STEP_MM2 * np.exp(-ACROSS * steepness) - along) / squared
        weights: tuple[NDArray, NDArray, NDArray] = along + extra * y * y, along + extra * x * x, extra * y * x / 2
        for _ in range(steps):
            _flow(padded, *weights, spare)
            padded, spare = spare, padded
    return padded[1:-1, 1:-1].copy()


FEATURES_2D = [in_slice(f"diffusion({mm}mm,{power})", _diffuse, power, mm) for mm in SCALES_2D_MM for power in ALONG]

"""Mending a network's compartments where they are anatomically impossible."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cttissue.features.kernels import Image, correlate, gaussian_kernel
from cttissue.imaging.body import grow

SKIN_PIXELS = 6
AROUND_PIXELS = 5.0


def mend_islands(wall: Image, subcutaneous: Image, cavity: Image, body: NDArray[np.bool_]) -> None:
    """Give subcutaneous fat that does not reach the skin to the compartments around it, in place.

    In a large belly the network may see no wall from the middle of the mesentery, and take its fat for subcutaneous.
    """
    parts, count = ndimage.label(subcutaneous > 0.4)
    at_skin = np.zeros(count + 1, bool)
    at_skin[parts[grow(np.pad(~body, 1, constant_values=True), SKIN_PIXELS)[1:-1, 1:-1]]] = True
    at_skin[0] = False
    outer = at_skin[parts]
    islands = grow((parts > 0) & ~outer, 3) & ~outer
    if islands.any():
        kernel = gaussian_kernel(AROUND_PIXELS)
        wall_near, cavity_near = (correlate(share, kernel, kernel)[islands] for share in (wall, cavity))
        inside = (cavity_near + 1e-3) / (cavity_near + wall_near + 1e-3)
        cavity[islands] += subcutaneous[islands] * inside
        wall[islands] += subcutaneous[islands] * (1 - inside)
        subcutaneous[islands] = 0

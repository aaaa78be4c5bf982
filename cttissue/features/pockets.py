"""How snugly a voxel lies between firmer tissue. Fat in a narrow pocket of the wall is IMAT; open fat is not."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cttissue.features.bank import Sampler
from cttissue.features.feature import FINE_SCALES_MM, Feature
from cttissue.features.kernels import Image
from cttissue.features.scan import Plane
from cttissue.features.smoothing import smoothed

FIRM_HU, GAS_HU = -30, -400
BALL_MM = 4.0
REACH_MM = 7.0


def distance_mm(mask: NDArray[np.bool_], pixel_mm: Sequence[float], reach_mm: float) -> Image:
    """To the nearest pixel of the mask, up to ``reach_mm``. That limit makes it several times as fast as scipy's."""
    squares = np.where(mask, np.float32(0), np.float32(reach_mm**2))
    for step_mm in pixel_mm:
        before, squares = squares, squares.copy()
        for shift in range(1, int(reach_mm / step_mm) + 1):
            moved = before + np.float32((shift * step_mm) ** 2)
            np.minimum(squares[shift:], moved[:-shift], out=squares[shift:])
            np.minimum(squares[:-shift], moved[shift:], out=squares[:-shift])
        squares = squares.T.copy()
    return np.sqrt(squares)


def _from(mask: NDArray[np.bool_], plane: Plane) -> Image:
    return distance_mm(mask, [mm / plane.scan.size for mm in plane.grid.spacing_mm[1:]], REACH_MM)


def _pocket(shares: Sequence[Feature], plane: Plane) -> Image:
    """From the nearest place where a ball fits between the firm voxels; given ``shares``, those that they claim."""
    firm = smoothed(FINE_SCALES_MM[0], plane) > FIRM_HU
    if shares:
        firm[firm] = Sampler(plane.scan, shares).rows(plane.k, np.flatnonzero(firm)).sum(1) > 128
    return _from(_from(firm, plane) > BALL_MM, plane)


def features(network: Sequence[Feature] = ()) -> list[Feature]:
    """The filters and, from a network's features, pockets in the muscle and bone alone."""
    frame = [each for each in network if each.label in ("network.compartments.0", "network.compartments.1")]
    return [
        Feature("distance.gas", lambda plane: _from(smoothed(FINE_SCALES_MM[0], plane) <= GAS_HU, plane)),
        Feature(f"pocket({BALL_MM:g}mm)", partial(_pocket, ())),
        *([Feature(f"pocket.wall({BALL_MM:g}mm)", partial(_pocket, frame))] if frame else []),
    ]

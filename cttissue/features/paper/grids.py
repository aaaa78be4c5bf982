"""The grids that the paper's filters run on.

A 2D filter sees the *sheet*: the body on one slice, with all else turned to air, in pixels of 1 mm. So it may count in
pixels. A 3D filter sees the working grid at 1 mm and the coarse grid above that.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cttissue.features.feature import Feature
from cttissue.features.kernels import Image, resample
from cttissue.features.scan import COARSE_PIXEL_MM, HIGHEST_HU, Grid, Plane
from cttissue.imaging.body import grow
from cttissue.imaging.volume import AIR_HU

SCALES_2D_MM = (1, 2, 4, 8, 16)
SCALES_3D_MM = (1, 2, 4, 8)
SHEET_MM = (np.inf, 1.0, 1.0)
"""No other slice is within a filter's reach."""
MARGIN_MM = 6
HU_A_GREY = 10
"""The filters that work on 8 bits see −1024 to 1526 HU, whatever the slice holds."""

Filter = Callable[..., Image]
"""Takes its settings, and then a plane."""


def in_slice(label: str, compute: Filter, *settings: object) -> Feature:
    """A 2D feature."""
    return Feature(f"paper.2d.{label}", partial(_through_sheet, partial(compute, *settings)))


def in_space(label: str, finest_mm: float, compute: Filter, *settings: object) -> Feature:
    """A 3D feature that resolves nothing finer than ``finest_mm``."""
    return Feature(f"paper.3d.{label}", partial(compute, *settings), coarse=finest_mm >= COARSE_PIXEL_MM)


def grey(plane: Plane) -> NDArray[np.int16]:
    """The slice in levels from 0 to 255."""
    return plane.share("grey", lambda: np.minimum((plane.grid.hu[plane.k] - AIR_HU) // HU_A_GREY, 255))


def _through_sheet(compute: Filter, plane: Plane) -> Image:
    box, sheet = plane.share("sheet", lambda: _sheet(plane))
    image = np.zeros(plane.hu.shape, np.float32)
    rows, columns = image[box].shape
    image[box] = resample(compute(sheet).astype(np.float32, copy=False), plane.grid.spacing_mm[1:])[:rows, :columns]
    return image


def _sheet(plane: Plane) -> tuple[tuple[slice, ...], Plane]:
    """The box around the body, and the sheet that covers it."""
    scan, (_, row_mm, column_mm) = plane.scan, plane.grid.spacing_mm
    body = scan.enlarge(grow(scan.coarse_body(plane.k // scan.steps[0]), 2))
    box: tuple[slice, ...] = (slice(0, 1), slice(0, 1))
    if body.any():
        spans = ((np.flatnonzero(body.any(axis)), round(MARGIN_MM / mm)) for axis, mm in ((1, row_mm), (0, column_mm)))
        box = tuple(slice(max(span[0] - margin, 0), span[-1] + margin + 1) for span, margin in spans)
    hu = np.where(body[box], plane.hu[box].clip(AIR_HU, HIGHEST_HU), np.float32(-1000))
    sheet = resample(hu, (1 / row_mm, 1 / column_mm)).round().astype(np.int16)
    return box, Plane(scan, Grid(sheet[None], SHEET_MM), 0)

"""A synthetic torso, from T8 to the sacrum, with its true labels. For the demo and for tests; it is no patient.

Shapes are given in the millimetres of an adult: x to the left, y to the back, and z up from the middle of L3.
"""

from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from cttissue.classes import COMPOSITION, TISSUES
from cttissue.imaging.volume import ScanInfo, Volume

LEVELS_MM = {
    "L5": -73,
    "L4": -37,
    "L3": 0,
    "L2": 36,
    "L1": 71,
    "T12": 103,
    "T11": 133,
    "T10": 160,
    "T9": 185,
    "T8": 209,
}
TRANSVERSE_REACH_MM = {"L5": 42, "L4": 40, "L3": 45, "L2": 39, "L1": 35, "T12": 22}
BOTTOM_MM, TOP_MM = -174, 222


class Part(Enum):
    """What the torso is made of: HU without and with contrast, the tissue class and the composition class."""

    AIR = (-1000, -1000, None, None)
    TABLE = (150, 150, None, None)
    SKIN = (15, 25, "muscle", None)
    SAT = (-105, -103, "fat", "sat")
    VAT = (-95, -92, "fat", "vat")
    IMAT = (-75, -72, "fat", "imat")
    MUSCLE = (44, 52, "muscle", "muscle")
    ARM_FAT = (-105, -103, "fat", None)
    ARM_MUSCLE = (44, 52, "muscle", None)
    LUNG = (-830, -820, "lung", None)
    GAS = (-970, -970, "lung", None)
    LIVER = (56, 110, "organ", None)
    KIDNEY = (32, 170, "organ", None)
    BOWEL = (32, 85, "organ", None)
    FLUID = (12, 14, "organ", None)
    BLOOD = (42, 185, "blood", None)
    CORTEX = (620, 630, "bone", None)
    MARROW = (170, 190, "bone", None)
    DISC = (80, 82, "muscle", None)
    CANAL = (18, 22, "muscle", None)


CODES = {part: code for code, part in enumerate(Part)}


@dataclass(frozen=True, eq=False)
class Phantom:
    """A synthetic scan and what is true of it."""

    volume: Volume
    tissues: NDArray[np.uint8]
    composition: NDArray[np.uint8]
    """Cut to each class's HU range, on every slice."""
    levels: dict[str, float]
    """The fractional slice through the middle of each vertebral body."""


def torso_phantom(
    spacing_mm: tuple[float, float, float] = (3.0, 1.5, 1.5),
    *,
    size: float = 1.0,
    seed: int = 0,
    fat_mm: float = 20.0,
    contrast: bool = True,
    arms: bool = False,
    noise_hu: float = 12.0,
) -> Phantom:
    """Make a torso. ``spacing_mm`` is between slices, rows and columns; ``size`` scales it from an adult's 1.

    The seed places the bowel, the fat within muscle and the noise. ``fat_mm`` is the depth of subcutaneous fat.
    """
    random = np.random.default_rng(seed)
    dz, dy, dx = np.divide(spacing_mm, size)
    half_width = 172 + fat_mm + 85 * arms
    body = _Canvas(np.arange(BOTTOM_MM, TOP_MM, dz), np.arange(-150 - fat_mm, 150 + fat_mm, dy),
                   np.arange(-half_width, half_width, dx))  # fmt: skip
    _draw_wall(body, fat_mm, arms)
    _draw_organs(body, random)
    _draw_back_muscles(body, random)
    _draw_spine(body)
    _draw_pelvis(body)

    hu = np.array([part.value[contrast] for part in Part], np.float32)[body.parts]
    hu += random.standard_normal(hu.shape, np.float32) * np.float32(noise_hu * 1.6)
    hu = np.rint(ndimage.gaussian_filter(hu, (0, 0.5, 0.5), truncate=2)).astype(np.int16)
    hu[body.parts == CODES[Part.AIR]] = -1000

    values = {label.name: label.value for label in TISSUES}
    values["blood"] = values["blood" if contrast else "organ"]
    tissues = np.array([values.get(part.value[2], 0) for part in Part], np.uint8)[body.parts]
    values = {label.name: label.value for label in COMPOSITION}
    composition = np.array([values.get(part.value[3], 0) for part in Part], np.uint8)[body.parts]
    for label in COMPOSITION:
        composition[(composition == label.value) & (hu != hu.clip(*label.hu_range or ()))] = 0

    affine = np.diag([*spacing_mm[::-1], 1.0])
    affine[:3, 3] = np.array([body.x[0], body.y[0], body.z[0]]) * size
    volume = Volume.from_array(hu, affine, ScanInfo(series="synthetic torso"))
    return Phantom(volume, tissues, composition, {name: float((z - BOTTOM_MM) / dz) for name, z in LEVELS_MM.items()})


class _Canvas:
    """A grid of parts, and the shapes that paint it. ``over`` limits a shape to the parts that it may replace."""

    def __init__(self, z: NDArray, y: NDArray, x: NDArray) -> None:
        self.z, self.y, self.x = z, y, x
        self.parts = np.zeros((len(z), len(y), len(x)), np.uint8)

    def column(self, part: Part, z: ArrayLike, x: ArrayLike, y: ArrayLike, rx: ArrayLike, ry: ArrayLike,
               power: float = 2, over: tuple[Part, ...] = ()) -> None:  # fmt: skip
        """Stack ovals, whose centre (x, y) and radii are given at the heights ``z`` and run straight between."""
        z, *ovals = np.broadcast_arrays(z, x, y, rx, ry)
        slices = slice(*np.searchsorted(self.z, [z[0], z[-1]]))
        if slices.start == slices.stop:
            return
        x, y, rx, ry = (np.interp(self.z[slices], z, values)[:, None, None].astype(np.float32) for values in ovals)
        rows = slice(*np.searchsorted(self.y, [(y - ry).min(), (y + ry).max()]))
        columns = slice(*np.searchsorted(self.x, [(x - rx).min(), (x + rx).max()]))
        across = (np.abs(self.x[columns] - x) / np.maximum(rx, 0.01)) ** power
        inside = across < 1 - (np.abs(self.y[rows, None] - y) / np.maximum(ry, 0.01)) ** power
        box = self.parts[slices, rows, columns]
        if over:
            inside &= np.logical_or.reduce([box == CODES[other] for other in over])
        box[inside] = CODES[part]

    def blob(self, part: Part, centre: ArrayLike, radii: ArrayLike, over: tuple[Part, ...] = ()) -> None:
        """An ellipsoid, with centre and radii as (x, y, z)."""
        (x, y, z), (rx, ry, rz) = np.asarray(centre), np.broadcast_to(radii, 3)
        angle = np.linspace(np.pi, 0, 13)
        self.column(part, z + rz * np.cos(angle), x, y, rx * np.sin(angle), ry * np.sin(angle), over=over)

    def rod(self, part: Part, points: ArrayLike, radii: ArrayLike, over: tuple[Part, ...] = ()) -> None:
        """What an ellipsoid sweeps along a path of (x, y, z) points."""
        radii = np.broadcast_to(radii, 3)
        for start, end in pairwise(np.asarray(points, float)):
            low, high = np.minimum(start, end) - radii, np.maximum(start, end) + radii
            axes = self.x, self.y, self.z
            box = [slice(*np.searchsorted(axis, ends)) for axis, *ends in zip(axes, low, high, strict=True)]
            x, y, z = np.ix_(*((axes[i][box[i]] - start[i]) / radii[i] for i in range(3)))
            u, v, w = (end - start) / radii
            along = np.clip((x * u + y * v + z * w) / (u * u + v * v + w * w), 0, 1)
            inside = (x - along * u) ** 2 + (y - along * v) ** 2 + (z - along * w) ** 2 < 1
            parts = self.parts.T[tuple(box)]
            parts[inside & np.isin(parts, [CODES[other] for other in over or Part])] = CODES[part]

    def bone(self, points: ArrayLike, radii: ArrayLike) -> None:
        """A rod of marrow in a shell of cortex."""
        self.rod(Part.CORTEX, points, radii, over=tuple(set(Part) - {Part.MARROW, Part.CANAL}))
        self.rod(Part.MARROW, points, np.maximum(np.subtract(radii, 2.2), 0.1), over=(Part.CORTEX,))


HEIGHTS = np.array([BOTTOM_MM, -140, -105, -73, -37, 0, 71, 133, TOP_MM])
WALL_X = np.array([158, 156, 148, 136, 130, 131, 138, 144, 146])
WALL_Y = np.array([94, 95, 95, 96, 97, 99, 103, 105, 104])
SPINE_Y = np.array([76, 62, 36, 20, 18, 22, 35, 44, 50])
"""The middle of the vertebral bodies: the lumbar curve, and the sacrum sloping back."""
IN_CAVITY = (Part.VAT,)


def _spine_y(z: NDArray | float) -> NDArray:
    return np.asarray(np.interp(z, HEIGHTS, SPINE_Y))


def _draw_wall(body: _Canvas, fat_mm: float, arms: bool) -> None:
    z = [BOTTOM_MM, TOP_MM]
    body.column(Part.TABLE, z, 0, 60 + fat_mm, 190, 66, power=4)
    body.column(Part.AIR, z, 0, 55 + fat_mm, 195, 66, power=4)
    body.column(Part.SKIN, HEIGHTS, 0, 0, WALL_X + fat_mm + 2, WALL_Y + fat_mm + 2, 2.5)
    body.column(Part.SAT, HEIGHTS, 0, 0, WALL_X + fat_mm, WALL_Y + fat_mm, 2.5)
    body.column(Part.MUSCLE, HEIGHTS, 0, 0, WALL_X, WALL_Y, 2.5)
    body.column(Part.IMAT, HEIGHTS, 0, -4, WALL_X - 6, WALL_Y - 22, 3.2)
    body.column(Part.MUSCLE, HEIGHTS, 0, -4, WALL_X - 8, WALL_Y - 15, 2.9)
    side, back = np.array([92, 72, 40, 22, 18, 17, 15, 13, 13]), np.array([40, 42, 46, 42, 36, 34, 24, 17, 16])
    body.column(Part.VAT, HEIGHTS, 0, (10 - back) / 2, WALL_X - side, WALL_Y - (10 + back) / 2, 2.5)
    for x in (-190 - fat_mm, 190 + fat_mm) if arms else ():
        for part, radius in (
            (Part.SKIN, 41),
            (Part.ARM_FAT, 39),
            (Part.ARM_MUSCLE, 31),
            (Part.CORTEX, 10),
            (Part.MARROW, 6),
        ):
            body.column(part, z, x, 35, radius, radius)


def _draw_organs(body: _Canvas, random: np.random.Generator) -> None:
    body.blob(Part.LIVER, (-58, -4, 105), (82, 86, 78), IN_CAVITY)
    body.blob(Part.LIVER, (5, -55, 135), (62, 32, 34), IN_CAVITY)
    body.blob(Part.LIVER, (96, 42, 118), (30, 42, 48), IN_CAVITY)  # the spleen
    body.blob(Part.BOWEL, (56, -26, 124), (38, 40, 42), IN_CAVITY)  # the stomach
    body.blob(Part.FLUID, (56, -26, 124), (32, 34, 36), (Part.BOWEL,))
    body.blob(Part.GAS, (56, -44, 126), (22, 14, 26), (Part.FLUID,))
    body.blob(Part.BOWEL, (16, -32, 204), (64, 52, 46), IN_CAVITY)  # the heart
    body.blob(Part.BLOOD, (38, -22, 206), (27, 28, 32), (Part.BOWEL,))
    body.blob(Part.BLOOD, (-12, -42, 206), (28, 30, 32), (Part.BOWEL,))
    body.rod(Part.BOWEL, [(-14, -22, 52), (14, -30, 72), (66, 16, 84)], (11, 10, 14), IN_CAVITY)  # the pancreas
    for side, z in (-1, 30), (1, 46):
        body.column(Part.LUNG, [138, 165, 190, TOP_MM], side * 77, [88, 50, 4, 0], [30, 70, 72, 72], [4, 46, 100, 100],
                    3, IN_CAVITY)  # fmt: skip
        body.blob(Part.KIDNEY, (side * 70, 34, z), (27, 28, 54), (*IN_CAVITY, Part.LIVER))
        body.blob(Part.VAT, (side * 58, 25, z), (15, 11, 22), (Part.KIDNEY,))
        colon = [(side * 52, -20, -130), (side * 92, -4, -60), (side * 96, -12, 20), (side * 60, -62, 42), (0, -70, 24)]
        body.rod(Part.BOWEL, colon, 15, IN_CAVITY)
        body.rod(Part.GAS, np.subtract(colon, (0, 3, 0)), 9, (Part.BOWEL,))
        body.column(Part.BLOOD, [BOTTOM_MM, -105, -40], side * np.array([52, 32, 4]), [-6, 2, -10], 6.5, 6.5)
    for start in random.uniform((-60, -62, -160), (70, -22, 30), (22, 3)):
        loop = start + np.cumsum(random.normal(0, (16, 7, 16), (3, 3)), axis=0)
        body.rod(Part.BOWEL, loop, 11, IN_CAVITY)
        body.rod(Part.GAS if random.random() < 0.15 else Part.FLUID, loop, 6.5, (Part.BOWEL,))
    aorta, radius = np.array([-44, 0, 71, 133, TOP_MM]), [8, 9, 10, 11.5, 12]
    body.column(Part.BLOOD, aorta, [4, 6, 6, 10, 22], _spine_y(aorta) - [28, 28, 29, 27, 18], radius, radius)
    body.column(Part.BLOOD, [-70, 0, 100, 180], [-12, -20, -26, -26], [-6, -4, -2, 0], 12, 8.5)


def _draw_back_muscles(body: _Canvas, random: np.random.Generator) -> None:
    back = np.interp(HEIGHTS, HEIGHTS, WALL_Y)
    for side in -1, 1:
        depth = np.array([6, 10, 19, 26, 28, 28, 24, 20, 17])
        body.column(Part.IMAT, HEIGHTS, side * 34, back - depth - 2, 36, depth + 2.5, 2.6)
        body.column(Part.MUSCLE, HEIGHTS, side * 35, back - depth, 32, depth, 2.6)
        z, radius = [BOTTOM_MM, -105, -73, -37, 0, 36, 71, 95], np.array([17, 19, 20, 20, 16, 11, 6, 2])
        psoas = side * np.array([72, 58, 50, 44, 39, 32, 27, 23]), [-20, -2, 10, 20, 28, 36, 42, 46]
        body.column(Part.MUSCLE, z, *psoas, radius, radius * 1.15)
        body.column(Part.MUSCLE, [-50, 0, 80], side * np.array([76, 68, 50]), [48, 56, 68], [22, 22, 14], [10, 9, 4])
        for x, y, z in random.uniform((10, 66, -110), (56, 90, 120), (22, 3)):
            body.blob(Part.IMAT, (side * x, y, z), (*random.uniform(1.5, 5, 2), 30), (Part.MUSCLE,))


def _draw_spine(body: _Canvas) -> None:
    width = np.array([25, 25, 24, 23, 21, 18.5, 15])
    body.column(Part.DISC, HEIGHTS[2:], 0, SPINE_Y[2:], width, 0.76 * width, 2.3)
    for index, (name, z) in enumerate(LEVELS_MM.items()):
        y, reach = float(_spine_y(z)), TRANSVERSE_REACH_MM.get(name, 30)
        rx, ry, rz = 25 - 1.05 * index, 18 - 0.4 * index, min(13.5, 16 - 0.7 * index)
        heights, waist = np.array([-rz, 0, rz]), np.array([1, 0.9, 1])
        for part, inset in (Part.CORTEX, 0), (Part.MARROW, 1.7):
            span = z + heights * (1 - inset / rz)
            body.column(part, span, 0, _spine_y(span), rx * waist - inset, ry * waist - inset, 2.3)
        arch = y + ry + 18
        body.bone([(0, arch + 2, z - 5), (0, arch + 27 - index / 2, z - (12 if name[0] == "L" else 22))], (3.6, 5, 9))
        for side in -1, 1:
            body.bone([(side * 15, y + ry - 6, z + 5), (side * 15, arch - 7, z + 5)], (4.5, 4.5, 7.5))
            body.bone([(side * 14, arch - 6, z), (0, arch + 2, z - 6)], (4, 4, 10))
            body.bone([(side * 18, arch - 3, z + 15), (side * 15, arch - 1, z + 4)], 6)
            body.bone([(side * 17, arch - 9, z + 5), (side * reach, arch - 3, z + 6)], (3.2, 3.2, 5.5))
    # Ribs slope down, so those of vertebrae above the scan reach into it.
    ribs = [LEVELS_MM[name] for name in ("T12", "T11", "T10", "T9", "T8")] + [232, 254, 276]
    for z, sweep in zip(ribs, (0.8, 1.3, 1.7, 1.95, 2.1, 2.3, 2.4, 2.5), strict=True):
        angle = np.linspace(0.22, sweep, 9)
        heights = z + 4 - 42 * (angle - 0.22)
        norm = (np.sin(angle) ** 2.5 + np.abs(np.cos(angle)) ** 2.5) ** 0.4
        x = (np.interp(heights, HEIGHTS, WALL_X) - 11) * np.sin(angle) / norm
        y = (np.interp(heights, HEIGHTS, WALL_Y) - 17) * np.cos(angle) / norm - 2
        for side in -1, 1:
            body.bone(
                [(side * 19, _spine_y(z) + 13, z + 6), *zip(side * x[1:], y[1:], heights[1:], strict=True)], (4, 4, 7)
            )
    canal = SPINE_Y + np.array([10, 14, 25, 26.5, 26, 25.5, 25, 24, 22.5])
    body.column(Part.CANAL, HEIGHTS, 0, canal, [5, 8, 12, 12, 11, 11, 11, 10, 8.5], [2, 4, 6, 8, 8, 8, 8, 8, 8])


def _draw_pelvis(body: _Canvas) -> None:
    sacrum, outside_canal = np.array([BOTTOM_MM, -140, -112, -97]), tuple(set(Part) - {Part.CANAL})
    y = _spine_y(sacrum)
    for part, inset in (Part.CORTEX, 0), (Part.MARROW, 2):
        span = sacrum - [0, 0, 0, inset]
        body.column(part, span, 0, y, np.array([17, 20, 24, 26]) - inset, np.array([7, 11, 16, 17]) - inset)
        body.column(part, span, 0, y + np.array([4, 10, 18, 22]), np.array([38, 48, 56, 50]) - inset,
                    np.array([10, 15, 20, 13]) - inset, 3, outside_canal)  # fmt: skip
    # Each iliac wing is a sheet of rods, from the joint with the sacrum out to the front.
    for z in range(BOTTOM_MM, -50, 6):
        tip = (
            np.interp(z, [BOTTOM_MM, -125, -75, -54], [104, 122, 124, 104]),
            np.interp(z, [-125, -80, -54], [-34, -12, 30]),
        )
        root = (
            np.interp(z, [BOTTOM_MM, -135, -85, -54], [84, 52, 50, 80]),
            np.interp(z, [BOTTOM_MM, -135, -85, -54], [34, 80, 80, 52]),
        )
        for side in -1, 1:
            middle = side * (root[0] + tip[0]) * 0.52, (root[1] + tip[1]) / 2 + 4, z
            body.bone([(side * root[0], root[1], z), middle, (side * tip[0], tip[1], z)], (7, 7, 8))

"""The statistics by which the default model knows a window, and knows a CT slice from other pictures.

Grey runs from 0, the panel's black, to 1, its white, since print and photographs of film move both.
"""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from cttissue.windows.pictures import resized

SIDE = 176
SCALES = (1, 2, 4)
"""Of the Gaussians, in pixels of the panel at ``SIDE``."""
NOT_OF_WINDOWS = ("colour_", "pattern_")
"""These families tell CT from other pictures, but only blur the difference between windows."""
_AIR = 0.06
_BANDS = [_AIR, 0.2, 0.35, 0.5, 0.65, 0.8, 0.93]

Named = Iterator[tuple[str, float]]


def describe(panel: Image.Image) -> dict[str, float]:
    """Every statistic of one panel, by name."""
    small = resized(_without_margin(panel), SIDE)
    raw = np.asarray(small.convert("L"), np.float32) / 255
    black, white = _quantiles(raw, 0.01, 0.995)
    grey = ((raw - black) / max(white - black, 0.05)).clip(0, 1)
    blurs = [grey, *(ndimage.gaussian_filter(grey, scale, truncate=2.5) for scale in SCALES)]
    down, across = np.gradient(grey)
    slope = np.sqrt(down**2 + across**2)
    body = _body(blurs[1])
    soft = _soft_level(grey, slope, body)
    return dict(
        [
            ("black", black),
            ("white", white),
            ("soft_level", soft),
            ("soft_level_raw", black + soft * (white - black)),
            *_levels(grey, slope, body, soft),
            *_bone(blurs, slope, soft),
            *_texture(blurs, slope, body, soft),
            *_contrasts(grey, blurs[1]),
            *_extremes(grey, blurs[1]),
            *_layout(blurs[1], body, soft),
            *_drawing(grey, down, across, slope),
            *_patterns(grey),
            *_colour(small),
        ]
    )


def _without_margin(panel: Image.Image) -> Image.Image:
    """Crop to the anatomy, so that sizes mean the same however much air is shown around it."""
    grey = np.asarray(panel.resize((64, 64), Image.Resampling.NEAREST).convert("L"))
    black, white = _quantiles(grey, 0.02, 0.995)
    filled = grey > black + _AIR * (white - black)
    rows, columns = (np.flatnonzero(filled.mean(axis=axis) > 0.1) for axis in (1, 0))
    if min(len(rows), len(columns), *panel.size) < 12:
        return panel
    corners = np.array([columns[0] - 1, rows[0] - 1, columns[-1] + 2, rows[-1] + 2]).clip(0, 64)
    return panel.crop(tuple(corners / 64 * (panel.size * 2)))


def _quantiles(values: NDArray, *shares: float) -> list[float]:
    """As ``np.quantile`` without interpolation, which is several times quicker; 0 where there are no values."""
    ordered = np.sort(values, axis=None) if values.size else np.zeros(1)
    return [float(ordered[int(share * (len(ordered) - 1))]) for share in shares]


def _mean(values: NDArray) -> float:
    return float(values.mean()) if values.size else 0.0


def _inside(mask: NDArray[np.bool_], pixels: int = 1) -> NDArray[np.bool_]:
    """Erosion by a square, in which the picture's edge counts as outside."""
    for _ in range(pixels):
        rows, mask = mask[:-2] & mask[1:-1] & mask[2:], np.zeros_like(mask)
        mask[1:-1, 1:-1] = rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:]
    return mask


def _body(smooth: NDArray) -> NDArray[np.bool_]:
    """What has something brighter than air on all four sides."""
    solid = _inside(smooth > _AIR)
    body = np.ones_like(solid)
    for axis in (0, 1):
        body &= np.logical_or.accumulate(solid, axis)
        body &= np.flip(np.logical_or.accumulate(np.flip(solid, axis), axis), axis)
    return body


def _soft_level(grey: NDArray, slope: NDArray, body: NDArray[np.bool_]) -> float:
    """The commonest grey of the body that is neither black nor white. Edges count for little."""
    chosen = body & (grey > _AIR) & (grey < 0.92)
    counts = np.bincount((grey[chosen] * 100).astype(int), 1 / (0.02 + slope[chosen]), 100)
    return (int(ndimage.gaussian_filter1d(counts.astype(float), 2).argmax()) + 0.5) / 100


def _shares(name: str, values: NDArray, limits: NDArray | list[float]) -> Named:
    """The root of the share of values between each pair of limits, which spreads out the small shares."""
    below = np.searchsorted(np.sort(values, axis=None), limits)
    for index, count in enumerate(np.diff(below, prepend=0, append=values.size)):
        yield f"{name}_{index}", float(np.sqrt(count / max(values.size, 1)))


def _levels(grey: NDArray, slope: NDArray, body: NDArray[np.bool_], soft: float) -> Named:
    """A wide window packs fat and muscle into one peak; a narrow one spreads them, and clips air and bone."""
    yield from _shares("level", grey[body], [0.04, 0.12, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95])
    around = [*(soft * np.array([0.15, 0.4, 0.65, 0.88])), *(soft + (1 - soft) * np.array([0.08, 0.25, 0.5, 0.8]))]
    yield from _shares("around_soft", grey[body], around)
    yield from _shares("flat_around_soft", grey[body & (slope < 0.025)], around)


def _bone(blurs: list[NDArray], slope: NDArray, soft: float) -> Named:
    """In a bone window bone has shades and marrow; in the others it is a white plateau with steep sides."""
    grey = blurs[0]
    height = (grey - soft) / (1 - soft)
    bone = height > 0.4
    core = _inside(bone)
    ridges = (height > 0.25) & (blurs[1] - blurs[2] > 0.02)
    yield "bone_share", _mean(bone) ** 0.5
    yield "bone_thick", _mean(core[bone])
    yield "bone_very_thick", _mean(_inside(core, 2)[bone])
    for name, mask in (("bone", bone), ("core", core), ("ridge", ridges)):
        low, middle, high = _quantiles(height[mask], 0.25, 0.5, 0.75)
        yield from ((f"{name}_low", low), (f"{name}_middle", middle), (f"{name}_spread", high - low))
        yield f"{name}_saturated", _mean(grey[mask] > 0.94)
        yield f"{name}_flat", _mean(slope[mask] < 0.015)
    yield "core_slope", _quantiles(slope[core], 0.5)[0] ** 0.5
    yield "core_pits", _mean((grey - blurs[1])[core] < -0.01)
    # The sides of bone and those of air are about as steep as each other only if neither is clipped.
    upper = _quantiles(slope[(height > 0.3) & (height < 0.7)], 0.25, 0.75)
    lower = _quantiles(slope[(grey > 0.3 * soft) & (grey < 0.7 * soft)], 0.25, 0.75)
    for name, above, below in zip(("gentle", "steep"), upper, lower, strict=True):
        yield f"bone_side_{name}", above / (1.05 - soft)
        yield f"air_side_{name}", below / (0.05 + soft)


def _texture(blurs: list[NDArray], slope: NDArray, body: NDArray[np.bool_], soft: float) -> Named:
    """The strength of detail at each scale, and whether it is bright on dark as are the vessels of a lung."""
    smooth = blurs[1]
    tissue = body & (smooth > 0.35 * soft) & (smooth < soft + 0.35 * (1 - soft))
    masks = {"soft": _inside(tissue, 2), "dark": _inside(body & (smooth < 0.45), 2), "light": _inside(smooth > 0.6, 2)}
    details = [finer - coarser for finer, coarser in pairwise(blurs)]
    for name, mask in masks.items():
        yield f"{name}_share", _mean(mask)
        low, middle, high = _quantiles(smooth[mask], 0.15, 0.5, 0.85)
        yield from ((f"{name}_middle", middle), (f"{name}_spread", (high - low) ** 0.5))
        yield f"{name}_slope", _quantiles(slope[mask], 0.5)[0] ** 0.5
        for scale, detail in zip(SCALES, details, strict=True):
            lowest, low, middle, high, highest = _quantiles(detail[mask], 0.03, 0.25, 0.5, 0.75, 0.97)
            yield f"{name}_detail_{scale}", (high - low) ** 0.5
            yield f"{name}_skew_{scale}", (highest + lowest - 2 * middle) / (highest - lowest + 0.002)


def _darkest_and_brightest(grey: NDArray, pixels: int) -> Iterator[NDArray]:
    """Within this many pixels of each pixel. Several times quicker than scipy's filters."""
    for pick in (np.minimum, np.maximum):
        near = np.pad(grey, pixels, "edge")
        for _ in range(pixels):
            near = pick(pick(near[:-2], near[1:-1]), near[2:])
            near = pick(pick(near[:, :-2], near[:, 1:-1]), near[:, 2:])
        yield near


def _contrasts(grey: NDArray, smooth: NDArray) -> Named:
    """How even each band of grey is, and which greys meet at edges. Only a narrow window puts white beside black.

    The ``local_`` family needs no level of soft tissue, which is misjudged where bone or fluid fills the panel.
    """
    fine = np.ptp([*_darkest_and_brightest(grey, 1)], axis=0)
    darkest, brightest = _darkest_and_brightest(smooth, 2)
    coarse = brightest - darkest
    for index, (low, high) in enumerate(pairwise([-1, *_BANDS, 2])):
        band = (smooth > low) & (smooth <= high)
        ranges = *_quantiles(fine[band], 0.1, 0.5), *_quantiles(coarse[band], 0.25)
        for name, value in zip(("least", "usual", "coarse"), ranges, strict=True):
            yield f"local_range_{name}_{index}", value**0.5
    edges = coarse > 0.15
    dark, bright = (np.searchsorted([0.08, 0.3, 0.55, 0.88], side[edges]) for side in (darkest, brightest))
    for one, other in combinations(range(5), 2):
        yield f"local_edge_{one}_{other}", _mean((dark == one) & (bright == other)) ** 0.5


def _extremes(grey: NDArray, smooth: NDArray) -> Named:
    """The greys along ridges and valleys. A narrow window takes thin bone to white, and fat nearly to black."""
    for name, sign, limits in (("ridge", 1, _BANDS[1:]), ("valley", -1, _BANDS[:-1])):
        sharp, broad, line = sign * grey, sign * smooth, np.zeros(grey.shape, bool)
        for axis in (0, 1):
            highest = sharp >= np.maximum(np.roll(sharp, 1, axis), np.roll(sharp, -1, axis))
            line |= highest & (broad > np.maximum(np.roll(broad, 2, axis), np.roll(broad, -2, axis)) + 0.03)
        yield f"local_{name}_share", _mean(line) ** 0.5
        yield from _shares(f"local_{name}", grey[line], limits)


def _layout(smooth: NDArray, body: NDArray[np.bool_], soft: float) -> Named:
    """Where the dark and the bright lie: a brain is a grey disc in a white ring, and anatomy is symmetrical."""
    smooth, body = smooth[::2, ::2], body[::2, ::2]
    radius = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, size) for size in smooth.shape), indexing="ij", sparse=True))
    for index, (inner, outer) in enumerate(((0, 0.4), (0.4, 0.7), (0.7, 1), (1.1, 2))):
        ring = smooth[(radius >= inner) & (radius < outer)]
        yield from ((f"ring_{index}_mean", _mean(ring)), (f"ring_{index}_spread", float(ring.std())))
        yield f"ring_{index}_air", _mean(ring < _AIR) ** 0.5
        yield f"ring_{index}_bone", _mean(ring > (1 + soft) / 2) ** 0.5
    yield "body_share", _mean(body)
    centred = smooth - smooth.mean()
    yield "symmetry", max(_mean(centred * np.flip(centred, axis)) for axis in (0, 1)) / (_mean(centred**2) + 1e-4)


def _drawing(grey: NDArray, down: NDArray, across: NDArray, slope: NDArray) -> Named:
    """Charts, text and buildings have ruled lines and even fills, which anatomy lacks."""
    edges = slope > 0.04
    direction = (across[edges] + 1j * down[edges]) / slope[edges]
    yield "edge_share", _mean(edges) ** 0.5
    yield "edges_ruled", _mean(np.minimum(abs(direction.real), abs(direction.imag)) < 0.05)
    yield "edges_parallel", float(abs((direction**2).sum())) / max(len(direction), 1)
    yield "edges_square", float(abs((direction**4).sum())) / max(len(direction), 1)
    yield "longest_line", max(float(abs(down.mean(axis=1))[4:-4].max()), float(abs(across.mean(axis=0))[4:-4].max()))
    yield "even_fill", _mean(slope[(grey > _AIR) & (grey < 0.92)] == 0)
    yield "paper", _mean(grey > 0.97)


def _patterns(grey: NDArray) -> Named:
    """Local ternary patterns: how many pairs of a pixel's 8 neighbours are brighter, and how many darker."""
    for scale in SCALES:
        around = sliding_window_view(grey, (3, 3)).transpose(2, 3, 0, 1).reshape(9, -1)
        brighter, darker = ((sign * (around - around[4]) > 0.015).sum(axis=0).clip(0, 7) for sign in (1, -1))
        codes = (brighter // 2 * 4 + darker // 2)[brighter + darker > 0]
        shares = np.bincount(codes, minlength=16) / max(len(codes), 1)
        for code in (0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 12):  # the others are rare or need more than 8 neighbours
            yield f"pattern_{scale}_{code}", float(np.sqrt(shares[code]))
        grey = np.asarray(Image.fromarray(grey).reduce(2))


def _colour(panel: Image.Image) -> Named:
    """Tinted film has one colour for each grey; a photograph has many."""
    pixels = np.asarray(panel.convert("YCbCr"))[::3, ::3].reshape(-1, 3)
    pixels = pixels[pixels[:, 0] > 20]
    band, chroma = pixels[:, 0] // 16, pixels[:, 1:] - 128.0
    tint = np.stack([np.bincount(band, channel, 16) for channel in chroma.T], axis=1)
    stray = chroma - (tint / np.maximum(np.bincount(band, minlength=16), 1)[:, None])[band]
    yield "colour_tint", _quantiles(np.hypot(*chroma.T) / 128, 0.5)[0] ** 0.5
    yield "colour_warmth", _quantiles((chroma[:, 1] - chroma[:, 0]) / 128, 0.5)[0]
    yield "colour_variety", _quantiles(np.hypot(*stray.T) / 128, 0.5)[0] ** 0.5

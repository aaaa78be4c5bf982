"""The soft-tissue region of a panel and its histogram, as in "Window classification of brain CT images in
biomedical articles". The paper gives no sizes or percentiles, so those below are ours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage

from cttissue.windows.pictures import resized

Clustering = Literal["k-means", "thresholds"]

SIDE = 256
CLIPPED_PERCENT = (1, 0.1)
"""At black and at white. Bone can be less than 1% of a slice."""
SMALL_SHARE = 0.001
"""Dark or bright islands below this share of the panel count as soft tissue."""
MEDIAN_SIDE = 3
BINS = tuple(f"histogram_{level}" for level in range(256))
"""The names of the histogram's bins, as features of a model."""
_LEVELS = np.arange(256)


@dataclass(frozen=True, eq=False)
class SoftTissue:
    """Each step of the paper's method, on the panel brought to about 256 × 256 pixels."""

    grey: NDArray[np.uint8]
    """Stretched to the full range."""
    clusters: NDArray[np.uint8]
    """0 for air and fluid, 1 and 2 for soft tissue, 3 for what is dense."""
    region: NDArray[np.bool_]
    """The largest connected piece of soft tissue."""
    histogram: NDArray[np.float32]
    """The share of the region at each of 256 levels, after a median filter. All 0 if there is no region."""


def find_soft_tissue(panel: Image.Image, clustering: Clustering = "k-means") -> SoftTissue:
    """Normalise, cluster, clean up, and take the histogram of the largest soft-tissue region."""
    grey = np.asarray(resized(ImageOps.autocontrast(panel.convert("L"), CLIPPED_PERCENT), SIDE))
    counts = np.bincount(grey.ravel(), minlength=256)
    limits = k_means(counts) if clustering == "k-means" else multilevel_thresholds(counts)
    clusters = np.searchsorted(limits, _LEVELS).astype(np.uint8)[grey]

    soft = (clusters == 1) | (clusters == 2)
    for cluster in (0, 3):
        islands, sizes = _islands(clusters == cluster)
        soft |= ((sizes > 0) & (sizes < SMALL_SHARE * grey.size))[islands]
    islands, sizes = _islands(soft)
    region = soft & (islands == sizes.argmax())
    histogram = np.bincount(ndimage.median_filter(grey, MEDIAN_SIDE)[region], minlength=256)
    return SoftTissue(grey, clusters, region, (histogram / max(histogram.sum(), 1)).astype(np.float32))


def k_means(counts: NDArray) -> NDArray:
    """The top grey levels of the three darker of four clusters, by Lloyd's iteration from evenly spread centres."""
    centres = np.linspace(0, 255, 4)
    for _ in range(256):
        limits = ((centres[:-1] + centres[1:]) / 2).astype(int)
        cluster = np.searchsorted(limits, _LEVELS)
        sizes = np.bincount(cluster, counts, 4)
        moved = np.where(sizes > 0, np.bincount(cluster, counts * _LEVELS, 4) / np.maximum(sizes, 1), centres)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return limits


def multilevel_thresholds(counts: NDArray) -> NDArray:
    """The three thresholds with the greatest variance between classes (Otsu's rule), by dynamic programming."""
    sizes, sums = (np.concatenate([[0.0], np.cumsum(values)]) for values in (counts, counts * _LEVELS))
    # gain[a, b] is what the class of the levels from a up to, but without, b adds to that variance
    gain = (sums - sums[:, None]) ** 2 / np.maximum(sizes - sizes[:, None], 1)
    gain[np.tril_indices_from(gain)] = -np.inf
    best, starts = gain[0], []
    for _ in range(3):
        totals = best[:, None] + gain
        starts.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    ends = [256]
    for start in reversed(starts):
        ends.insert(0, start[ends[0]])
    return np.array(ends[:3]) - 1


def _islands(mask: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
    """The connected pieces, numbered from 1, and the size of each."""
    islands, _ = ndimage.label(mask)
    return islands, np.bincount(islands[mask], minlength=1)

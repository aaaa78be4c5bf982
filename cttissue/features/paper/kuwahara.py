"""The linear Kuwahara filter: the mean along the most even of the bars that contain a pixel."""

import numpy as np

from cttissue.features.kernels import Image, compiled
from cttissue.features.paper.grids import in_slice
from cttissue.features.paper.membrane import BARS, REACH, bar_means
from cttissue.features.scan import Plane
from cttissue.imaging.volume import AIR_HU

CRITERIA = ("variance", "variance_by_mean", "variance_by_mean_squared")


@compiled
def _keep_better(scores: Image, means: Image, bar: np.ndarray, best: Image, out: Image) -> None:
    for y in range(out.shape[0]):
        least, target = best[y], out[y]
        for down, across in bar:
            score, mean = scores[y + down, across:], means[y + down, across:]
            for x in range(target.size):
                new, old, offered, held = score[x], least[x], mean[x], target[x]
                target[x], least[x] = offered if new < old else held, min(new, old)


def _kuwahara(power: int, plane: Plane) -> Image:
    best, out = np.full(plane.hu.shape, 1e30, np.float32), np.zeros(plane.hu.shape, np.float32)
    for bar, mean, square in zip(BARS, bar_means(plane), bar_means(plane, 2), strict=True):
        score = np.maximum(square - mean * mean, 0) / (mean - AIR_HU + 1) ** power
        _keep_better(np.pad(score, REACH, "edge"), np.pad(mean, REACH, "edge"), bar, best, out)
    return out


FEATURES_2D = [in_slice(f"kuwahara.{name}(19mm)", _kuwahara, power) for power, name in enumerate(CRITERIA)]

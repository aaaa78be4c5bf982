"""The L3 paper's way to find L3: a network gives each slice its probability of being L3, and the likeliest wins."""

import numpy as np

from cttissue.features.kernels import Image
from cttissue.features.scan import Scan
from cttissue.l3.spine import view
from cttissue.learning.modelfile import Model, Stage
from cttissue.learning.segmenter import load_network
from cttissue.threads import in_threads

CLASSIFIER = {"method": "l3 classifier"}
"""The settings of a ``levels`` stage that holds such a network."""
SIDE = 224
"""Coarse pixels, as many as ImageNet's pictures have."""


def l3_classifier(model: Model) -> Stage | None:
    """The model's level stage, if it is of this kind."""
    stage = model.stage("levels")
    return stage if stage and stage.settings == CLASSIFIER else None


def whole_slice(scan: Scan, k: int) -> Image:
    """Coarse slice ``k`` around the middle of the body, shaped (1, rows, columns)."""
    body = scan.coarse_body(k)
    return view(scan, k, np.argwhere(body if body.any() else ~body).mean(0), (SIDE, SIDE), np.zeros(1))


def find_l3(scan: Scan, stage: Stage) -> tuple[dict[str, float], float]:
    """The slice of L3, unless none is likelier L3 than not, and the probability of that answer."""
    network = load_network(stage, (1, SIDE, SIDE), (2,))
    chances = in_threads(lambda k: float(network(whole_slice(scan, k)[None])[0, 1]), range(len(scan.coarse.hu)))
    k, chance = min(scan.to_fine(int(np.argmax(chances))), len(scan.volume.hu) - 1), max(chances)
    return ({"L3": float(k)}, chance) if chance > 0.5 else ({}, 1 - chance)

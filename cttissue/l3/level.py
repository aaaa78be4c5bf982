"""Naming the vertebrae. A network reads each slice, and one path along the whole spine is fitted to its answers.

A place on the spine is counted in vertebrae: 0 is the middle of L5, 1 that of L4, and -1 that of S1. For each slice
the network says which vertebra it shows, how far through it the slice lies (the phase, which follows the discs and
so keeps the count), and whether it shows a spine the right way up.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import LEVELS
from cttissue.errors import InputError
from cttissue.features.network import Network
from cttissue.features.scan import Scan
from cttissue.l3.classifier import find_l3, l3_classifier
from cttissue.l3.spine import VIEW, VIEW_OFFSETS_MM, spine_centre, view
from cttissue.learning.modelfile import Model, ModelSource, load_model
from cttissue.learning.segmenter import load_network
from cttissue.threads import in_threads

PLACES = {"S1": -1} | {f"L{5 - n}": n for n in range(5)} | {f"T{12 - n}": 5 + n for n in range(12)}
KNOTS = np.arange(-5, 18)
"""The places that the network tells apart. The first stands for all below it, and the last for all above."""
UPRIGHT, UPSIDE_DOWN, NO_SPINE = range(3)
OUTPUTS = (len(KNOTS), 2, 3)
"""Logits for the knots; the cosine and sine of the phase; logits for the pose."""

PITCH_MM = ([-1.5, -0.5, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 15.5], [27, 28, 36, 37, 36, 35, 32, 30, 27, 19])
"""Places between two vertebrae, and the median distance between those in adults, measured along the table."""
TRUST = ([-5, -3, -2, 0, 1, 3, 4, 6, 7, 17], [0.3, 0.5, 1.5, 1.5, 1, 1, 1.5, 1.5, 0.3, 0.15])
"""How much a slice counts, by its place: most at the sacrum and the last rib, as for a radiologist."""
STEP_MM = 3.0
STATES = 100
"""For each vertebra, in the fitted path."""
PHASE_WEIGHT = 3.0
PITCH_WEIGHT = 6.0
WITHOUT_SACRUM = 0.9
"""A count from the ribs alone is off about one time in ten, however clear: the last rib may be a stump."""
WITHOUT_LANDMARK = 0.65
"""With neither sacrum nor rib there is nothing to count from, so the level is always flagged."""
LEAST_CONFIDENCE = 0.15
"""Below this, what the path went through was no lumbar spine: a head, say."""
INDEPENDENT_MM = 30
"""Slices nearer than this make the same mistakes, so together they are one piece of evidence."""


@dataclass(frozen=True, eq=False)
class Spine:
    """The lumbar spine as found in a scan."""

    slices: dict[str, float]
    """The fractional slice through the middle of each vertebral body from T12 to L5 that is in the scan."""
    confidence: float
    """From 0 to 1: that the names are right, and not one vertebra off."""
    counts_disagree: bool
    """Counting from the sacrum and from the last rib give different names."""
    centre: NDArray[np.float64]
    """The row and column of the spine on each slice."""


@dataclass(frozen=True, eq=False)
class Reading:
    """The network's answers, a row for each coarse slice."""

    knots: NDArray
    phase: NDArray
    pose: NDArray

    @property
    def place(self) -> NDArray:
        """The likeliest knot."""
        return KNOTS[self.knots.argmax(1)]

    def share(self, pose: int) -> float:
        """The mean probability of a pose over the slices from the sacrum to the neck."""
        spinal = (self.place > -2) & (self.place < KNOTS[-1])
        return float(self.pose[spinal, pose].sum() / (spinal.sum() + 1))


def find_levels(scan: Scan, model: ModelSource = None) -> Spine:
    """Find T12 to L5. Refuses a scan whose header has head and feet, or front and back, the wrong way round."""
    model, centre = load_model(model, "l3"), spine_centre(scan)
    slices = scan.to_coarse(np.arange(len(scan.volume.hu)))
    fine = [scan.to_fine(np.interp(slices, np.arange(len(centre)), centre[:, axis - 1]), axis) for axis in (1, 2)]
    if classifier := l3_classifier(model):
        return Spine(*find_l3(scan, classifier), False, np.column_stack(fine))
    network = _network(model)
    reading = read_slices(scan, network, centre)
    _check_pose(scan, network, reading)
    return Spine(*name_vertebrae(scan, reading), np.column_stack(fine))


def read_slices(scan: Scan, network: Network, centre: NDArray, *, backwards: bool = False) -> Reading:
    """Run the network along the spine."""

    def read(k: int) -> NDArray:
        seen = view(scan, k, centre[k])[:, :: -1 if backwards else 1]
        return network(np.array([seen, seen[..., ::-1]])).mean(0)

    knots, phase, pose = np.split(np.array(in_threads(read, range(len(centre)))), np.cumsum(OUTPUTS)[:-1], 1)
    return Reading(_softmax(knots), phase, _softmax(pose))


def name_vertebrae(scan: Scan, reading: Reading) -> tuple[dict[str, float], float, bool]:
    """The slices of the vertebrae, the confidence, and whether the counts disagree."""
    count, slice_mm = len(scan.volume.hu), scan.volume.spacing_mm[0] / scan.size
    slices = np.arange(-0.5, count - 0.5 + STEP_MM / slice_mm, STEP_MM / slice_mm)
    present = np.ones(count)
    present[list(scan.volume.info.gaps)] = 0

    def along(answers: NDArray) -> NDArray:
        return np.column_stack([np.interp(scan.to_coarse(slices), np.arange(len(answers)), a) for a in answers.T])

    seen = along(1 - reading.pose[:, [NO_SPINE]])[:, 0] * np.interp(slices, np.arange(count), present)
    knots, phase = along(reading.knots), along(reading.phase) * seen[:, None]
    weight = seen * (knots @ np.interp(KNOTS, *TRUST))
    evidence = weight[:, None] * np.log(knots + 0.01)
    path = fit_path(evidence, phase)

    def support(low: float, high: float) -> NDArray:
        """For the path moved down a vertebra, as it is, and moved up: from the slices between two places."""
        rows = np.flatnonzero((path > low) & (path < high))
        sums = [sum(np.interp(path[row] + shift, KNOTS, evidence[row]) for row in rows) for shift in (-1, 0, 1)]
        return _softmax(np.array(sums, float) * STEP_MM / INDEPENDENT_MM)

    sacrum, rib = support(-3, 0.5), support(3.5, 6.5)
    disagree = sacrum.argmax() != rib.argmax() and min(sacrum.max(), rib.max()) > 0.6
    found = {}
    for name in LEVELS:
        k, near = np.interp(PLACES[name], path, slices, -np.inf, np.inf), np.abs(path - PLACES[name]) < 1.5
        if -0.5 <= k <= count - 0.5 and seen[near].max() > 0.5:
            found[name] = float(np.clip(k, 0, count - 1))
    lumbar = (path > -1) & (path < 6)
    in_step = (phase * _unit(path)).sum(1)[lumbar].sum() / (lumbar.sum() + 1)  # near 0 where the discs were not seen
    confidence = float(support(-np.inf, np.inf)[1] * np.clip(in_step / 0.5, 0, 1))
    if path[0] >= PLACES["S1"]:
        confidence *= WITHOUT_SACRUM if path[-1] > PLACES["T12"] else WITHOUT_LANDMARK
    return found if confidence >= LEAST_CONFIDENCE else {}, confidence, bool(disagree)


def fit_path(evidence: NDArray, phase: NDArray) -> NDArray[np.float64]:
    """The rising places, one for each row ``STEP_MM`` apart, that best fit the answers and a spine's proportions."""
    places = np.arange((KNOTS[0] - 1) * STATES, (KNOTS[-1] + 1) * STATES + 1) / STATES
    between = np.array([np.interp(places, KNOTS, row) for row in np.eye(len(KNOTS))], np.float32)
    circle = (PHASE_WEIGHT * _unit(places).T * ((places > -1.25) & (places < KNOTS[-1]))).astype(np.float32)
    moves = np.arange(STATES // 4)[:, None]
    usual = STEP_MM / np.interp(places, *PITCH_MM) * STATES
    cost = PITCH_WEIGHT * np.log(np.maximum(moves, 1e-3) / usual) ** 2
    cost[0, [0, -1]] = 0  # legs and head: the path may rest at either end
    origins = np.arange(len(places)) - moves
    cost[origins < 0] = np.inf
    score, taken = np.zeros(len(places)), []
    for knots, turn in zip(evidence, phase, strict=True):
        options = score[origins] - cost
        taken.append(options.argmax(0).astype(np.uint8))
        score = options.max(0) + knots.astype(np.float32) @ between + turn.astype(np.float32) @ circle
    path = [int(score.argmax())]
    for move in taken[:0:-1]:
        path.append(path[-1] - int(move[path[-1]]))
    return places[path[::-1]]


def _check_pose(scan: Scan, network: Network, reading: Reading) -> None:
    if len(scan.volume.hu) * scan.volume.spacing_mm[0] / scan.size < 2 * INDEPENDENT_MM:
        return
    wrong = None
    if reading.share(UPSIDE_DOWN) > 0.6:
        wrong = "head and feet"
    elif reading.pose[:, NO_SPINE].mean() > 0.5:
        turned = read_slices(scan, network, spine_centre(scan, backwards=True), backwards=True)
        if turned.share(UPRIGHT) + turned.share(UPSIDE_DOWN) > 0.7:
            wrong = "front and back"
    if wrong:
        raise InputError(
            f"The scan's header has {wrong} the wrong way round, to judge by the spine. "
            "Convert it again from the original DICOM files, or correct its orientation."
        )


def _network(model: Model) -> Network:
    stage = model.stage("levels")
    if stage is None:
        raise InputError(f"The model {model.name} cannot find levels. Give the slice, or use the shipped model.")
    return load_network(stage, (len(VIEW_OFFSETS_MM), *VIEW), (sum(OUTPUTS),))


def _unit(places: NDArray) -> NDArray:
    return np.column_stack([np.cos(2 * np.pi * places), np.sin(2 * np.pi * places)])


def _softmax(logits: NDArray) -> NDArray:
    shares = np.exp(logits - logits.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)

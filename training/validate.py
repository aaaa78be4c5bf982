"""Score the models of each fold, which segmenters.py leaves behind, on the patients that they have not seen.

python -m training.validate TRUNK [--more FOLDER] [--work FOLDER]
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import TISSUES
from cttissue.errors import InputError
from cttissue.features.bank import Sampler
from cttissue.features.scan import Scan
from cttissue.imaging.volume import Volume
from cttissue.l3.choice import LOW_CONFIDENCE
from cttissue.l3.evaluation import NEAR_MM, L3Evaluation, score_l3
from cttissue.l3.level import find_levels
from cttissue.learning.cases import Case, folds
from cttissue.learning.metrics import Overlap, overlaps, text_table
from cttissue.learning.modelfile import Job, Model, load_model
from cttissue.learning.segmenter import Segmenter, near_body
from cttissue.learning.training import labelled_slices
from training.cases import assemble, options
from training.shrinking import shrink

SCALES = (0.7, 0.45)
FIRST_UNTUNED = "adrenal-052_8bit"
"""This case of sources.csv and those after it had no part in the choice of any setting."""
FAT, MUSCLE = (label.value for label in TISSUES[1:3])


@dataclass
class Scores:
    """What has been scored so far, by experiment."""

    tissues: dict[str, list[dict[str, Overlap]]] = field(default_factory=lambda: defaultdict(list))
    levels: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    """The error of L3 in an adult's millimetres, infinite where it was not found, and the confidence."""
    refusals: dict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))
    l3: L3Evaluation = field(default_factory=L3Evaluation)


def network_with_thresholds(model: Model, scan: Scan, slices: Sequence[int]) -> NDArray[np.uint8]:
    """What the forest must beat: the network's likeliest tissue, with the border of fat drawn at -30 HU."""
    names = [*(f"network.tissues.{value}/1" for value in range(len(TISSUES) + 1)), "gaussian(0.7mm)/1"]
    sampler = Sampler(scan, Segmenter(model).features_named(names))
    labels = np.zeros((len(slices), *scan.volume.hu.shape[1:]), np.uint8)
    for plane, k in zip(labels, slices, strict=True):
        rows = sampler.rows(k, np.flatnonzero(inside := near_body(scan, k)))
        shares, hu = rows[:, :-1], rows[:, -1]
        fatty = (hu <= -30) & (shares[:, FAT] > 20) & (shares.argmax(1) >= MUSCLE)
        shares[hu > -30, FAT] = -1
        plane[inside] = np.where(fatty, FAT, shares.argmax(1))
    return labels


def score_tissues(scores: Scores, source: str, scan: Scan, truth: NDArray[np.uint8], model: Model) -> None:
    """The labelled slices by the model and by its network alone."""
    slices = labelled_slices(truth)
    score = overlaps(truth[slices], Segmenter(model).label(scan, slices), TISSUES)
    scores.tissues["all"].append(score)
    scores.tissues[source].append(score)
    alone = network_with_thresholds(model, scan, slices)
    scores.tissues["network with thresholds"].append(overlaps(truth[slices], alone, TISSUES))


def score_level(
    scores: Scores, name: str, volume: Volume, true: float, model: Model, scale: float = 1, level: str = "L3"
) -> None:
    """Find a level, whose ``true`` slice is known."""
    try:
        spine = find_levels(Scan(volume), model)
        error, confidence = abs(spine.slices.get(level, np.inf) - true) * volume.spacing_mm[0] / scale, spine.confidence
    except InputError:
        error, confidence = np.inf, 0
    scores.levels[name].append((error, confidence))


def score_crops(scores: Scores, volume: Volume, true: float | None, model: Model) -> None:
    """The whole scan and parts of it; those without L3 must not be given one."""

    def cropped(first: float, last: float) -> Volume:
        return Volume.from_array(volume.hu[max(0, round(first)) : round(last) + 1], volume.affine)

    if true is None:
        scores.refusals["L3 not in the scan"].append("L3" not in find_levels(Scan(volume), model).slices)
        return
    mm, end = 1 / volume.spacing_mm[0], len(volume.hu)
    score_level(scores, "whole", volume, true, model)
    score_level(
        scores, "ends 20 mm below L3", cropped(true - 20 * mm, end), true - max(0, round(true - 20 * mm)), model
    )
    score_level(scores, "ends 50 mm above L3", cropped(0, true + 50 * mm), true, model)
    if true + 70 * mm < end:
        above = Scan(cropped(true + 60 * mm, end))
        scores.refusals["starts 60 mm above L3"].append("L3" not in find_levels(above, model).slices)
    for axis, name in enumerate(("head and feet swapped", "front and back swapped")):
        try:
            find_levels(Scan(Volume.from_array(np.flip(volume.hu, axis), volume.affine)), model)
            scores.refusals[name].append(False)
        except InputError:
            scores.refusals[name].append(True)


def score_shrunk(
    scores: Scores, scan: Scan, truth: NDArray | None, true: float | None, models: dict[Job, Model]
) -> None:
    """The scan as a stand-in for a child's."""
    for scale in (1, *SCALES):
        name = f"fat halved, {scale:.0%} of the size"
        small, small_truth = shrink(scan, truth, scale)
        if small_truth is not None:
            slices = labelled_slices(small_truth)
            answer = Segmenter(models["tissues"]).label(Scan(small), slices)
            scores.tissues[name].append(overlaps(small_truth[slices], answer, TISSUES))
        if true is not None:
            score_level(scores, name, small, true, models["l3"], scale)


def validate(cases: Sequence[Case], given: set[str], work: Path) -> Scores:
    """Score every case. Those whose names are in ``given`` came with labels; the others have ours alone."""
    scores = Scores()
    load = cache(lambda fold, job: load_model(work / f"fold-{fold}" / f"{job}.cttissue", job))
    source = "further scans"
    for case, fold in zip(cases, folds(cases), strict=True):
        source = "not used to choose settings" if case.name == FIRST_UNTUNED else source
        models: dict[Job, Model] = {"tissues": load(fold, "tissues"), "l3": load(fold, "l3")}
        scan, true = Scan(case.volume()), case.levels().get("L3")
        truth = case.labels("tissues", scan.volume)
        if truth is not None:
            score_tissues(scores, "trunk" if case.name in given else source, scan, truth, models["tissues"])
        if case.levels():
            scores.l3 += score_l3(case, models["l3"])
            score_crops(scores, scan.volume, true, models["l3"])
        if true is not None:
            score_shrunk(scores, scan, truth, true, models)
        elif (last_rib := case.levels().get("T12")) is not None:
            score_level(scores, "T12, in scans without L3", scan.volume, last_rib, models["l3"], level="T12")
    return scores


def report(scores: Scores) -> str:
    """The scores as tables."""
    tissues = [
        {"tissue Dice": name, "scans": len(cases)}
        | {label.name: sum((case[label.name] for case in cases), Overlap()).scores()["dice"] for label in TISSUES}
        for name, cases in scores.tissues.items()
    ]
    levels: list[dict[str, Any]] = []
    for name, found in scores.levels.items():
        errors, confidence = np.array(found).T
        wrong, doubted = errors > NEAR_MM, confidence < LOW_CONFIDENCE
        levels.append(
            {"L3, unless said": name, "scans": len(found), "median mm": float(np.median(errors))}
            | {"wrong": int((wrong & np.isfinite(errors)).sum()), "not found": int(np.isinf(errors).sum())}
            | {"wrong, unflagged": int((wrong & np.isfinite(errors) & ~doubted).sum())}
            | {"right, flagged": int((~wrong & doubted).sum())}
        )
    refusals = [{"to refuse": name, "scans": len(done), "refused": sum(done)} for name, done in scores.refusals.items()]
    return "\n\n".join([str(scores.l3), *map(text_table, (tissues, levels, refusals))])


def main() -> None:
    chosen = options(__doc__)
    cases = assemble(chosen.trunk, chosen.more, chosen.work / "cases")
    print(report(validate(cases, {path.name for path in chosen.trunk.iterdir()}, chosen.work)))


if __name__ == "__main__":
    main()

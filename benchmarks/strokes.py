"""Dice against the number of simulated strokes, what the strokes cost other patients, and the time to retrain.

python benchmarks/strokes.py [--data ../shared/data/trunk] [--model FILE] [--strokes 7 14 28 56]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from cttissue.classes import TISSUES, UNLABELLED, LabelClass
from cttissue.features.scan import Scan
from cttissue.imaging.labels import class_named, read_labels
from cttissue.imaging.volume import Volume
from cttissue.learning.cases import Case, find_cases
from cttissue.learning.corrections import retrain
from cttissue.learning.metrics import mean_of, overlaps, text_table
from cttissue.learning.modelfile import Model, load_model
from cttissue.learning.segmenter import Segmenter
from cttissue.threads import thread_count

TAUGHT = ("pancreas-cb-001", "kits-00000_arterial", "cmb-crc-01068")
OTHERS = ("acrin-nsclc-042", "ctc-0518", "4dlung-113", "ccth-a01")
BRUSH_MM, STROKE_MM = 6, 20


class Labelled:
    """A case and its labelled slices."""

    def __init__(self, case: Case) -> None:
        self.scan = Scan(case.volume())
        labels = case.labels("tissues", self.scan.volume)
        assert labels is not None
        self.slices = [k for k, plane in enumerate(labels) if plane.min() < UNLABELLED]
        self.truth = labels[self.slices]

    def label(self, model: Model) -> NDArray:
        return Segmenter(model).label(self.scan, self.slices)


def mean_dice(truths: Sequence[NDArray], answers: Sequence[NDArray]) -> float:
    """Each class's Dice over all the voxels, averaged over the classes."""
    truth, answer = (np.concatenate([each.ravel() for each in arrays])[None] for arrays in (truths, answers))
    return mean_of(each.scores()["dice"] for each in overlaps(truth, answer, TISSUES).values()) or 0


def paint(edits: NDArray, truth: NDArray, wanted: NDArray, pixel_mm: float) -> None:
    """Add a straight stroke through the thickest part of ``wanted``, within the true class there."""
    wanted = np.pad(wanted & (edits == UNLABELLED) & (truth != UNLABELLED), [(0, 0), (1, 1), (1, 1)])
    depth = np.array([ndimage.distance_transform_cdt(plane, "taxicab")[1:-1, 1:-1] for plane in wanted])
    if not depth.any():
        return
    k, y, x = np.unravel_index(depth.argmax(), depth.shape)
    down, across = (np.indices(depth.shape[1:]) - np.reshape([y, x], (2, 1, 1))) * pixel_mm
    strokes = [
        (np.abs(down * c + across * s) <= STROKE_MM / 2) & (np.abs(across * c - down * s) <= BRUSH_MM / 2)
        for c, s in ((np.cos(angle), np.sin(angle)) for angle in np.arange(4) * np.pi / 4)
    ]
    stroke = max(strokes, key=lambda stroke: depth[k][stroke].sum())
    edits[k][stroke & (truth[k] == truth[k, y, x])] = truth[k, y, x]


def whole(scan: Scan, slices: Sequence[int], edits: NDArray) -> NDArray:
    result = np.full(scan.volume.hu.shape, UNLABELLED, np.uint8)
    result[slices] = edits
    return result


@cache
def basic_features(case: Labelled) -> NDArray:
    planes = case.scan.volume.hu[case.slices].astype(np.float32)
    return np.array([multiscale_basic_features(plane, sigma_min=1, sigma_max=16) for plane in planes])


def three_answers(base: Model, case: Labelled, edits: NDArray) -> tuple[Model, dict[str, NDArray]]:
    features, painted = basic_features(case), edits != UNLABELLED
    forest = RandomForestClassifier(50, max_depth=10, n_jobs=thread_count(), random_state=0)
    forest.fit(features[painted], edits[painted])
    corrected, alone = (
        retrain(each, case.scan, whole(case.scan, case.slices, edits), TISSUES) for each in (base, None)
    )
    generic = forest.predict(features.reshape(-1, features.shape[-1])).reshape(edits.shape)
    return corrected, {"corrected": case.label(corrected), "strokes alone": case.label(alone), "scikit-image": generic}


def curves(base: Model, cases: dict[str, Case], counts: Sequence[int], taught: int) -> None:
    """The first strokes go one to a class. Each further one goes to the largest error of the three methods in turn."""
    others = [Labelled(cases[name]) for name in OTHERS]
    before = mean_dice([case.truth for case in others], [case.label(base) for case in others])
    scores: dict[int, list[dict[str, float]]] = {count: [] for count in counts}
    for case in (Labelled(cases[name]) for name in TAUGHT[:taught]):
        edits, pixel_mm = np.full_like(case.truth, UNLABELLED), case.scan.volume.spacing_mm[1]
        wanted, uncorrected = [case.truth == value for value in range(len(TISSUES) + 1)], case.label(base)
        for first, count in zip([0, *counts], counts, strict=False):
            for index in range(count - first):
                paint(edits, case.truth, wanted[index % len(wanted)], pixel_mm)
            model, answers = three_answers(base, case, edits)
            wanted = [answer != case.truth for answer in answers.values()]
            unpainted = np.where(edits == UNLABELLED, case.truth, UNLABELLED)
            row = {name: mean_dice([unpainted], [each]) for name, each in ({"base": uncorrected} | answers).items()}
            after = mean_dice([other.truth for other in others], [other.label(model) for other in others])
            scores[count].append(row | {"loss": before - after})
    table = [
        {"strokes": count}
        | {name: np.mean([row[name] for row in rows]) for name in rows[0] if name != "loss"}
        | {"worst loss on others": max(row["loss"] for row in rows)}
        for count, rows in scores.items()
    ]
    print(f"Mean Dice of six tissues on the unpainted voxels of {taught} scans\n{text_table(table)}")


def liver(case: Case) -> tuple[Scan, list[int], NDArray]:
    """A scan, every 15 mm of it, and where its liver is on those."""
    scan, names = Scan(case.volume()), json.loads((case.folder / "organs.json").read_bytes())
    organs = [LabelClass(int(value), name, name, (0, 0, 0)) for value, name in names.items()]
    label, slices = class_named("liver", organs), slice(None, None, round(15 / scan.volume.spacing_mm[0]))
    assert label
    mask = read_labels(case.folder / "organs.nii.gz", scan.volume, organs)[slices] == label.value
    return scan, list(range(len(scan.volume.hu))[slices]), mask


def added_class(base: Model, cases: dict[str, Case]) -> None:
    """Teach the liver. After the first, each stroke goes to the largest error, as liver or as the base's label."""
    scans = liver(cases["ccth-a01"]), liver(cases["totalseg-example"])
    (scan, slices, mask), label = scans[0], LabelClass(len(TISSUES) + 1, "liver", "Liver", (0, 0, 0))
    truth = np.where(mask, np.uint8(label.value), Segmenter(base).label(scan, slices))
    edits, wanted, table = np.full_like(truth, UNLABELLED), mask, []
    for count in range(1, 9):
        paint(edits, truth, wanted, scan.volume.spacing_mm[1])
        segmenter = Segmenter(retrain(base, scan, whole(scan, slices, edits), [label]))
        wanted = (segmenter.label(scan, slices) == label.value) != mask
        if count in (1, 2, 4, 8):
            found = [(segmenter.label(each, ks) == label.value, true) for each, ks, true in scans]
            this, following = (2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in found)
            table.append({"strokes": count, "this scan": this, "next scan": following})
    print(f"\nDice of the liver as an added class\n{text_table(table)}")


def timing(base: Model, case: Case, slices: int) -> None:
    """After a first labelling, as in Slicer, on a scan enlarged to 512 × 512 pixels."""
    volume = case.volume()
    shape = np.array([slices, 512, 512])
    hu = volume.hu[np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, volume.hu.shape, strict=True)))]
    scan = Scan(Volume.from_array(hu, volume.affine * [*(volume.hu.shape / shape)[::-1], 1]))
    k, labels = slices // 2, Segmenter(base).label(scan)
    edits = np.full_like(labels, UNLABELLED)
    for value in (2, 3, 4):  # Changes from the commonest labels leave the correction stage most to look at.
        paint(edits[k : k + 1], labels[k : k + 1] + 1, labels[k : k + 1] == value, scan.volume.spacing_mm[1])
    with tempfile.TemporaryDirectory() as folder:
        start, cpu = time.perf_counter(), time.process_time()
        retrain(base, scan, edits).save(Path(folder) / "model")
        segmenter = Segmenter(load_model(Path(folder) / "model", "tissues"))
    for what, chosen in (("the updated slice", [k]), (f"all {slices} slices", None)):
        segmenter.label(scan, chosen)
        print(f"From Retrain to {what}: {time.perf_counter() - start:.2f} s ({time.process_time() - cpu:.2f} s of CPU)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data" / "trunk")
    parser.add_argument("--model", help="the base; by default the shipped one")
    parser.add_argument("--strokes", type=int, nargs="+", default=[7, 14, 28, 56])
    parser.add_argument("--taught", type=int, choices=(1, 2, 3), default=2, help="how many scans get strokes")
    parser.add_argument("--slices", type=int, default=300)
    options = parser.parse_args()
    base, cases = load_model(options.model, "tissues"), {case.name: case for case in find_cases(options.data)}
    curves(base, cases, options.strokes, options.taught)
    added_class(base, cases)
    print(f"\nOn {thread_count()} threads")
    timing(base, cases["pancreas-cb-001"], options.slices)


if __name__ == "__main__":
    main()

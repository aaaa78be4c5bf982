"""Time the tissue paper's recipe: training on a folder of cases, and labelling a 512 × 512 scan.

python -m benchmarks.paper_recipe [--data ../shared/data/trunk] [--full] [--score]
"""

import argparse
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cttissue.classes import TISSUES
from cttissue.features.scan import Scan
from cttissue.imaging.volume import Volume
from cttissue.learning.cases import FOLDS, Case, find_cases, folds
from cttissue.learning.metrics import mean_of, text_table
from cttissue.learning.modelfile import Model
from cttissue.learning.segmenter import Segmenter
from cttissue.learning.training import labelled_cases
from cttissue.reports.evaluation import evaluate_tissues
from cttissue.threads import thread_count
from cttissue.tissues import paper

SIDE, SLICE_MM = 512, 1.5


@contextmanager
def timed(name: str) -> Iterator[None]:
    """Print what a block took, and the process's peak memory so far."""
    start, start_cpu = time.perf_counter(), time.process_time()
    yield
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    wall, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    print(f"{name}: {wall:.0f} s, {cpu:.0f} s of CPU, peak {peak_mb} MB", flush=True)


def long_scan(cases: list[Case], slices: int) -> Volume:
    """The first scan of 512 × 512 pixels, with its slices repeated up and down."""
    volume = next(volume for case in cases if (volume := case.volume()).hu.shape[1:] == (SIDE, SIDE))
    slice_mm, row_mm, column_mm = volume.spacing_mm
    there_and_back = np.concatenate([volume.hu, volume.hu[::-1]])
    hu = there_and_back.take((np.arange(slices) * SLICE_MM / slice_mm).astype(int), 0, mode="wrap")
    return Volume.from_array(hu, np.diag([column_mm, row_mm, SLICE_MM, 1]))


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="../shared/data/trunk", help="a folder of labelled cases")
    parser.add_argument("--full", action="store_true", help="every case and 300 slices, not 6 cases and 48 slices")
    parser.add_argument("--score", action="store_true", help="also score each fold of patients, left out in turn")
    options = parser.parse_args()
    every = labelled_cases(find_cases(options.data), "tissues")
    cases, per_class, length = (every, paper.PER_CLASS, 300) if options.full else (every[:6], 2000, 48)

    def train(slices: list[paper.SliceSample]) -> Model:
        forests = paper.fit_forests(paper.balance(slices, per_class))
        print(f"  Selected {len(forests.first.features)} and {len(forests.second.features) - 1} features", flush=True)
        return Model("tissues", "paper", TISSUES, tuple(forests.to_stages()))

    with timed(f"Training on {len(cases)} cases, {per_class} voxels a class, {thread_count()} threads"):
        slices = paper.sample_cases(cases, per_class)
        model = train(slices)
    scan = Scan(long_scan(every, length))
    with timed(f"Labelling {SIDE} × {SIDE} × {length}"):
        Segmenter(model).label(scan)

    if options.score:
        fold_of = dict(zip(cases, folds(cases), strict=True))
        models = [train([each for each in slices if fold_of[each.case] != fold]) for fold in range(FOLDS)]
        evaluation = evaluate_tissues(cases, model=lambda case: models[fold_of[case]])
        print(text_table(evaluation.tables()["summary"]))
        print(f"Mean Dice {mean_of(scores['dice'] for scores in evaluation.pooled.values()):.3f}")


if __name__ == "__main__":
    main()

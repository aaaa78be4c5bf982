"""The default recipe: networks by fold, then a forest on their answers for patients that they have not seen."""

from collections.abc import Sequence
from pathlib import Path

from cttissue.errors import InputError
from cttissue.features.network import Network
from cttissue.features.scan import Scan
from cttissue.learning.cases import CLASSES, Case, Kind, folds
from cttissue.learning.modelfile import Stage
from cttissue.learning.networks import edges, segmentation
from cttissue.learning.networks.folds import Networks, train_by_fold
from cttissue.learning.segmenter import network_stage
from cttissue.learning.training import is_labelled, labelled_slices
from cttissue.progress import Progress, part, silent

STEPS = 4500
"""For each of the four networks. A step takes about a sixth of a second on one core."""
MIRRORED = {"tissues": False, "composition": True}
"""Asking the network twice costs nothing on one slice, and seconds on a whole scan."""


def slice_examples(cases: Sequence[Case], progress: Progress = silent) -> list[tuple[int, segmentation.Example]]:
    """Every labelled slice with its fold. A network learns from tissue and composition labels alike."""
    examples = []
    for index, (case, fold) in enumerate(zip(cases, folds(cases), strict=True)):
        progress(index / len(cases), "Reading the cases")
        if any(map(case.label_file, CLASSES)):
            scan = Scan(case.volume())
            maps = [case.labels(kind, scan.volume) for kind in CLASSES]
            for k in labelled_slices(*maps):
                planes = (labels[k] if labels is not None and is_labelled(labels[k]) else None for labels in maps)
                examples.append((fold, segmentation.example(scan, k, *planes)))
    return examples


def unseen_samples(
    cases: Sequence[Case], kind: Kind, networks: Networks, progress: Progress = silent
) -> list[tuple[int, edges.Rows]]:
    """Training rows with their folds, each from the network that has not seen its patient."""
    unseen = [Network(onnx, mirrored=MIRRORED[kind]) for onnx in networks.by_fold]
    labelled = [(case, fold) for case, fold in zip(cases, folds(cases), strict=True) if case.label_file(kind)]
    samples = []
    for index, (case, fold) in enumerate(labelled):
        progress(index / len(labelled), "Sampling voxels")
        scan = Scan(case.volume())
        labels = case.labels(kind, scan.volume)
        assert labels is not None
        if labelled_slices(labels):
            samples.append((fold, edges.sample_scan(scan, labels, unseen[fold], kind, edges.ROWS // len(labelled))))
    if not any(len(values) for _, (_, values) in samples):
        raise InputError(f"No {kind} file labels any voxel of the body. Check that they are not empty.")
    return samples


def segmenter_stages(
    samples: Sequence[tuple[int, edges.Rows]], kind: Kind, networks: Networks, left_out: int | None
) -> list[Stage]:
    """The network and the forest of the final model, or of the one that has not learnt from a fold."""
    onnx = networks.without(left_out)
    rows = edges.join([rows for fold, rows in samples if fold != left_out])
    return [
        network_stage(onnx, "anatomy", mirrored=MIRRORED[kind]),
        edges.fit_forest(rows, edges.default_features(Network(onnx), kind)).to_stage("labels"),
    ]


def train_segmenter(
    cases: Sequence[Case], kind: Kind, steps: int, checkpoints: Path | None = None, progress: Progress = silent
) -> list[Stage]:
    """All of the recipe."""
    examples, untrained = slice_examples(cases, part(progress, 0, 0.02)), segmentation.new_network()
    networks = train_by_fold(segmentation.train, untrained, examples, steps, checkpoints, part(progress, 0.02, 0.95))
    return segmenter_stages(unseen_samples(cases, kind, networks, part(progress, 0.95, 0.98)), kind, networks, None)

"""Rebuild the shipped tissue and L3 models, and beside them the models of each fold that validate.py scores.

    python -m training.segmenters TRUNK [--more FOLDER] [--work FOLDER]

Stopped, it goes on from its checkpoints.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cttissue.classes import COMPOSITION, TISSUES
from cttissue.cli.progress import progress_bar
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.l3 import level_training
from cttissue.learning.cases import FOLDS, Case
from cttissue.learning.modelfile import SHIPPED, Model
from cttissue.learning.networks import recipe, segmentation
from cttissue.learning.networks.folds import Networks, train_by_fold
from cttissue.learning.segmenter import network_stage
from cttissue.learning.training import labelled_cases, summarise
from cttissue.progress import Progress, part, silent
from training.cases import assemble, options

ANATOMY_STEPS = 9000
LEVEL_STEPS = 2400
PHANTOM_SLICES = 6
EVERY_FOLD = -1


def train_levels(cases: Sequence[Case], work: Path, progress: Progress = silent) -> Networks:
    """The level networks. The demo's phantom joins their training, in every fold, and is never scored."""
    phantom = torso_phantom()
    examples = [
        *level_training.spine_examples(cases),
        (EVERY_FOLD, level_training.example(Scan(phantom.volume), phantom.levels)),
    ]
    untrained = level_training.new_network()
    return train_by_fold(level_training.train, untrained, examples, LEVEL_STEPS, work / "levels", progress)


def anatomy_examples(cases: Sequence[Case]) -> list[tuple[int, segmentation.Example]]:
    """The labelled slices, and likewise a few of the phantom."""
    phantom = torso_phantom()
    scan, slices = Scan(phantom.volume), np.linspace(10, len(phantom.tissues) - 10, PHANTOM_SLICES).astype(int)
    drawn = [segmentation.example(scan, k, phantom.tissues[k], None) for k in slices]
    return [*recipe.slice_examples(cases), *((EVERY_FOLD, example) for example in drawn)]


def save_models(cases: Sequence[Case], anatomy: Networks, levels: Networks, work: Path) -> None:
    """Fit the forests. Both jobs read the same U-Net, which has a head for each."""
    tissues, composition = (recipe.unseen_samples(cases, kind, anatomy) for kind in ("tissues", "composition"))
    for fold in (None, *range(FOLDS)):
        folder, name = (SHIPPED, "default") if fold is None else (work / f"fold-{fold}", f"fold-{fold}")
        stages = recipe.segmenter_stages(tissues, "tissues", anatomy, fold)
        summary = summarise(labelled_cases(cases, "tissues"), "default")
        Model("tissues", name, TISSUES, tuple(stages), summary).save(folder / "tissues.cttissue")
        stages = recipe.segmenter_stages(composition, "composition", anatomy, fold)
        stages.append(network_stage(levels.without(fold), "levels"))
        Model("l3", name, COMPOSITION, tuple(stages), summarise(cases, "default")).save(folder / "l3.cttissue")


def main() -> None:
    chosen = options(__doc__)
    cases = assemble(chosen.trunk, chosen.more, chosen.work / "cases")
    with progress_bar() as progress:
        levels = train_levels(cases, chosen.work, part(progress, 0, 0.3))
        examples, untrained = anatomy_examples(cases), segmentation.new_network()
        anatomy = train_by_fold(
            segmentation.train, untrained, examples, ANATOMY_STEPS, chosen.work / "anatomy", part(progress, 0.3, 0.95)
        )
        progress(0.95, "Fitting the forests")
        save_models(cases, anatomy, levels, chosen.work)


if __name__ == "__main__":
    main()

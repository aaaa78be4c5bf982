"""Training an L3 model."""

from pathlib import Path

import numpy as np

from cttissue.classes import COMPOSITION, UNLABELLED
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.files import PathLike, check_writable
from cttissue.imaging.formats import refusing
from cttissue.l3.corrected import check_labels
from cttissue.l3.flags import SAT, VAT
from cttissue.learning.cases import Case, find_cases
from cttissue.learning.corrected_cases import train_on_base
from cttissue.learning.modelfile import Model, ModelSource, Stage, load_model
from cttissue.learning.segmenter import network_stage
from cttissue.learning.strokes import evenly
from cttissue.learning.training import check_recipe, checkpoints_for, labelled_cases, summarise
from cttissue.progress import Progress, part, silent

CHECKED_SLICES = 3
FEWEST_SPINES = 10
"""With levels marked in fewer scans than this, a new model keeps the shipped level finder."""


def train_l3(
    data: PathLike,
    output: PathLike,
    *,
    base: ModelSource = None,
    recipe: str | None = None,
    weights: PathLike | None = None,
    steps: int | None = None,
    progress: Progress = silent,
) -> Model:
    """Train on a folder of cases with ``composition`` labels or ``levels.json``, and save the model as ``output``.

    ``recipe`` may be ``"paper"``, for the published method, whose VGG-11 starts from the file of ImageNet ``weights``.
    ``steps`` is the length of each network's training.
    With ``base``, a model or ``"default"``, no network is trained: the labels are learnt as corrections to it.
    """
    check_recipe(recipe, base, steps)
    if weights is not None and recipe != "paper":
        raise InputError("Only the paper's VGG-11 starts from ImageNet weights. Add --recipe paper, or leave them out.")
    output = check_writable(output)
    cases = find_cases(data)
    labelled = labelled_cases(cases, "composition")
    for case in labelled:
        _check_case(case)
    if base is not None:
        return train_on_base("l3", data, output, base, progress)
    from cttissue.learning.networks.recipe import STEPS, train_segmenter

    with checkpoints_for(output, cases, (recipe, weights, steps)) as checkpoints:
        summary, steps = summarise(labelled, recipe or "default"), steps or STEPS
        if recipe == "paper":
            from cttissue.l3.paper import train_stages

            stages = train_stages(cases, weights, steps, checkpoints, progress)
            summary["imagenet_weights"] = weights is not None
        else:
            stages = train_segmenter(labelled, "composition", steps, checkpoints, part(progress, 0, 0.8))
            own = _level_finder(cases, steps, checkpoints, part(progress, 0.8, 1))
            stages += [own] if own else [stage for stage in load_model(None, "l3").stages if stage.role == "levels"]
            summary["level_finder"] = "trained" if own else "shipped"
        model = Model("l3", output.stem, COMPOSITION, tuple(stages), summary)
        model.save(output)
    return model


def _check_case(case: Case) -> None:
    """Refuse labels whose whole slices would teach a model wrongly: renumbered ones, or a tracing of muscle alone."""
    scan = Scan(case.volume())
    try:
        labels = case.labels("composition", scan.volume)
    except InputError:
        return  # they may hold classes of the user's own; if not, the trainer refuses them
    assert labels is not None
    whole = [k for k, image in enumerate(labels) if 0 < image.max() < UNLABELLED]
    with refusing(case.folder):
        for k in evenly(whole, CHECKED_SLICES):
            check_labels(labels[k], scan.volume.hu[k], scan.body_mask(k))
        if whole and not np.isin(labels[whole], (SAT, VAT)).any():
            raise InputError(
                "Its labels have no subcutaneous or visceral fat, so the model would learn that fat is background. "
                "Label the fats too, or give the voxels that are not labelled the value 255."
            )


def _level_finder(cases: list[Case], steps: int, checkpoints: Path, progress: Progress) -> Stage | None:
    from cttissue.l3 import level_training

    spines = [case for case in cases if len(case.levels()) > 1]
    if len(spines) < FEWEST_SPINES:
        return None
    examples = [example for _, example in level_training.spine_examples(spines)]
    network, checkpoint = level_training.new_network(), checkpoints / "levels.pt"
    onnx = level_training.train(network, examples, steps, checkpoint=checkpoint, progress=progress)
    return network_stage(onnx, "levels")

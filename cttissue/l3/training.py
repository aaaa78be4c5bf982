"""Training an L3 model."""

from cttissue.classes import COMPOSITION
from cttissue.files import PathLike, check_writable
from cttissue.learning.cases import find_cases
from cttissue.learning.modelfile import Model, load_model
from cttissue.learning.segmenter import network_stage
from cttissue.learning.training import checkpoints_for, labelled_cases, summarise
from cttissue.progress import Progress, part, silent

FEWEST_SPINES = 10
"""With levels marked in fewer scans than this, a new model keeps the shipped level finder."""


def train_l3(data: PathLike, output: PathLike, *, steps: int | None = None, progress: Progress = silent) -> Model:
    """Train on a folder of cases with ``composition`` labels or ``levels.json``, and save the model as ``output``.

    ``steps`` is the length of each network's training.
    """
    output = check_writable(output)
    cases = find_cases(data)
    labelled, spines = labelled_cases(cases, "composition"), [case for case in cases if len(case.levels()) > 1]
    from cttissue.l3 import level_training
    from cttissue.learning.networks.recipe import STEPS, train_segmenter

    with checkpoints_for(output, cases, steps) as checkpoints:
        stages = train_segmenter(labelled, "composition", steps or STEPS, checkpoints, part(progress, 0, 0.8))
        own_levels = len(spines) >= FEWEST_SPINES
        if own_levels:
            examples = [example for _, example in level_training.spine_examples(spines)]
            onnx = level_training.train(
                level_training.new_network(),
                examples,
                steps or STEPS,
                checkpoint=checkpoints / "levels.pt",
                progress=part(progress, 0.8, 1),
            )
            stages.append(network_stage(onnx, "levels"))
        else:
            stages += [stage for stage in load_model(None, "l3").stages if stage.role == "levels"]
        summary = summarise(labelled, "default") | {"level_finder": "trained" if own_levels else "shipped"}
        model = Model("l3", output.stem, COMPOSITION, tuple(stages), summary)
        model.save(output)
    return model

"""Training a tissue model."""

from cttissue.classes import TISSUES
from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable
from cttissue.learning.cases import find_cases
from cttissue.learning.corrected_cases import train_on_base
from cttissue.learning.modelfile import Model, ModelSource
from cttissue.learning.training import check_recipe, checkpoints_for, labelled_cases, summarise
from cttissue.progress import Progress, silent


def train_tissues(
    data: PathLike,
    output: PathLike,
    *,
    base: ModelSource = None,
    recipe: str | None = None,
    steps: int | None = None,
    progress: Progress = silent,
) -> Model:
    """Train on a folder of cases with ``tissues`` labels, and save the model as ``output``.

    ``recipe`` may be ``"paper"``, for the published method, which needs no torch.
    ``steps`` is the length of each network's training.
    With ``base``, a model or ``"default"``, no network is trained: the labels are learnt as corrections to it.
    """
    check_recipe(recipe, base, steps)
    if recipe == "paper" and steps:
        raise InputError("The tissue paper's recipe trains no network. Leave out --steps.")
    if base is not None:
        return train_on_base("tissues", data, output, base, progress)
    output = check_writable(output)
    cases = labelled_cases(find_cases(data), "tissues")
    with checkpoints_for(output, cases, steps) as checkpoints:
        if recipe == "paper":
            from cttissue.tissues.paper import train_stages

            stages = train_stages(cases, progress)
        else:
            from cttissue.learning.networks.recipe import STEPS, train_segmenter

            stages = train_segmenter(cases, "tissues", steps or STEPS, checkpoints, progress)
        model = Model("tissues", output.stem, TISSUES, tuple(stages), summarise(cases, recipe or "default"))
        model.save(output)
    return model

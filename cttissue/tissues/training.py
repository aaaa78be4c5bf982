"""Training a tissue model."""

from cttissue.classes import TISSUES
from cttissue.files import PathLike, check_writable
from cttissue.learning.cases import find_cases
from cttissue.learning.modelfile import Model
from cttissue.learning.training import checkpoints_for, labelled_cases, summarise
from cttissue.progress import Progress, silent


def train_tissues(data: PathLike, output: PathLike, *, steps: int | None = None, progress: Progress = silent) -> Model:
    """Train on a folder of cases with ``tissues`` labels, and save the model as ``output``.

    ``steps`` is the length of each network's training.
    """
    output = check_writable(output)
    cases = labelled_cases(find_cases(data), "tissues")
    from cttissue.learning.networks.recipe import STEPS, train_segmenter

    with checkpoints_for(output, cases, steps) as checkpoints:
        stages = train_segmenter(cases, "tissues", steps or STEPS, checkpoints, progress)
        model = Model("tissues", output.stem, TISSUES, tuple(stages), summarise(cases, "default"))
        model.save(output)
    return model

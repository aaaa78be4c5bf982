"""One network for each fold of patients and a final one, so that a forest can learn from answers on unseen patients."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from cttissue.errors import InputError
from cttissue.learning.cases import FOLDS
from cttissue.progress import Progress, part, silent


@dataclass(frozen=True)
class Networks:
    """As ONNX: ``by_fold[n]`` has seen no patient of fold ``n``, and ``final`` has seen all."""

    by_fold: list[bytes]
    final: bytes

    def without(self, fold: int | None) -> bytes:
        """The network that has not seen this fold; for None, the final one."""
        return self.final if fold is None else self.by_fold[fold]


def train_by_fold(
    train: Callable[..., bytes],
    untrained: nn.Module,
    examples: Sequence[tuple[int, Any]],
    steps: int,
    checkpoints: Path | None = None,
    progress: Progress = silent,
) -> Networks:
    """Run ``train`` on (fold, example) pairs. The final network goes on from the last fold's, on every example."""
    if len({fold for fold, _ in examples}) < 2:
        raise InputError(
            "Training from scratch needs labelled scans of at least three patients. "
            "Add cases, or give `--base default` to learn on top of the shipped model."
        )
    trained, network = [], untrained
    for left_out in range(FOLDS + 1):
        network = deepcopy(untrained) if left_out < FOLDS else network
        chosen = [example for fold, example in examples if fold != left_out]
        checkpoint = checkpoints and checkpoints / f"{left_out}.pt"
        share = part(progress, left_out / (FOLDS + 1), (left_out + 1) / (FOLDS + 1))
        trained.append(train(network, chosen, steps, checkpoint=checkpoint, progress=share))
    return Networks(trained[:-1], trained[-1])

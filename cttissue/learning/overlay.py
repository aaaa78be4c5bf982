"""The tissue paper's two stages: a second forest, for a few classes, laid over the first."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cttissue.learning.forest import Forest
from cttissue.learning.modelfile import Stage

OVERLAY = "overlay"
"""The role of the second forest's stage."""


class Overlay:
    """Answers as one forest does. The second forest's 0 stands for all the classes that it does not know."""

    def __init__(self, first: Forest, second: Forest) -> None:
        self.first, self.second = first, second
        self.features = tuple(dict.fromkeys((*first.features, *second.features)))
        self.classes = first.classes
        if not set(second.classes.tolist()) <= {0, *first.classes.tolist()}:
            raise ValueError("its second forest votes for classes that the first lacks")

    def to_stages(self) -> list[Stage]:
        """As stages of a model."""
        return [self.first.to_stage("labels"), self.second.to_stage(OVERLAY)]

    def votes(self, rows: NDArray, *, exact: bool = True) -> NDArray[np.int32]:
        """The first forest's."""
        return self.first.votes(columns(rows, self.features, self.first.features), exact=exact)

    def predict(self, rows: NDArray, *, exact: bool = True) -> NDArray:
        """The second forest's class where it gives one, and elsewhere the first's."""
        labels = self.classes[self.votes(rows, exact=exact).argmax(1)]
        over = self.second.predict(columns(rows, self.features, self.second.features), exact=exact)
        return np.where(over == 0, labels, over)


def columns(rows: NDArray, names: Sequence[str], wanted: Sequence[str]) -> NDArray:
    """Some of the named columns."""
    return rows.take([names.index(name) for name in wanted], 1)

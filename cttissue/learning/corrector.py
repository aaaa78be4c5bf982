"""The correction stage: a small forest that overrules a frozen base where it is sure, and near what it was taught."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cttissue.features.kernels import Image, compiled
from cttissue.learning.forest import Forest
from cttissue.learning.modelfile import Stage, refusing_damage

CORRECTIONS = "corrections"
KEEP = 255
"""The answer that leaves the base's label as it is."""
OUTSIDE = 255
"""Stands for the base's label where the body mask kept it from looking."""
SURE = 0.6
"""The share of the trees that must want a change."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Corrected voxels, each of which vouches for the same change at voxels with features like its own."""

    rows: Image
    was: NDArray[np.uint8]
    now: NDArray[np.uint8]
    reach: Image
    """How far the features may be from the example's, in ``units``."""
    units: Image

    @cached_property
    def changes(self) -> list[tuple[int, int]]:
        """Each pair of the base's label and the user's."""
        return sorted(set(zip(self.was.tolist(), self.now.tolist(), strict=True)))

    def vouch(self, rows: NDArray, was: NDArray[np.uint8], now: NDArray[np.uint8] | int) -> NDArray[np.bool_]:
        """Which rows are near an example of the change from ``was`` to ``now``."""
        near = np.zeros(len(rows), bool)
        for before, after in self.changes:
            asked = np.flatnonzero((was == before) & (now == after))
            own = (self.was == before) & (self.now == after)
            near[asked] = _within(rows[asked] / self.units, self.rows[own] / self.units, self.reach[own])
        return near


@dataclass(frozen=True, eq=False)
class Corrector:
    """The forest reads a voxel's features and, last, the base's label. It answers with a label or ``KEEP``."""

    forest: Forest
    examples: Examples

    @property
    def features(self) -> Sequence[str]:
        """The names of the columns of ``rows``."""
        return self.forest.features[:-1]

    def votes(self, rows: Image, was: NDArray[np.uint8], *, exact: bool = True) -> NDArray[np.int32]:
        """The forest's votes."""
        return self.forest.votes(np.column_stack([rows, was]), exact=exact)

    def changes(self, rows: Image, was: NDArray[np.uint8], *, exact: bool) -> NDArray[np.uint8]:
        """Each row's new label, or ``KEEP``."""
        votes = self.votes(rows, was, exact=exact)
        now = self.forest.classes[votes.argmax(1)].astype(np.uint8)
        kept = votes[:, self.forest.classes == KEEP].sum(1)
        now[kept > (1 - SURE) * votes.sum(1)] = KEEP
        return np.where(self.examples.vouch(rows, was, now), now, np.uint8(KEEP))

    def to_stage(self, **settings: object) -> Stage:
        """As a stage of a model."""
        stage = self.forest.to_stage(CORRECTIONS, **settings)
        stage.arrays.update({f"example_{each.name}": getattr(self.examples, each.name) for each in fields(Examples)})
        return stage

    @classmethod
    def from_stage(cls, stage: Stage) -> "Corrector":
        """Read a stage, and refuse one whose arrays do not fit together."""
        forest = Forest.from_stage(stage)
        with refusing_damage("The model"):
            rows, reach, units = (stage.arrays[f"example_{name}"].astype("f4") for name in ("rows", "reach", "units"))
            was, now = (stage.arrays[f"example_{name}"].astype("u1", casting="safe") for name in ("was", "now"))
            count, width = len(rows), len(forest.features) - 1
            shapes = rows.shape, units.shape, was.shape, now.shape, reach.shape
            if shapes != ((count, width), (width,), (count,), (count,), (count,)) or not (units > 0).all():
                raise ValueError("its corrections are broken")
        return cls(forest, Examples(rows, was, now, reach, units))


@compiled
def _within(rows: Image, examples: Image, reach: Image) -> NDArray[np.bool_]:
    """Neighbouring rows are alike, so each search starts at the example that ended the one before."""
    near, at = np.zeros(len(rows), np.bool_), 0
    for i in range(len(rows)):
        for _ in range(len(examples)):
            squared = np.float32(0)
            for column in range(rows.shape[1]):
                squared += (rows[i, column] - examples[at, column]) ** 2
            if squared <= reach[at] ** 2:
                near[i] = True
                break
            at = at + 1 if at + 1 < len(examples) else 0
    return near

"""Scoring a tissue model against reference labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cttissue.classes import TISSUES
from cttissue.features.scan import Scan
from cttissue.learning.cases import Case
from cttissue.learning.metrics import Overlap, overlaps, text_table
from cttissue.learning.modelfile import Model
from cttissue.learning.segmenter import Segmenter
from cttissue.learning.training import is_labelled


def score_tissues(case: Case, model: Model) -> dict[str, Overlap]:
    """Each class's overlap on the labelled voxels of a case that has tissue labels."""
    volume = case.volume()
    reference = case.labels("tissues", volume)
    assert reference is not None
    slices = [k for k, image in enumerate(reference) if is_labelled(image)]
    answer = Segmenter(model, TISSUES).label(Scan(volume), slices) if slices else np.zeros_like(reference[:0])
    return overlaps(reference[slices], answer, TISSUES)


@dataclass(frozen=True)
class TissueEvaluation:
    """The overlaps of each case, by its name. It prints as tables."""

    cases: dict[str, dict[str, Overlap]]

    @property
    def pooled(self) -> dict[str, dict[str, float | None]]:
        """Each class's scores over the labelled voxels of all cases together."""
        names = dict.fromkeys(name for case in self.cases.values() for name in case)
        return {name: sum((case[name] for case in self.cases.values()), Overlap()).scores() for name in names}

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The rows of each file that is written."""
        return {
            "summary": [{"class": name} | scores for name, scores in self.pooled.items()],
            "cases": [
                {"case": case, "class": name} | overlap.scores() | {"reference_voxels": overlap.both + overlap.missed}
                for case, classes in self.cases.items()
                for name, overlap in classes.items()
            ],
        }

    def __str__(self) -> str:
        dice = [
            {"case": case} | {name: overlap.scores()["dice"] for name, overlap in classes.items()}
            for case, classes in self.cases.items()
        ]
        pooled = text_table(self.tables()["summary"])
        return f"Dice by case\n{text_table(dice)}\n\nPooled over the labelled voxels of {len(dice)} cases\n{pooled}"

"""Scoring an L3 model against reference labels and levels, or against a reviewer's corrections."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import COMPOSITION, UNLABELLED, VERTEBRA_MM, LabelClass
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.l3.choice import Choice, found_slice
from cttissue.l3.level import find_levels
from cttissue.l3.measures import MAIN_MEASURES, measure_slice, within_ranges
from cttissue.learning.cases import Case
from cttissue.learning.metrics import SCORES, Overlap, agreement, mean_of, overlaps, text_table
from cttissue.learning.modelfile import Model
from cttissue.learning.segmenter import Segmenter
from cttissue.learning.training import is_labelled

NEAR_MM = 15
Row = dict[str, Any]


@dataclass(frozen=True)
class SliceScore:
    """The reference's and the model's measures of one slice, and their overlaps where both labels are known."""

    case: str
    slice: int
    at_l3: bool
    reference: dict[str, float | None]
    answer: dict[str, float | None]
    overlaps: dict[str, Overlap] = field(default_factory=dict)

    def rows(self) -> list[Row]:
        """A row for each class."""
        rows = []
        for label in COMPOSITION:
            true, given = (measures[f"{label.name}_area_cm2"] for measures in (self.reference, self.answer))
            rows.append(
                {"case": self.case, "slice": self.slice, "at_l3": self.at_l3, "class": label.name}
                | self.overlaps.get(label.name, Overlap()).scores()
                | {"reference_area_cm2": true, "area_cm2": given}
                | {"area_error_percent": 100 * (given - true) / true if true and given is not None else None}
            )
        return rows


@dataclass(frozen=True)
class LevelScore:
    """Where L3 is and where it was found; None for not in the scan. Errors are positive towards the head."""

    case: str
    reference_slice: float | None
    found_slice: int | None
    error_slices: float | None
    error_mm: float | None
    confidence: float | None


def score_l3(case: Case, model: Model) -> "L3Evaluation":
    """Score the level where the case has ``levels.json``, and the segmentation where it has composition labels."""
    scan, levels = Scan(case.volume()), case.levels()
    slice_mm, true = scan.volume.spacing_mm[0], levels.get("L3")
    reference = case.labels("composition", scan.volume)
    labelled = [] if reference is None else [k for k, image in enumerate(reference) if is_labelled(image)]
    found = _find(scan, model) if levels or len(labelled) > 1 else Choice(next(iter(labelled), None), "L3", None)
    error = None if true is None or found.slice is None else found.slice - true
    level = LevelScore(
        case.name, true, found.slice, error, None if error is None else error * slice_mm, found.confidence
    )

    middle = true if levels else found.slice
    at_l3 = None
    if middle is not None and labelled:
        nearest = min(labelled, key=lambda k: abs(k - middle))
        at_l3 = nearest if abs(nearest - middle) * slice_mm <= VERTEBRA_MM * scan.size / 2 else None
    # Without marked levels, other slices may lie anywhere in the body.
    slices = [k for k in labelled if levels or k == at_l3]
    scores = []
    if reference is not None and slices:
        answers = Segmenter(model, COMPOSITION).label(scan, slices, exact=True)
        traced = [label for label in COMPOSITION if label.value in reference[labelled]]  # many trace the muscle alone
        scores = [
            _score_slice(case.name, scan, k, k == at_l3, reference[k], answer, traced)
            for k, answer in zip(slices, answers, strict=True)
        ]
    return L3Evaluation(tuple(scores), (level,) if levels else ())


def score_review(name: str, result: dict[str, Any]) -> "L3Evaluation":
    """Score the model's own answer, which a ``result.json`` keeps, against the reviewed one that it reports."""
    automatic, k = result["automatic"], result["slice"]
    slices, mm = [None if automatic[key] is None else automatic[key] - result[key] for key in ("slice", "position_mm")]
    reviewed, answer = ({key: measures[key] for key in MAIN_MEASURES} for measures in (result, automatic))
    reviewed = {key: None if key.endswith("_cm2") and not value else value for key, value in reviewed.items()}
    return L3Evaluation(
        (SliceScore(name, k, True, reviewed, answer),), (LevelScore(name, k, automatic["slice"], slices, mm, None),)
    )


def _find(scan: Scan, model: Model) -> Choice:
    try:
        return found_slice(scan.volume, find_levels(scan, model), "L3", scan.size)
    except InputError:  # A scan that the finder refuses counts against it.
        return Choice(None, "L3", None)


def _score_slice(
    case: str, scan: Scan, k: int, at_l3: bool, reference: NDArray, answer: NDArray, traced: list[LabelClass]
) -> SliceScore:
    hu, pixel_cm2 = scan.volume.hu[k], scan.volume.pixel_cm2
    unlabelled = reference == UNLABELLED
    reference, answer = (np.where(unlabelled, UNLABELLED, within_ranges(labels, hu)) for labels in (reference, answer))
    true, given = (asdict(measure_slice(hu, labels, pixel_cm2)) for labels in (reference, answer))
    true |= {f"{label.name}_area_cm2": None for label in COMPOSITION if label not in traced}
    return SliceScore(case, k, at_l3, true, given, overlaps(reference[None], answer[None], traced))


@dataclass(frozen=True)
class L3Evaluation:
    """The scores of some cases. Adding joins two, and it prints as tables."""

    slices: tuple[SliceScore, ...] = ()
    levels: tuple[LevelScore, ...] = ()

    def __add__(self, other: "L3Evaluation") -> "L3Evaluation":
        return L3Evaluation(self.slices + other.slices, self.levels + other.levels)

    def means(self, *, only_l3: bool = True) -> list[Row]:
        """For each class, the mean over slices of each score and of the area error's size."""
        rows = [row for score in self.slices if score.at_l3 or not only_l3 for row in score.rows()]
        means = []
        for label in COMPOSITION if rows else ():
            own = [row for row in rows if row["class"] == label.name and row["reference_area_cm2"] is not None]
            errors = (row["area_error_percent"] and abs(row["area_error_percent"]) for row in own)
            scores = {name: mean_of(row[name] for row in own) for name in SCORES}
            means.append({"class": label.name, "slices": len(own)} | scores | {"area_error_percent": mean_of(errors)})
        return means

    def pairs(self) -> dict[str, NDArray]:
        """For each main measure that two or more L3 slices have: (slices, 2), the reference's value and the model's."""
        found = {}
        for name in MAIN_MEASURES:
            pairs = [(score.reference[name], score.answer[name]) for score in self.slices if score.at_l3]
            found[name] = np.array([pair for pair in pairs if None not in pair])
        return {name: pairs for name, pairs in found.items() if len(pairs) > 1}

    def level_summary(self) -> Row:
        """How far off L3 was found. A scan whose L3 was missed counts as not near."""
        with_l3 = [level for level in self.levels if level.reference_slice is not None]
        found = [(level.error_mm, level.error_slices) for level in with_l3 if level.found_slice is not None]
        errors = np.abs(np.array(found, float)).reshape(-1, 2)
        summary: Row = {"scans_with_l3": len(with_l3), "missed": len(with_l3) - len(errors)}
        for name, summarise in ("median", np.median), ("mean", np.mean), ("worst", np.max):
            mm, slices = summarise(errors, axis=0).astype(float).tolist() if len(errors) else (None, None)
            summary |= {f"{name}_error_mm": mm, f"{name}_error_slices": slices}
        summary[f"within_{NEAR_MM}_mm_percent"] = (
            100 * float((errors[:, 0] <= NEAR_MM).sum()) / len(with_l3) if with_l3 else None
        )
        without = [level.found_slice is None for level in self.levels if level.reference_slice is None]
        return summary | {"scans_without_l3": len(without), "rightly_refused": sum(without)}

    def tables(self) -> dict[str, list[Row]]:
        """The rows of each file that is written."""
        return {
            "summary": self.means(),
            "cases": [row for score in self.slices for row in score.rows()],
            "agreement": [{"measure": name} | asdict(agreement(pairs)) for name, pairs in self.pairs().items()],
            "levels": [asdict(level) for level in self.levels],
            "level_summary": [self.level_summary()] if self.levels else [],
        }

    def __str__(self) -> str:
        tables = self.tables()
        others = any(not score.at_l3 for score in self.slices)
        sections = (
            ("Level of L3 by case", tables["levels"], 2),
            (
                "Level of L3",
                [{"figure": name, "value": value} for row in tables["level_summary"] for name, value in row.items()],
                1,
            ),
            ("Mean over all labelled slices", self.means(only_l3=False) if others else [], 3),
            ("Mean over the L3 slices", tables["summary"], 3),
            ("Agreement at L3: model minus reference, and ICC(2,1) with its 95% limits", tables["agreement"], 3),
        )
        return "\n\n".join(f"{title}\n{text_table(rows, digits)}" for title, rows, digits in sections if rows)

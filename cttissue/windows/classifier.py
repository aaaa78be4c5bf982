"""From a figure to its panels, each with its window."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cttissue.errors import InputError
from cttissue.learning.modelfile import ModelSource, load_model, refusing_damage
from cttissue.learning.svm import Svm
from cttissue.windows.features import describe
from cttissue.windows.panels import MIN_SIDE, Box, find_panels, unframed
from cttissue.windows.pictures import TooLargeError, as_picture
from cttissue.windows.region import BINS, Clustering, SoftTissue, find_soft_tissue

BONE, NOT_BONE, NOT_CT = "bone", "not_bone", "not_ct"
WINDOWS = (BONE, "brain", "soft_tissue", "lung")
ANSWERS = (*WINDOWS, NOT_CT)
"""Those of the default recipe. The paper's knows only ``bone`` and ``not_bone`` among windows."""

SHARPNESS = 2.0
"""Turns margins into probabilities. Chosen so that confidence matches accuracy in cross-validation."""
GATE_LEAD = -0.1
"""Added to the margin of ``not_ct``, since a slice should seldom be turned away."""
UNSTATED_BONE_LEAD = 0.4
"""Added to the margin of bone by a model that states no lead of its own."""
BLANK_CONTRAST = 0.03
MAX_PANELS = 200


@dataclass(frozen=True, eq=False)
class Panel:
    """One panel of a figure. A single figure is one panel, whose box is the whole picture."""

    box: Box
    window: str
    confidence: float
    picture: Image.Image
    """What the box holds."""
    clustering: Clustering = "k-means"

    @cached_property
    def soft_tissue(self) -> SoftTissue:
        """The steps of the paper's method, worked out when first asked for."""
        return find_soft_tissue(self.picture, self.clustering)

    @property
    def region(self) -> NDArray[np.bool_]:
        """The soft-tissue region, with the rows and columns of the box. Empty for a panel that is not CT."""
        region = self.soft_tissue.region & (self.window != NOT_CT)
        return np.asarray(Image.fromarray(region).resize(self.box.size, Image.Resampling.NEAREST))


class WindowClassifier:
    """A window model, ready for use. One machine tells CT from other pictures; a second tells the window."""

    def __init__(self, model: ModelSource = None) -> None:
        self.model = load_model(model, "window")
        gate, windows = self.model.stage("gate"), self.model.stage("windows")
        if gate is None or windows is None:
            raise InputError(f"The model {self.model.name} lacks one of its stages. Copy it again, or train it again.")
        self.gate, self.windows = Svm.from_stage(gate), Svm.from_stage(windows)
        self.clustering: Clustering = (
            "thresholds" if self.model.summary.get("clustering") == "thresholds" else "k-means"
        )
        self.is_paper = self.windows.features == BINS
        with refusing_damage("The model"):
            self.bone_lead = 0.0 if self.is_paper else float(self.model.summary.get("bone_lead", UNSTATED_BONE_LEAD))
        unknown = {*self.gate.features, *self.windows.features} - {*describe(Image.new("L", (1, 1))), *BINS}
        if unknown:
            raise InputError(
                f"The model {self.model.name} needs the feature {min(unknown)}, which this CTTissue lacks. "
                "Update CTTissue, or train the model again."
            )

    def panels(self, figure: NDArray | Image.Image) -> list[Panel]:
        """The panels of a figure in reading order. An array is (rows from the top, columns[, channels])."""
        picture = as_picture(figure)
        boxes = find_panels(np.asarray(picture.convert("L")))
        if len(boxes) > MAX_PANELS:
            raise TooLargeError(f"The picture has {len(boxes)} panels, more than {MAX_PANELS}. Cut it into parts.")
        answers = [self.answer(picture.crop(box)) for box in boxes]
        if len(boxes) == 1 or all(window == NOT_CT for window, _ in answers):
            boxes, answers = [Box(0, 0, *picture.size)], [min(answers, key=lambda answer: answer[1])]
        return [
            Panel(box, *answer, picture.crop(box), self.clustering) for box, answer in zip(boxes, answers, strict=True)
        ]

    def answer(self, panel: Image.Image) -> tuple[str, float]:
        """The window of one panel, and the confidence in it."""
        statistics = describe(unframed(panel) if self.model.summary.get("unframed") else panel)
        if min(panel.size) < MIN_SIDE or statistics["white"] - statistics["black"] < BLANK_CONTRAST:
            return NOT_CT, 1.0
        if self.is_paper:
            statistics |= zip(BINS, find_soft_tissue(panel, self.clustering).histogram, strict=True)
        return self.decide(statistics)

    def decide(self, statistics: dict[str, float]) -> tuple[str, float]:
        """The answer for a panel with these statistics."""
        not_ct = _probabilities(self.gate, statistics, {NOT_CT: GATE_LEAD})[NOT_CT]
        if not_ct > 0.5:
            return NOT_CT, not_ct
        windows = _probabilities(self.windows, statistics, {BONE: self.bone_lead})
        window = max(windows, key=windows.__getitem__)
        return window, windows[window] * (1 - not_ct)


def _probabilities(svm: Svm, statistics: dict[str, float], leads: dict[str, float]) -> dict[str, float]:
    margins = svm.margins(np.array([[statistics[name] for name in svm.features]]))[0]
    names = svm.classes
    margins += [leads.get(name, 0) for name in names]
    if len(names) == 1:
        names, margins = (*names, f"not_{names[0]}"), np.append(margins, -margins)
    odds = np.exp(SHARPNESS * (margins - margins.max()))
    return dict(zip(names, (odds / odds.sum()).tolist(), strict=True))

"""Train a window model: from labelled figures alone, or from corrected answers on top of another model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable
from cttissue.learning.modelfile import Model, ModelSource
from cttissue.learning.svm import Rows, Svm
from cttissue.progress import Progress, part, silent
from cttissue.threads import in_threads
from cttissue.windows import paper
from cttissue.windows.classifier import NOT_CT, WINDOWS, WindowClassifier
from cttissue.windows.features import NOT_OF_WINDOWS, describe
from cttissue.windows.labelled import HELD_OUT, LabelledFigure, fingerprint, main_panel, read_labelled, window_name
from cttissue.windows.panels import unframed
from cttissue.windows.pictures import as_picture
from cttissue.windows.variants import vary

VARIANTS = 12
"""Of each figure. There are fewer where that would make more than ``MAX_ROWS``, since fitting is quadratic in rows."""
MAX_ROWS = 12_000
COST = 1.5
BONE_LEAD = 0.1
"""Added to the margin of bone, it about evens sensitivity and specificity in cross-validation."""
CORRECTION_COST = 1000.0
"""A panel that the user has labelled must come out as they said, whatever the base model holds."""
WINDOW_GAMMA, GATE_GAMMA = 0.5, 1.0
"""As multiples of 1 over the number of features, each of which is scaled by its standard deviation."""
EMPHASIS = {"colour": 6, "local": 2, "pattern": 2}
"""The weight of these families of features in the distance between panels. The others have 1."""


@dataclass(frozen=True)
class Example:
    """A labelled panel as statistics: first of the panel itself, then of each variant."""

    window: str
    fingerprint: str
    statistics: tuple[dict[str, float], ...]

    @classmethod
    def of(cls, panel: Image.Image, window: str, variants: int = VARIANTS) -> "Example":
        """The same panel always gives the same variants."""
        random = np.random.default_rng(int(digest := fingerprint(panel), 16))
        panel = unframed(panel)
        return cls(window, digest, (describe(panel), *(describe(vary(panel, random)) for _ in range(variants))))


def train_window(
    data: PathLike,
    output: PathLike,
    base: ModelSource = None,
    recipe: str | None = None,
    *,
    progress: Progress = silent,
) -> Model:
    """Train on the figures of ``data`` and write the model to ``output``.

    ``base`` is a model to build on, or ``"default"``; None starts afresh. ``recipe`` may be ``"paper"`` or
    ``"paper-thresholds"``. Without a base, the shipped model still supplies what a picture that is not CT looks like.
    """
    check_recipe(recipe)
    if base is not None and recipe in paper.RECIPES:
        raise InputError("The paper's method learns from the figures alone. Leave out either the base or the recipe.")
    output = check_writable(output)
    known = WindowClassifier() if base is None else _extendable(base)
    figures = [figure for figure in read_labelled(data) if not figure.held_out]
    if not 0 < len(figures) <= MAX_ROWS:
        raise InputError(
            f"{data} has {len(figures)} figures to train on, not counting those in `{HELD_OUT}`, which are for "
            f"scoring only. Give from 1 to {MAX_ROWS}."
        )
    if recipe in paper.RECIPES:
        model = _paper_model(figures, recipe, known.gate, progress)
    elif base is None:
        require_two_windows([figure.window for figure in figures])
        model = fit_model(read_examples(figures, progress), known.gate)
    else:
        model = _corrected(known, read_examples(figures, progress))
    model = replace(model, name=Path(output).stem)
    model.save(output)
    return model


def learn_windows(
    model: ModelSource, corrections: Sequence[tuple[NDArray | Image.Image, str]], *, progress: Progress = silent
) -> Model:
    """A new model that knows what ``model`` knows, and the right answers for these (panel, window) pairs."""
    base = _extendable(model)
    if not corrections:
        raise InputError("There is no corrected answer to learn from. Correct or confirm a panel's window first.")
    named = [(as_picture(pixels), window_name(window)) for pixels, window in corrections]
    examples = in_threads(lambda pair: Example.of(main_panel(pair[0]), pair[1]), named, progress, "Learning")
    return _corrected(base, examples)


def check_recipe(recipe: str | None) -> None:
    """Refuse an unknown recipe."""
    if recipe not in (None, "default", *paper.RECIPES):
        raise InputError(f"There is no recipe {recipe!r} for windows. Choose default, {' or '.join(paper.RECIPES)}.")


def require_two_windows(labels: Sequence[str]) -> None:
    """Refuse labels from which no difference between windows can be learnt."""
    if len({*labels} - {NOT_CT}) < 2:
        raise InputError("The figures show fewer than two windows. Label more of them, or add `--base default`.")


def read_examples(figures: Sequence[LabelledFigure], progress: Progress = silent) -> list[Example]:
    """Read and describe each figure."""
    variants = min(VARIANTS, MAX_ROWS // len(figures) - 1)
    return in_threads(
        lambda figure: Example.of(figure.panel(), figure.window, variants), figures, part(progress, 0, 0.9), "Reading"
    )


def fit_model(examples: Sequence[Example], gate: Svm | None = None) -> Model:
    """The default recipe. ``gate`` is built on; without one, the examples must hold pictures that are not CT."""
    names = list(examples[0].statistics[0])
    slices = [example for example in examples if example.window != NOT_CT]
    require_two_windows([example.window for example in slices])
    windows = _fit(slices, [name for name in names if not name.startswith(NOT_OF_WINDOWS)], WINDOWS, WINDOW_GAMMA)
    gate = _extended(gate, examples, [NOT_CT]) if gate else _fit(examples, names, [NOT_CT], GATE_GAMMA)
    return _model(gate, windows, [example.fingerprint for example in examples], recipe="default", bone_lead=BONE_LEAD)


def _rows(examples: Sequence[Example], features: Sequence[str], own_cost: float) -> Rows:
    values, labels, costs = [], [], []
    for example in examples:
        for index, statistics in enumerate(example.statistics):
            values.append([statistics[name] for name in features])
            labels.append(example.window)
            costs.append(COST if index else own_cost)
    return Rows(
        np.array(values, np.float32).reshape(-1, len(features)), np.array(labels, str), np.array(costs, np.float32)
    )


def _fit(examples: Sequence[Example], features: Sequence[str], classes: Sequence[str], gamma: float) -> Svm:
    rows = _rows(examples, features, COST)
    emphasis = np.array([EMPHASIS.get(name.split("_")[0], 1) for name in features])
    widths = np.maximum(rows.values.std(axis=0), 1e-3) / emphasis * np.sqrt(np.square(emphasis).sum() / gamma)
    return Svm.fit(rows, features, [name for name in classes if name in rows.labels], widths)


def _extended(svm: Svm, examples: Sequence[Example], classes: Sequence[str]) -> Svm:
    """Fit again from the support vectors and the examples. A panel's latest label replaces its earlier ones."""
    latest = {example.fingerprint: example for example in examples}
    new = _rows(list(latest.values()), svm.features, CORRECTION_COST)
    repeated = {row.tobytes() for row in new.values}
    rows = svm.rows[np.array([row.tobytes() not in repeated for row in svm.rows.values])] + new
    return Svm.fit(rows, svm.features, [name for name in classes if name in rows.labels], svm.widths)


def _extendable(source: ModelSource) -> WindowClassifier:
    base = WindowClassifier(source)
    if base.is_paper:
        raise InputError(
            f"{base.model.name} follows the paper, which cannot learn corrections. Use another as the base."
        )
    return base


def _corrected(base: WindowClassifier, examples: Sequence[Example]) -> Model:
    gate = _extended(base.gate, examples, [NOT_CT])
    windows = _extended(base.windows, [example for example in examples if example.window != NOT_CT], WINDOWS)
    seen = [*base.model.summary.get("figures", ()), *(example.fingerprint for example in examples)]
    model = _model(gate, windows, seen, recipe="default", base=base.model.identity, bone_lead=base.bone_lead)
    return replace(model, name="corrected")


def _paper_model(figures: Sequence[LabelledFigure], recipe: str, gate: Svm, progress: Progress) -> Model:
    figures = [figure for figure in figures if figure.window != NOT_CT]
    bone = paper.require_both_kinds(figures, paper.FOLDS)
    values = paper.histograms(figures, paper.RECIPES[recipe], part(progress, 0, 0.7))
    seen = in_threads(lambda figure: fingerprint(figure.panel()), figures, part(progress, 0.7, 0.9), "Reading")
    svm = paper.fit(values, bone, *paper.tune(values, bone))
    return _model(gate, svm, seen, recipe=recipe, clustering=paper.RECIPES[recipe])


def _model(gate: Svm, windows: Svm, fingerprints: Sequence[str], **summary: object) -> Model:
    stages = gate.to_stage("gate"), windows.to_stage("windows")
    # Models without "unframed" learnt from panels with their grey frames, and go on seeing them so.
    return Model("window", "window", (), stages, {**summary, "unframed": True, "figures": sorted(set(fingerprints))})

"""Retraining: learning from a user's edits on top of a model that stays as it is."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.learning.corrector import CORRECTIONS, KEEP
from cttissue.learning.corrector_training import feature_units, fit_corrector
from cttissue.learning.lessons import EDIT, LESSONS, Lessons, checksum, learn_lessons
from cttissue.learning.modelfile import Job, Model, ModelSource, load_model
from cttissue.learning.segmenter import Segmenter
from cttissue.learning.strokes import evenly
from cttissue.progress import Progress, part, silent
from cttissue.threads import in_threads

SEARCHED_SLICES = 40


def retrain(
    model: ModelSource,
    scan: Scan,
    edits: NDArray[np.uint8],
    classes: Sequence[LabelClass] | None = None,
    *,
    job: Job = "tissues",
    progress: Progress = silent,
) -> Model:
    """A model that has also learnt ``edits``: labels on the scan's working grid, with 255 where untouched.

    ``classes`` are the model's and any that the edits add. Give all the edits of a scan each time: they replace what
    it taught before, and join what other scans taught. With no model, it learns from the strokes alone.
    ``job`` is needed only where ``model`` is not a ``Model`` and is for L3.
    """
    if not isinstance(model, Model):
        model = Model(job, "strokes", (), ()) if model is None else load_model(model, job)
    return retrain_on(model, [(scan, edits, model.classes if classes is None else classes)], 1, progress)


def retrain_on(
    model: Model, scans: Iterable[tuple[Scan, NDArray[np.uint8], Sequence[LabelClass]]], count: int, progress: Progress
) -> Model:
    """``retrain`` on ``count`` scans, which are taken one at a time."""
    base = Segmenter(without_corrections(model))
    names, stage = list(feature_units(base)), model.stage(LESSONS)
    taught, classes = Lessons.from_stage(stage) if stage else None, model.classes
    if stage and stage.settings["features"] != names:
        raise InputError(f"Another version of CTTissue corrected the model {model.name}. Retrain from its base.")
    for index, (scan, edits, named) in enumerate(scans):
        classes = _joined(classes, named)
        _check(scan, edits, classes)
        step = part(progress, 0.7 * index / count, 0.7 * (index + 1) / count)
        learnt = learn_lessons(base, base.features_named(names), scan, edits, classes, step)
        taught = Lessons.join([taught[taught.scan != checksum(scan)].thinned(), learnt]) if taught else learnt
    progress(0.7, "Learning from the corrections")
    assert taught
    if not base.forest and len(np.unique(taught.now[taught.kind >= EDIT])) < 2:
        raise InputError("Strokes of one class cannot make a model. Paint a second class on what differs from it.")
    added = [label.name for label in classes if label not in base.model.classes]
    corrector = fit_corrector(taught, base, checksum(scan) if count == 1 else None)
    stages = (*base.model.stages, corrector.to_stage(added=added), taught.to_stage(names))
    corrected = {"scans": len(np.unique(taught.scan)), "cttissue": __version__}
    return Model(model.job, model.name, classes, stages, model.summary | {"corrections": corrected})


def without_corrections(model: Model) -> Model:
    """The base that a model embeds."""
    stages = tuple(stage for stage in model.stages if stage.role not in (CORRECTIONS, LESSONS))
    summary = {key: value for key, value in model.summary.items() if key != "corrections"}
    added = stage.settings.get("added", ()) if (stage := model.stage(CORRECTIONS)) else ()
    classes = tuple(label for label in model.classes if label.name not in added)
    return replace(model, classes=classes, stages=stages, summary=summary)


def least_certain_slice(
    model: Model, scan: Scan, slices: Sequence[int] | None = None, *, progress: Progress = silent
) -> int:
    """Among ``slices``, or all, the one with the largest area on which the model's trees disagree."""
    searched = evenly(list(range(len(scan.volume.hu)) if slices is None else slices), SEARCHED_SLICES)
    if not searched:
        raise InputError("Every slice has been corrected. Go on with another scan.")
    segmenter, _ = Segmenter(model), scan.coarse
    doubts = in_threads(lambda k: segmenter.doubt(scan, k), searched, progress, "Looking for doubt")
    return int(searched[int(np.argmax(doubts))])


def _joined(known: Sequence[LabelClass], named: Sequence[LabelClass]) -> tuple[LabelClass, ...]:
    classes = list(known)
    for label in named:
        same = [each for each in classes if label.value == each.value or label.name == each.name]
        if any((each.value, each.name) != (label.value, label.name) for each in same) or not 0 < label.value < KEEP:
            raise InputError(
                f"The class {label.name} cannot have the value {label.value}. Keep the values of the model's classes, "
                "and give a new class a free one from 1 to 254."
            )
        classes += [] if same else [label]
    return tuple(classes)


def _check(scan: Scan, edits: NDArray[np.uint8], classes: Sequence[LabelClass]) -> None:
    if edits.shape != scan.volume.hu.shape or edits.dtype != np.uint8:
        raise InputError(f"The edits are {edits.dtype} {edits.shape}. Give uint8 {scan.volume.hu.shape}, as the scan.")
    values = {value for plane in edits if plane.min() != UNLABELLED for value in np.unique(plane).tolist()}
    if not values:
        raise InputError("There is nothing to learn from. Correct the labels, or confirm a slice, and try again.")
    if unknown := values - {0, UNLABELLED, *(label.value for label in classes)}:
        raise InputError(f"The edits hold the value {min(unknown)}, which is none of the classes. Add a class for it.")

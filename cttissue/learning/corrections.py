"""Retraining: learning from a user's edits on top of a model that stays as it is."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.learning.corrector import CORRECTIONS, KEEP, OUTSIDE, Corrector, Examples
from cttissue.learning.forest import Forest
from cttissue.learning.lessons import BESIDE, EDIT, LESSONS, PATCH, Lessons, checksum, learn_lessons
from cttissue.learning.modelfile import Model
from cttissue.learning.sampling import balanced_sample
from cttissue.learning.segmenter import Segmenter
from cttissue.progress import Progress, part, silent
from cttissue.threads import in_threads, thread_count

APPEARANCE = {
    "hu/1": 200,
    "gaussian(0.7mm)/1": 150,
    "gaussian(1.5mm)/1": 60,
    "gaussian(4mm)/1": 60,
    "gaussian(8mm)/1": 100,
    "gradient(2mm)/1": 30,
    "hessian.largest(2mm)/1": 15,
    "hessian.smallest(2mm)/1": 15,
    "minimum(2mm)/1": 200,
    "maximum(2mm)/1": 200,
    "position.depth/1": 30,
}
SURROUNDINGS = {
    "place.back/1": 0.5,
    "place.left/1": 0.4,
    "share.gas(16mm)/1": 0.15,
    "share.fat(16mm)/1": 0.25,
    "share.dense(16mm)/1": 0.15,
}
"""Each feature, and the difference in it that counts as one unit when two voxels are compared."""
NETWORK_UNIT = 80
"""The same for the network's probabilities, which run to 255."""
REACH = {"known": 2.0, "added": 4.0}
"""How many units from an example a change applies: to one of the base's classes, and to an added one."""
SAME = 1.5
"""An anchor within this many units of a patch is taken for the same mistake, not yet corrected."""
TREES = 24
MAX_ROWS = 20_000
EXAMPLES_A_CHANGE = 400
SEARCHED_SLICES = 40


def retrain(
    model: Model | None,
    scan: Scan,
    edits: NDArray[np.uint8],
    classes: Sequence[LabelClass] | None = None,
    *,
    progress: Progress = silent,
) -> Model:
    """A model that has also learnt ``edits``: labels on the scan's working grid, with 255 where untouched.

    ``classes`` are the model's and any that the edits add. Give all the edits of a scan each time: they replace what
    it taught before, and join what other scans taught. With no model, it learns from the strokes alone.
    """
    model = model or Model("tissues", "strokes", (), ())
    return retrain_on(model, [(scan, edits, model.classes if classes is None else classes)], 1, progress)


def retrain_on(
    model: Model, scans: Iterable[tuple[Scan, NDArray[np.uint8], Sequence[LabelClass]]], count: int, progress: Progress
) -> Model:
    """``retrain`` on ``count`` scans, which are taken one at a time."""
    base = Segmenter(without_corrections(model))
    units = APPEARANCE | (SURROUNDINGS if base.forest else {})
    units |= {feature.name: NETWORK_UNIT for feature in (base.network.features() if base.network else ())}
    stage = model.stage(LESSONS)
    parts, classes = [Lessons.from_stage(stage)] if stage else [], model.classes
    if stage and stage.settings["features"] != list(units):
        raise InputError(f"Another version of CTTissue corrected the model {model.name}. Retrain from its base.")
    for index, (scan, edits, named) in enumerate(scans):
        classes = _joined(classes, named)
        _check(scan, edits, classes)
        step = part(progress, 0.7 * index / count, 0.7 * (index + 1) / count)
        learnt = learn_lessons(base, base.features_named(units), scan, edits, classes, step)
        parts = [*(each[each.scan != checksum(scan)] for each in parts), learnt]
    progress(0.7, "Learning from the corrections")
    taught = Lessons.join(parts)
    if not base.forest and len(np.unique(taught.now[taught.kind >= EDIT])) < 2:
        raise InputError("Strokes of one class cannot make a model. Paint a second class on what differs from it.")
    added = [label.name for label in classes if label not in base.model.classes]
    stages = (*base.model.stages, _fit(taught, units, base).to_stage(added=added), taught.to_stage(list(units)))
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
    slices = range(len(scan.volume.hu)) if slices is None else slices
    if not len(slices):
        raise InputError("Every slice has been corrected. Go on with another scan.")
    searched, segmenter, _ = slices[:: -(-len(slices) // SEARCHED_SLICES)], Segmenter(model), scan.coarse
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


def _fit(taught: Lessons, units: dict[str, float], base: Segmenter) -> Corrector:
    from sklearn.ensemble import ExtraTreesClassifier

    rng, scale = np.random.default_rng(0), np.array(list(units.values()), np.float32)

    def examples(rows: Lessons, known_reach: float, added_reach: float) -> Examples:
        rows = rows[balanced_sample(rows.was.astype(np.int32) * 256 + rows.now, EXAMPLES_A_CHANGE, rng)[0]]
        known = np.isin(rows.now, [0, *(label.value for label in base.model.classes)])
        reach = np.where(known, known_reach, added_reach).astype(np.float32)
        return Examples(rows.rows.astype(np.float32), rows.was, rows.now, reach, scale)

    changed = taught[taught.now != KEEP]
    vouching = examples(changed, REACH["known"], REACH["added"])
    if not base.forest:  # There is no other answer to fall back on.
        vouching.reach[vouching.was != OUTSIDE] = 1e9
    if len(changed.now):
        taught = taught[np.isin(taught.was, changed.was)]
    mistaken = taught.kind < EDIT
    patches = changed[changed.kind == PATCH]
    mistaken[mistaken] = examples(patches, SAME, SAME).vouch(taught.rows[mistaken], taught.was[mistaken])
    mistaken &= (taught.kind != BESIDE) | ~np.isin(taught.scan, patches.scan)
    taught = taught[~mistaken]
    chosen, stands_for = balanced_sample(taught.now == KEEP, MAX_ROWS // 2, rng)
    taught = taught[chosen]
    fitted = ExtraTreesClassifier(TREES, min_samples_leaf=4, max_features=0.4, n_jobs=thread_count(), random_state=0)
    fitted.fit(np.column_stack([taught.rows, taught.was]), taught.now, taught.weight * stands_for)
    return Corrector(Forest.from_sklearn(fitted, [*units, "base label"]), vouching)

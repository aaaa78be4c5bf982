"""Corrections from files: ``cttissue train --base``."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.files import PathLike, check_writable
from cttissue.imaging.labels import class_named, read_labels, segment_names
from cttissue.learning.cases import Kind, find_cases
from cttissue.learning.corrections import retrain_on, without_corrections
from cttissue.learning.modelfile import Job, Model, ModelSource, load_model
from cttissue.learning.segmenter import Segmenter
from cttissue.learning.strokes import FILLED_SLICES, evenly
from cttissue.learning.training import labelled_cases
from cttissue.progress import Progress

COLOURS = ((255, 140, 0), (0, 190, 190), (255, 105, 180), (140, 110, 255), (150, 200, 40), (170, 110, 60))
MOST_ERASED = 0.8
"""Labels that call more of a body than this background are strokes, with 0 where nothing was painted."""


def train_on_base(job: Job, data: PathLike, output: PathLike, base: ModelSource, progress: Progress) -> Model:
    """Learn where the cases' labels differ from those of ``base``, and save the result as ``output``."""
    output, model = check_writable(output), load_model(base, job)
    kind: Kind = "composition" if job == "l3" else "tissues"
    cases, segmenter = labelled_cases(find_cases(data), kind), Segmenter(without_corrections(model))
    files = [path for case in cases if (path := case.label_file(kind))]
    classes = _listed(model.classes, Path(data) / "classes.json")
    for name in (name for path in files for name in segment_names(path)):
        if not class_named(name, classes):
            classes.append(_added(next(n for n in count(1) if all(n != each.value for each in classes)), name))

    def scans() -> Iterator[tuple[Scan, NDArray[np.uint8], Sequence[LabelClass]]]:
        for case, path in zip(cases, files, strict=True):
            scan = Scan(case.volume())
            yield scan, _edits(segmenter, scan, read_labels(path, scan.volume, classes), path), classes

    model = replace(retrain_on(model, scans(), len(cases), progress), name=output.stem)
    model.save(output)
    return model


def _listed(known: Sequence[LabelClass], path: Path) -> list[LabelClass]:
    """The known classes, and those that a ``classes.json`` adds."""
    classes = list(known)
    try:
        titles = json.loads(path.read_bytes()) if path.is_file() else {}
        listed = [_added(int(value), title) for value, title in titles.items()]
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f'Cannot read {path} ({error}). Write it as {{"7": "Spleen"}}.') from error
    for label in listed:
        holder = next((each for each in classes if each.value == label.value), None)
        if holder is not class_named(label.title, classes) or not 0 < label.value < UNLABELLED:
            taken = ", ".join(f"{each.value} {each.title}" for each in classes)
            raise InputError(
                f"{path} gives {label.title} the value {label.value}, but the classes are {taken}. "
                "Keep their values, and give a new class a free one from 1 to 254."
            )
        classes += [] if holder else [label]
    return classes


def _added(value: int, title: str) -> LabelClass:
    name = re.sub(r"\W+", "_", title.casefold()).strip("_") or f"class_{value}"
    return LabelClass(value, name, title, COLOURS[value % len(COLOURS)])


def _edits(base: Segmenter, scan: Scan, labels: NDArray[np.uint8], path: Path) -> NDArray[np.uint8]:
    """Blank the slices that nobody worked on: empty ones, and of many labelled ones, those that repeat the base."""
    slices = [k for k, plane in enumerate(labels) if plane.any() and plane.min() != UNLABELLED]
    if not slices:
        raise InputError(f"{path} labels nothing. Label a slice, or take the case out of the folder.")
    changes, body, erased = np.zeros((len(labels), UNLABELLED), np.int64), 0, 0
    for k, answer in zip(slices, base.label(scan, slices), strict=True):
        changes[k] = np.bincount(labels[k][labels[k] != answer], minlength=UNLABELLED + 1)[:UNLABELLED]
        body, erased = body + int(np.count_nonzero(answer)), erased + changes[k, 0]
    if erased > MOST_ERASED * body > 0:
        raise InputError(
            f"{path} calls most of the body background, as 0 does where nothing was painted. "
            "Label whole slices, or give the voxels that are not labelled the value 255."
        )
    if len(slices) > FILLED_SLICES:
        changed = np.flatnonzero(changes.any(1)).tolist() or slices
        slices = [*changes.argmax(0)[changes.any(0)], *evenly(changed, FILLED_SLICES // 2)]
    labels[np.setdiff1d(range(len(labels)), slices)] = UNLABELLED
    return labels

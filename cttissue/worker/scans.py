"""Operations on the one scan that the worker holds, together with all that has been computed from it.

Labels are on the working grid. They have the values of ``classes``, which are the scene's and may not be the model's.
"""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import COMPOSITION, UNLABELLED, LabelClass
from cttissue.features.scan import Scan
from cttissue.imaging.reading import volume_from_array, volume_from_slices
from cttissue.imaging.volume import ScanInfo, Volume
from cttissue.learning.modelfile import Job, Model
from cttissue.learning.segmenter import Segmenter
from cttissue.progress import Progress
from cttissue.worker.models import opened
from cttissue.worker.protocol import joined, with_tuples

Labels = NDArray[np.uint8]
Classes = Sequence[LabelClass]

ADDED = {"added_segments": "Added segments count as the tissue under them. Erase what must not count"}

_held: list[Scan] = []
_segmenter = functools.lru_cache(maxsize=1)(Segmenter)


def load(
    progress: Progress,
    array: NDArray,
    info: dict[str, Any],
    dicom: str | None,
    affine: NDArray | None = None,
    stack: tuple[NDArray, NDArray, NDArray] | None = None,
) -> dict[str, Any] | None:
    """Hold a scan. One that has no regular grid is sent back resampled instead, for Slicer to work on."""
    _held.clear()
    facts = ScanInfo(**with_tuples(info))
    if dicom:
        from cttissue.imaging.dicom.facts import info_of_file

        facts = replace(info_of_file(dicom), resampled=facts.resampled).flagged(*facts.flags)
    if stack:
        return sent(volume_from_slices(array, *stack, facts))
    assert affine is not None
    volume = volume_from_array(array, affine, facts)
    if not np.array_equal(volume.own_affine, affine):
        return sent(volume)
    _held.append(Scan(volume))
    return None


def sent(volume: Volume) -> dict[str, Any]:
    """A volume as it crosses to Slicer."""
    return {"hu": volume.hu, "affine": volume.affine, "info": asdict(volume.info)}


def phantom(progress: Progress) -> dict[str, Any]:
    """The synthetic torso."""
    from cttissue.imaging.phantom import torso_phantom

    return sent(torso_phantom().volume)


def label(
    progress: Progress, job: Job, model: str, classes: Classes, slices: list[int] | None
) -> tuple[Labels, list[int]]:
    """The model's labels of some slices, or of all, and which slices those are."""
    scan, loaded = _held[0], opened(model, job)
    labels = _segmenter(loaded).label(scan, slices, exact=job == "l3", progress=progress)
    return _renumbered(labels, loaded.classes, classes), slices or list(range(len(labels)))


def retrain(
    progress: Progress, job: Job, model: str | None, classes: Classes, slices: list[int], edits: Labels, output: str
) -> None:
    """Learn from the edits of some slices, and save the new model under its folder's name."""
    from cttissue.learning import corrections

    scan, base = _held[0], opened(model, job) if model else None
    painted = np.bincount(edits[edits != UNLABELLED], minlength=UNLABELLED)
    taught = joined(base.classes if base else (), (each for each in classes if painted[each.value]))
    whole = np.full(scan.volume.hu.shape, UNLABELLED, np.uint8)
    whole[slices] = _renumbered(edits, classes, taught)
    learnt = corrections.retrain(base, scan, whole, taught, progress=progress)
    progress(1, "Saving the model")
    replace(learnt, job=job, name=Path(output).parent.name).save(output)


def rehearse(progress: Progress, job: Job) -> None:
    """Retrain once on a toy, so that the imports and the compiling are done while the user is still painting."""
    _rehearse(job)


@functools.cache
def _rehearse(job: Job) -> None:
    from cttissue.imaging.phantom import torso_phantom
    from cttissue.learning import corrections

    scan = Scan(torso_phantom((130, 4, 4)).volume)
    edits = np.full(scan.volume.hu.shape, UNLABELLED, np.uint8)
    edits[1] = scan.body_mask(1)
    Segmenter(corrections.retrain(opened("default", job), scan, edits)).label(scan, [1])


def least_certain(progress: Progress, job: Job, model: str, edited: list[int]) -> int:
    """The slice, other than the edited ones, where a correction helps most. For L3, one of the lumbar spine."""
    from cttissue.learning.corrections import least_certain_slice

    scan, loaded = _held[0], opened(model, job)
    spine = _spine(scan, loaded, progress) if job == "l3" else None
    middles = spine.slices.values() if spine and spine.slices else (0, len(scan.volume.hu) - 1)
    slices = sorted(set(range(round(min(middles)), round(max(middles)) + 1)) - {*edited, *scan.volume.info.gaps})
    return least_certain_slice(loaded, scan, slices, progress=progress)


def tissue_table(progress: Progress, labels: Labels, classes: Classes) -> list[dict[str, Any]]:
    """Each class's volume and mean HU."""
    from cttissue.tissues import measures

    return measures.tissue_table(_held[0].volume, labels, classes)


def measure_l3(
    progress: Progress,
    model: str,
    level: str,
    chosen: int | None,
    patient: dict[str, Any],
    shown: tuple[int, Labels, Classes, bool] | None = None,
) -> dict[str, Any]:
    """Measure the level, or the ``chosen`` slice.

    ``shown`` has the slice that is in the scene, with its labels, their classes, and whether the user has changed them.
    """
    from cttissue.l3.analysis import analyse_l3
    from cttissue.l3.cutoffs import CUTOFFS
    from cttissue.l3.flags import FLAGS
    from cttissue.l3.measures import added_areas_cm2
    from cttissue.l3.result import table_row

    scan, loaded = _held[0], opened(model, "l3")
    options = {"model": loaded, "level": level, "slice": chosen, "spine": _spine(scan, loaded, progress), **patient}
    if shown is None:
        result = analyse_l3(scan, **options, progress=progress)
    else:
        k, labels, classes, corrected = shown
        whole = np.zeros(scan.volume.hu.shape, np.uint8)  # A whole volume keeps the level as found, not as chosen.
        whole[k] = _renumbered(labels, classes, COMPOSITION)
        if (added := (labels > 0) & (whole[k] == 0)).any():
            whole[k][added] = Segmenter(loaded, COMPOSITION).label(scan, [k], exact=True)[0][added]
        result = analyse_l3(scan, **options, labels=whole, progress=progress)
        own = {each.name for each in COMPOSITION}
        areas = added_areas_cm2(labels, (each for each in classes if each.name not in own), scan.volume.pixel_cm2)
        flags = (*result.flags, *(ADDED if added.any() else ()))
        result = replace(result, corrected=corrected, flags=flags, added_areas_cm2=areas)
    values = result.to_json()
    return {
        "values": values,
        "labels": result.labels,
        "row": table_row(values),
        "checksum": f"{zlib.crc32(scan.volume.hu[len(scan.volume.hu) // 2].tobytes()):08x}",
        "words": FLAGS | ADDED | {"cutoffs": result.cutoffs_in_words()} | {each.key: each.title for each in CUTOFFS},
    }


def _spine(scan: Scan, model: Model, progress: Progress) -> Any:
    """The levels, found once for all the versions of a model: retraining leaves its networks as they are."""
    from cttissue.l3.level import find_levels

    if len(scan.volume.hu) == 1:
        return None
    progress(0, "Finding the level")
    networks = [array.tobytes() for stage in model.stages if stage.type == "network" for array in stage.arrays.values()]
    return scan.keep(("spine", *map(zlib.crc32, networks)), lambda: find_levels(scan, model))


def _renumbered(labels: Labels, old: Classes, new: Classes) -> Labels:
    """Labels with the values that classes of the same names have in ``new``, and 0 for the classes that it lacks."""
    values, table = {each.name: each.value for each in new}, np.arange(256, dtype=np.uint8)
    for each in old:
        table[each.value] = values.get(each.name, 0)
    return labels if (table == np.arange(256)).all() else np.array([table[plane] for plane in labels])

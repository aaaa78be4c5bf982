"""From a scan to the numbers of one level. No files are read or written here."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import COMPOSITION, VERTEBRA_MM
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.imaging.volume import ScanInfo
from cttissue.l3 import choice
from cttissue.l3.classifier import l3_classifier
from cttissue.l3.contrast import ENHANCED_HU, aorta_hu
from cttissue.l3.corrected import check_labels, painted_slices
from cttissue.l3.cutoffs import apply_cutoffs
from cttissue.l3.flags import in_order, slice_flags
from cttissue.l3.level import Spine, find_levels
from cttissue.l3.measures import Measures, added_areas_cm2, measure_slice, within_ranges
from cttissue.l3.patient import describe_patient, relative_size
from cttissue.l3.result import L3Result
from cttissue.learning.modelfile import Model, ModelSource, load_model
from cttissue.learning.segmenter import Segmenter
from cttissue.progress import Progress, silent


def analyse_l3(
    scan: Scan,
    *,
    model: ModelSource = None,
    level: str = "L3",
    slice: int | None = None,
    labels: NDArray[np.uint8] | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    sex: str | None = None,
    age_years: float | None = None,
    spine: Spine | None = None,
    progress: Progress = silent,
) -> L3Result:
    """Find a level, label its slice and measure it.

    ``slice`` overrides the level that is found. ``labels`` are measured in place of the model's: either a whole volume,
    whose labelled slice is taken, or the one slice that ``slice`` names. An earlier result's ``spine`` saves a search.
    """
    volume, model, level = scan.volume, load_model(model, "l3"), choice.check_level(level)
    k = None if slice is None else choice.check_slice(volume, slice)
    if labels is not None and labels.shape != volume.hu.shape and (k is None or labels.shape != volume.hu.shape[1:]):
        raise InputError(f"The labels have the shape {labels.shape}, the scan {volume.hu.shape}. Use the scan's grid.")
    if level != "L3" and l3_classifier(model):
        raise InputError(f"The model {model.name} finds L3 alone. Use the shipped model for {level}.")
    overruled = slice is not None or labels is not None
    if len(volume.hu) == 1:
        k = choice.check_slice(volume, 0)
    elif spine is None and (model.stage("levels") or not overruled):
        progress(0.0, "Finding the level")
        spine = find_levels(scan, model)

    flags = set(volume.info.flags)
    if labels is not None and labels.ndim == 3:
        candidates, several = painted_slices(labels)
        flags |= {"labels_on_other_slices"} if several else set()
        k = choice.check_slice(volume, _labelled_level(scan, spine, level, candidates)) if k is None else k
        labels = labels[k]
    chosen = choice.found_slice(volume, spine, level, scan.size) if spine else None
    if k is not None and not (chosen and chosen.slice == k and slice is None):
        chosen = choice.given_slice(volume, spine, level, scan.size, k)
    assert chosen

    given = ScanInfo(sex=sex, age_years=age_years, height_cm=height_cm, weight_kg=weight_kg)
    patient = describe_patient(given, volume.info, relative_size(scan, spine, chosen.slice))
    flags |= chosen.flags | ({"child"} if patient.child else set())
    flags |= {"implausible_patient_data"} if "implausible" in patient.sources.values() else set()
    at_l3 = chosen.level == "L3"
    unmeasured = L3Result(
        chosen.level, chosen.confidence, patient, volume.info, model.identity, spine, in_order(flags),
        apply_cutoffs(Measures(), patient, at_l3),
    )  # fmt: skip
    if (k := chosen.slice) is None:
        return unmeasured

    progress(0.7, "Measuring muscle and fat")
    hu, corrected = volume.hu[k], labels is not None
    added: dict[str, float] = {}
    if labels is None:
        labels, added = scan.keep(("l3", model.identity, k), lambda: _segment(scan, model, k))
    else:
        check_labels(labels, hu, scan.body_mask(k))
    labels = within_ranges(labels, hu)
    aorta = aorta_hu(scan, k)
    enhanced = volume.info.contrast_agent if aorta is None else aorta >= ENHANCED_HU
    flags |= slice_flags(scan, k, labels) | ({"contrast"} if enhanced else set())
    measures = measure_slice(
        hu,
        labels,
        volume.pixel_cm2,
        height_cm=patient.height_cm,
        adult_l3=at_l3 and not patient.child,
        sat_whole="body_cut_off" not in flags,
    )
    automatic = None
    if overruled:
        can_find = spine is not None or len(volume.hu) == 1
        automatic = analyse_l3(scan, model=model, level=level, spine=spine) if can_find else unmeasured
    return replace(
        unmeasured,
        flags=in_order(flags),
        cutoffs=apply_cutoffs(measures, patient, at_l3),
        slice=k,
        position_mm=round(volume.position_mm(k), 3),
        labels=labels,
        corrected=corrected,
        measures=measures,
        added_areas_cm2=added,
        enhanced=enhanced,
        aorta_hu=aorta,
        automatic=automatic,
    )


def _segment(scan: Scan, model: Model, k: int) -> tuple[NDArray[np.uint8], dict[str, float]]:
    """The labels to measure, and the area of each class that the user has added, which only subdivides them."""
    labels = Segmenter(model, COMPOSITION).label(scan, [k], exact=True)[0]
    added = [label for label in model.classes if label.value not in {each.value for each in COMPOSITION}]
    divided = Segmenter(model).label(scan, [k], exact=True)[0] if added else labels
    return labels, added_areas_cm2(divided, added, scan.volume.pixel_cm2)


def _labelled_level(scan: Scan, spine: Spine | None, level: str, candidates: list[int]) -> int:
    """The one labelled slice; of several, the one on the level's vertebra."""
    if len(candidates) == 1:
        return candidates[0]
    middle = spine.slices.get(level, np.inf) if spine else np.inf
    k = min(candidates, key=lambda k: abs(k - middle))
    if abs(k - middle) * scan.volume.spacing_mm[0] > VERTEBRA_MM * scan.size / 2:
        raise InputError(
            f"The labels cover {len(candidates)} slices from {candidates[0]} to {candidates[-1]}, none of them at "
            f"{level}. Say which to measure with --slice."
        )
    return k

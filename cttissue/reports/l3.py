"""``cttissue l3``: from a scan's files to a folder of results."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cttissue.classes import COMPOSITION
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.files import PathLike, check_writable, whole_files
from cttissue.imaging.labels import read_labels
from cttissue.imaging.reading import ScanSource, other_series, read_scan
from cttissue.imaging.volume import Volume
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.l3.analysis import analyse_l3
from cttissue.l3.choice import check_level
from cttissue.l3.contrast import aorta_hu
from cttissue.l3.level import Spine, find_levels
from cttissue.l3.result import L3Result
from cttissue.learning.modelfile import Model, ModelSource, load_model
from cttissue.progress import Progress, part, silent
from cttissue.reports.dicom_seg import check_dicom_source, write_dicom_seg
from cttissue.reports.edits import is_edited, read_record, remove_stale, write_record
from cttissue.reports.overview import draw_overview
from cttissue.reports.pictures import save_picture

LABELS, OVERVIEW, RESULT = "labels.nii.gz", "overview.png", "result.json"
RESAMPLED, SEG = "resampled_scan.nii.gz", "labels.seg.dcm"


def measure_l3(
    scan: ScanSource,
    output: PathLike | None = None,
    *,
    model: ModelSource = None,
    series: str | int | None = None,
    level: str | None = None,
    slice: int | None = None,
    labels: PathLike | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    sex: str | None = None,
    age_years: float | None = None,
    dicom_seg: bool = False,
    progress: Progress = silent,
) -> L3Result:
    """Find a level in a scan and measure muscle and fat there; with an ``output`` folder, write the results to it.

    ``level`` is L3 by default, ``slice`` overrides where it is found, and ``labels`` is a corrected file to measure.
    Height, weight, sex and age override DICOM's. Labels that lie in their result's folder keep that run's series, level
    and patient, unless others are given. ``dicom_seg`` also writes the labels as a DICOM SEG. A level that is not in
    the scan is no error: see the result's ``status``.
    """
    level = level and check_level(level)
    if labels is not None and not Path(labels).is_file():
        raise InputError(f"There is no label file {labels}. Check the path.")
    in_place = output is not None and _check_folder(Path(output), labels)
    if dicom_seg:
        check_dicom_source(scan)
    model = load_model(model, "l3")
    progress(0.0, "Reading the scan")
    earlier, measured = _run_that_wrote(labels, scan)
    level = level or earlier.get("level") or "L3"
    source = measured if measured and series is None else scan
    chosen, spine = read_for_level(source, series, model, level, part(progress, 0, 0.6))
    volume = chosen.volume
    patient: dict[str, Any] = {"sex": sex, "age_years": age_years, "height_cm": height_cm, "weight_kg": weight_kg}
    for name, value in patient.items():
        if value is None and earlier.get(f"{name.partition('_')[0]}_source") == "option":
            patient[name] = earlier[name]
    result = analyse_l3(
        chosen,
        model=model,
        level=level,
        slice=slice,
        labels=None if labels is None else read_labels(labels, volume, COMPOSITION),
        spine=spine,
        progress=part(progress, 0.6, 0.9),
        **patient,
    )
    if output is not None:
        progress(0.9, "Writing the results")
        write_l3(result, volume, output, keep_labels=in_place, dicom_source=scan if dicom_seg else None)
    return result


def _run_that_wrote(labels: PathLike | None, scan: ScanSource) -> tuple[dict[str, Any], Volume | None]:
    """The result whose labels these are, in whichever format they were saved again, and the series that it measured.

    The folder may last have served another patient, whose grid is often the same, so the voxels must agree too.
    """
    if labels is not None and Path(labels).name.startswith("labels."):
        record = read_record(Path(labels).with_name(RESULT))
        if (k := record.get("slice")) is not None:
            with suppress(InputError):  # this scan has no such series
                volume = read_scan(scan, record.get("series"))
                seen = round(volume.position_mm(k), 3), aorta_hu(Scan(volume), k)
                if seen == (record.get("position_mm"), record.get("aorta_hu")):
                    return record, volume
    return {}, None


def read_for_level(
    scan: ScanSource, series: str | int | None, model: Model, level: str, progress: Progress = silent
) -> tuple[Scan, Spine | None]:
    """Read a scan and find its spine. Unless a series is named, take the best of the study's that holds the level."""
    first = None
    for volume in chain([read_scan(scan, series)], other_series(scan) if series is None else ()):
        progress(0.5, "Finding the level")
        candidate = Scan(volume)
        spine = find_levels(candidate, model) if len(volume.hu) > 1 and model.stage("levels") else None
        if spine and level in spine.slices:
            return candidate, spine
        first = first or (candidate, spine)
    assert first
    return first


def write_l3(
    result: L3Result,
    volume: Volume,
    folder: PathLike,
    *,
    keep_labels: bool = False,
    dicom_source: ScanSource | None = None,
    code: str | None = None,
) -> None:
    """Write a result's files, with a DICOM SEG if the volume's source is given.

    ``keep_labels`` leaves the folder's label file, which is the user's, as it is. ``code`` is that of a batch's case.
    """
    folder = Path(folder)
    with whole_files(folder) as scratch, ThreadPoolExecutor() as pool:
        jobs = [pool.submit(lambda: save_picture(draw_overview(result, volume), scratch / OVERVIEW))]
        if result.labels is not None:
            labels = np.zeros(volume.hu.shape, np.uint8)
            labels[result.slice] = result.labels
            if volume.info.resampled:
                jobs.append(pool.submit(write_scan, volume, scratch / RESAMPLED))
            if dicom_source is not None:
                write_dicom_seg(labels, dicom_source, scratch / SEG, COMPOSITION, volume.info.series_key)
            if not keep_labels:
                write_labels(labels, volume, scratch / LABELS, COMPOSITION)
        record = result.to_json() | ({"code": code} if code else {})
        write_record(scratch / RESULT, record, [scratch / LABELS, scratch / SEG])
        for job in jobs:
            job.result()
        earlier = read_record(folder / RESULT)
        remove_stale(folder / SEG, earlier)
        if result.labels is None and not earlier.get("corrected"):
            remove_stale(folder / LABELS, earlier)


def _check_folder(folder: Path, labels: PathLike | None) -> bool:
    """Refuse a folder that cannot be written, or whose edited labels would be lost. True if they are ``labels``."""
    for name in RESULT, OVERVIEW, LABELS:
        check_writable(folder / name)
    path, record = folder / LABELS, read_record(folder / RESULT)
    if labels is not None and path.exists() and path.samefile(labels):
        return True
    # A copy of corrected labels may give way to newer corrections, but not to the model's.
    if is_edited(path, record) or (labels is None and path.is_file() and record.get("corrected")):
        raise InputError(
            f"{path} holds edited labels, which this run would overwrite. "
            f"Measure them with --labels {path}, or choose another output folder, or delete them."
        )
    return False

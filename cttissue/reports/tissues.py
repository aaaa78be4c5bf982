"""``cttissue tissues``: from a scan's files to its labels, tables and pictures."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import LabelClass
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.files import PathLike, whole_files
from cttissue.imaging.reading import ScanSource, read_scan
from cttissue.imaging.volume import SCAN_FLAGS, Volume
from cttissue.imaging.writing import SUFFIXES, check_image_output, write_labels, write_scan
from cttissue.learning.modelfile import ModelSource, load_model
from cttissue.learning.segmenter import Segmenter
from cttissue.progress import Progress, part, silent
from cttissue.reports import l3
from cttissue.reports.dicom_seg import check_dicom_source, write_dicom_seg
from cttissue.reports.edits import DIGESTS, is_edited, read_record, remove_stale, write_record
from cttissue.reports.pictures import number, save_picture
from cttissue.reports.planes import draw_planes, draw_profile
from cttissue.reports.tables import write_csv
from cttissue.tissues.measures import Row, slice_profile, tissue_table


@dataclass(frozen=True, eq=False)
class TissueResult:
    """A labelled scan. It prints as a table of volumes and mean HU."""

    volume: Volume
    labels: NDArray[np.uint8]
    """On the working grid; ``volume.to_own`` turns them to the axis order of the scan's file."""
    classes: tuple[LabelClass, ...]
    model: str

    @cached_property
    def table(self) -> list[Row]:
        """Each class's volume and mean HU."""
        return tissue_table(self.volume, self.labels, self.classes)

    @cached_property
    def profile(self) -> list[Row]:
        """Each slice's areas and water-equivalent diameter."""
        return slice_profile(self.volume, self.labels, self.classes)

    def __str__(self) -> str:
        info = self.volume.info
        lines = [f"Series: {info.series}"] if info.series else []
        lines.append(f"{'Tissue':<20}{'Volume, mL':>12}{'Mean HU':>10}")
        for row in self.table:
            mean = "-" if row["mean_hu"] is None else number(row["mean_hu"])
            lines.append(f"{row['title']:<20}{row['volume_ml']:>12.1f}{mean:>10}")
        if truncated := sum(row["truncated"] for row in self.profile):
            lines.append(f"Note: The field of view cuts the body on {truncated} of {len(self.profile)} slices")
        return "\n".join([*lines, *(f"Note: {SCAN_FLAGS[flag]}" for flag in info.flags)])


def label_tissues(
    scan: ScanSource,
    output: PathLike | None = None,
    *,
    model: ModelSource = None,
    exact: bool = False,
    series: str | int | None = None,
    sex: str | None = None,
    age_years: float | None = None,
    dicom_seg: bool = False,
    progress: Progress = silent,
) -> TissueResult:
    """Label the tissues of a scan; with an ``output`` file, write the labels there and tables and pictures beside them.

    ``exact`` takes every tree's vote on every voxel. Sex and age override DICOM's, for models that use them.
    ``dicom_seg`` also writes the labels as a DICOM SEG.
    """
    if sex not in (None, "F", "M") or not 0 <= (age_years or 0) <= 120:
        raise InputError(f"Sex {sex} or age {age_years} is not possible. Give F or M, and 0 to 120 years.")
    if output is not None:
        _check_output(check_image_output(output), scan)
    if dicom_seg:
        check_dicom_source(scan)
    model = load_model(model, "tissues")
    segmenter = Segmenter(model)
    progress(0.0, "Reading the scan")
    volume = read_scan(scan, series)
    age_years = volume.info.age_years if age_years is None else age_years
    volume = replace(volume, info=replace(volume.info, sex=sex or volume.info.sex, age_years=age_years))
    labels = segmenter.label(Scan(volume), exact=exact, progress=part(progress, 0.1, 0.92))
    result = TissueResult(volume, labels, model.classes, model.identity)
    if output is not None:
        progress(0.92, "Writing the results")
        write_tissues(result, output, dicom_source=scan if dicom_seg else None)
    return result


def write_tissues(result: TissueResult, output: PathLike, *, dicom_source: ScanSource | None = None) -> None:
    """Write the labels to ``output`` and the rest beside it, with a DICOM SEG if the volume's source is given."""
    output, volume, classes = Path(output), result.volume, result.classes
    with whole_files(output.parent) as scratch, ThreadPoolExecutor() as pool:
        path = scratch / output.name
        label_files = list(dict.fromkeys([path, _beside(path, ".seg.nrrd")]))
        jobs = [pool.submit(write_labels, result.labels, volume, file, classes) for file in label_files]
        if volume.info.resampled:
            jobs.append(pool.submit(write_scan, volume, _beside(path, "_resampled_scan.nii.gz")))
        seg = _beside(path, ".seg.dcm")
        if dicom_source is not None:
            write_dicom_seg(result.labels, dicom_source, seg, classes, volume.info.series_key)
        write_csv(_beside(path, "_volumes.csv"), result.table)
        write_csv(_beside(path, "_profile.csv"), result.profile)
        save_picture(draw_planes(volume, result.labels, classes, result.table), _beside(path, "_overview.png"))
        save_picture(draw_profile(result.profile, classes), _beside(path, "_profile.png"))
        for job in jobs:
            job.result()
        facts = {
            "series": volume.info.series,
            "flags": volume.info.flags,
            "version": __version__,
            "model": result.model,
        }
        write_record(_beside(path, "_result.json"), {"tissues": result.table} | facts, [*label_files, seg])
        remove_stale(output.with_name(seg.name), read_record(_beside(output, "_result.json")))


def _beside(output: Path, ending: str) -> Path:
    suffix = next(suffix for suffix in SUFFIXES if output.name.lower().endswith(suffix))
    return output if suffix == ending else output.with_name(output.name[: -len(suffix)] + ending)


def _check_output(output: Path, scan: ScanSource) -> None:
    """Refuse to overwrite the scan, labels edited since we wrote them, or a segmentation that the user did not name."""
    record = read_record(_beside(output, "_result.json"))
    if output.name == l3.LABELS and output.exists() and "level" in read_record(output.with_name(l3.RESULT)):
        raise InputError(f"{output} holds the labels of `cttissue l3`, which would be lost. Choose another name.")
    for path in output, _beside(output, ".seg.nrrd"):
        if isinstance(scan, str | os.PathLike) and path.exists() and Path(scan).exists() and path.samefile(scan):
            raise InputError(f"{path} is the scan itself, which the labels would overwrite. Choose another name.")
        if (path != output or path.name in record.get(DIGESTS, {})) and is_edited(path, record):
            raise InputError(
                f"{path} holds edited labels, which this run would overwrite. Choose another name, or delete it."
            )

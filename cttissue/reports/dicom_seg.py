"""Labels as a DICOM Segmentation object that refers to the scan's own images."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import Code, LabelClass
from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable, whole_file
from cttissue.imaging.finding import located
from cttissue.imaging.formats import is_image_file, refusing
from cttissue.imaging.reading import ScanSource
from cttissue.imaging.volume import Volume

if TYPE_CHECKING:
    from highdicom.seg import SegmentDescription
    from pydicom import Dataset

    from cttissue.imaging.dicom.frames import Frame

SERIES_NUMBER = 9001
# Nothing else passes from the source images, so the patient's name and birth date do not.
_COPIED = """
    SpecificCharacterSet SOPClassUID SOPInstanceUID StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID Modality
    PatientID PatientSex AccessionNumber StudyID StudyDate StudyTime ImagePositionPatient ImageOrientationPatient
    PixelSpacing Rows Columns NumberOfFrames SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    DimensionIndexSequence LossyImageCompression
"""
_MAY_BE_EMPTY = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"


def check_dicom_source(scan: ScanSource) -> None:
    """Refuse, before any long work, a scan that has no DICOM images for a segmentation to refer to."""
    if isinstance(scan, Volume) or is_image_file(located(scan)[0]):
        raise InputError(
            "A DICOM SEG refers to the scan's DICOM images, and this scan is not DICOM. "
            "Give the DICOM folder, or use the .seg.nrrd or NIfTI labels."
        )


def write_dicom_seg(
    labels: NDArray, scan: ScanSource, path: PathLike, classes: Sequence[LabelClass], series: str | int | None = None
) -> None:
    """Write labels, on the working grid of ``read_scan(scan, series)``, as a binary DICOM SEG in the scan's study."""
    import highdicom
    from pydicom.uid import generate_uid

    from cttissue.imaging.dicom.headers import quietly
    from cttissue.imaging.dicom.loading import load_series, opened_series
    from cttissue.imaging.dicom.series import ranked

    check_dicom_source(scan)
    assert not isinstance(scan, Volume)
    path, (source, files) = check_writable(path), located(scan)
    with refusing(source), opened_series(source, files) as found:
        chosen = ranked(found, series)[0]
        volume = load_series(chosen)
        if labels.shape != volume.hu.shape:
            raise InputError(f"The labels, of shape {labels.shape}, are not those of its {chosen}. Check --series.")
        numbers = np.zeros(256, np.uint8)  # segments are numbered from 1 without a break
        numbers[[label.value for label in classes]] = range(1, len(classes) + 1)
        planes = volume.to_own(labels)
        used = np.flatnonzero(planes.any(axis=(1, 2))).tolist() or [0]
        run = slice(used[0], used[-1] + 1)
        frames = chosen.frames if volume.info.resampled else chosen.frames[run]
        sources = _sources(frames, float(np.linalg.norm(volume.own_affine[:3, 2])))
    pixels, further = numbers[planes[run]], []
    if "PerFrameFunctionalGroupsSequence" in sources[0]:
        sources, further = sources[:1], sources[1:]
    if volume.info.resampled or further:  # no image for each slice: the segmentation has its own grid
        affine = volume.own_affine[:, [2, 1, 0, 3]]
        affine[:, 3] += affine[:, 0] * run.start
        pixels = highdicom.Volume(pixels, affine, "PATIENT", frame_of_reference_uid=sources[0].FrameOfReferenceUID)
    elif "PerFrameFunctionalGroupsSequence" in sources[0]:
        in_file_order = np.zeros((len(sources[0].PerFrameFunctionalGroupsSequence), *pixels.shape[1:]), np.uint8)
        in_file_order[[frame.index for frame in frames]] = pixels
        pixels = in_file_order
    with quietly(), whole_file(path) as scratch:
        highdicom.seg.Segmentation(
            source_images=sources,
            further_source_images=further or None,
            pixel_array=pixels,
            segmentation_type="BINARY",
            segment_descriptions=[_segment(number, label) for number, label in enumerate(classes, 1)],
            series_instance_uid=generate_uid(None),
            series_number=SERIES_NUMBER,
            sop_instance_uid=generate_uid(None),
            instance_number=1,
            manufacturer="CTTissue",
            manufacturer_model_name="CTTissue",
            software_versions=__version__,
            device_serial_number="0",
            series_description="CTTissue labels, for research use",
        ).save_as(scratch)


def _sources(frames: Sequence["Frame"], step_mm: float) -> list["Dataset"]:
    """What a segmentation needs of each image's file, with stand-ins for what anonymisers remove."""
    from pydicom import dcmread
    from pydicom.uid import generate_uid

    from cttissue.imaging.dicom.sources import open_file

    sources: list[Dataset] = []
    fresh = {f"{key}UID": generate_uid(None) for key in ("StudyInstance", "SeriesInstance", "FrameOfReference")}
    for header in dict.fromkeys(frame.header for frame in frames):
        with open_file(header.file) as stream:
            source = dcmread(stream, stop_before_pixels=True, force=True, specific_tags=_COPIED.split())
        spare = fresh | {key: source.file_meta.get(f"MediaStorage{key}") for key in ("SOPClassUID", "SOPInstanceUID")}
        for keyword, value in spare.items():
            setattr(source, keyword, source.get(keyword) or value)
        if not (source.SOPClassUID and source.SOPInstanceUID):
            raise InputError(
                "Its images have lost their UIDs, so no DICOM SEG can refer to them. Use the NIfTI labels."
            )
        for keyword in _MAY_BE_EMPTY.split():
            source.setdefault(keyword, None)
        source.PatientSex = source.PatientSex if source.PatientSex in ("F", "M", "O") else None
        source.SliceThickness = source.SpacingBetweenSlices = f"{step_mm:.6g}"
        source.file_meta.TransferSyntaxUID = header.syntax
        sources.append(source)
    return sources


def _segment(number: int, label: LabelClass) -> "SegmentDescription":
    import highdicom
    from pydicom.sr.coding import Code as Concept

    def concept(code: Code) -> Concept:
        return Concept(code[0], "SCT", code[1])

    family = Concept("123110", "DCM", "Artificial Intelligence")
    return highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=label.title.replace("\\", "/")[:64],
        segmented_property_category=concept(label.category),
        segmented_property_type=concept(label.type),
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence("CTTissue", family, __version__),
        anatomic_regions=[concept(label.region)] if label.region else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*label.colour),
    )

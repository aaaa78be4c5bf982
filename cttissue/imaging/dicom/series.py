"""Sorting images into series, and the rule that chooses one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydicom import uid

from cttissue.errors import InputError
from cttissue.imaging.dicom.acquisitions import split_acquisitions
from cttissue.imaging.dicom.facts import anonymous, info_of
from cttissue.imaging.dicom.frames import Frame
from cttissue.imaging.dicom.headers import identity, number, raw, text

MIN_LENGTH_MM = 50
"""Shorter stacks, such as bolus tracking, come last."""
_PROJECTION = re.compile(r"(?<![A-Z])(MIPS?|MIN ?IP|MAXIMUM|MINIMUM|PJN|PROJECTION|VRT)(?![A-Z]|.DOSE)")
_VIRTUAL = re.compile(
    r"(?<![A-Z])(VNC|VUE|VNCA|VIRTUAL|IODINE|SUBTRACTION|MAT_REMOVED|MAT_MODIFIED|HU_MOD)(?![A-Z]|.COLON)"
)
_ABDOMEN = re.compile(r"ABD|PELV|LIVER|PANCR|KIDN|RENAL|BODY|PORTAL|(?<![A-Z])(CAP|TAP|AP)(?![A-Z])")
_ELSEWHERE = re.compile(r"CHEST|THORA|LUNG|HEAD|BRAIN|NECK|HEART|CARDI|EXTREM|(?<![A-Z])LEGS?(?![A-Z])")
_SHARP = re.compile(r"LUNG|BONE|EDGE|SHARP|^[BIH][A-Z]?[5-9]\d|^FC(3|5|8)\d|^Y[A-F]$")
_KINDS = ("original", "derived", "virtual", "projection")


@dataclass(frozen=True)
class Series:
    """One stack of images that could be read as a scan, or that could not, and why."""

    key: str
    """What ``--series`` takes: the series number, with ``.1``, ``.2`` where several stacks share it."""
    description: str
    images: int
    study_date: str | None
    kernel: str | None
    kind: str
    """``original``, ``derived``, ``virtual`` (as virtual non-contrast) or ``projection``."""
    plane: str | None = None
    step_mm: float | None = None
    problem: str | None = None
    """What it is, if it cannot be measured."""
    patient: int = 1
    """Patients are told apart by numbers, never by name."""
    chosen: bool = False
    frames: Sequence[Frame] = field(default=(), repr=False, compare=False)

    @property
    def length_mm(self) -> float:
        return self.images * (self.step_mm or 0)

    def __str__(self) -> str:
        name = f'series {self.key} "{self.description}"' if self.description else f"series {self.key}"
        return f"{name} ({self.problem or f'{self.kind} {self.plane}, {self.images} image' + 's' * (self.images > 1)})"


def sort_into_series(frames: Sequence[Frame]) -> list[Series]:
    """Every stack among the images, in the order of the series numbers."""
    lone = Counter(identity(frame.data, "SeriesInstanceUID") for frame in frames)
    planes: dict[tuple[float, ...], tuple[float, ...]] = {}
    patients: dict[bytes, int] = {}
    groups: dict[tuple, list[Frame]] = defaultdict(list)
    for frame in frames:
        data, problem = frame.data, frame.problem
        patient = patients.setdefault(_patient(frame), len(patients) + 1)
        series_uid = identity(data, "SeriesInstanceUID")  # some anonymisers give every file its own
        series = (int(number(data, "SeriesNumber") or 0), raw(data, "StudyDate"), series_uid * (lone[series_uid] > 1))
        making = raw(data, "ConvolutionKernel"), bool(raw(data, "RescaleIntercept"))
        shape = () if problem else (_kind(frame), frame.size, _plane(frame.plane, planes), making)
        groups[series, patient, problem or "", shape].append(frame)

    found = []
    for (series, patient, problem, _), members in sorted(groups.items(), key=lambda group: group[0]):
        if problem:
            found.append(_described(str(series[0]), patient, members, problem))
            continue
        for each in split_acquisitions(members):
            mixed = "several acquisitions that nothing in the headers tells apart" if each.mixed else None
            found.append(_measured(_described(str(series[0]), patient, each.frames, mixed)))
    return _with_unique_keys(found)


def _with_unique_keys(found: list[Series]) -> list[Series]:
    totals, seen = Counter(series.key for series in found if not series.problem), Counter[str]()
    for index, series in enumerate(found):
        if not series.problem and totals[series.key] > 1:
            seen[series.key] += 1
            found[index] = replace(series, key=f"{series.key}.{seen[series.key]}")
    return found


def ranked(found: Sequence[Series], wanted: str | int | None = None) -> list[Series]:
    """The series that can be measured, best first. Raises InputError if there is none, or no safe choice."""
    listing = "`cttissue series` lists them"
    if wanted is not None:
        keys = ", ".join(dict.fromkeys(series.key for series in found))
        wanted = re.sub(r"^series (\S+).*", r"\1", str(wanted).strip())  # as a result names it
        found = [series for series in found if _is_named(series, wanted)]
        if not found:
            raise InputError(f"It has no series {wanted}, only {keys}; {listing}.")
    usable = [series for series in found if not series.problem]
    if not usable:
        raise InputError(
            f"It holds no CT that can be measured: {', '.join(map(str, found[:5]))}. Give an axial CT series."
        )
    remedy = f"Give one study's folder, choose with --series ({listing}), or run `cttissue batch` on all, unzipped."
    if (count := len({series.patient for series in usable})) > 1:
        raise InputError(f"It holds scans of several patients ({count}), where one is expected. {remedy}")
    studies = {identity(series.frames[0].data, "StudyInstanceUID") for series in usable}
    if len(studies) > 1 and not _one_visit(usable):
        raise InputError(
            f"It holds several studies ({len(studies)}), which may be of several patients or days, where one is "
            f"expected. {remedy}"
        )

    order: list[Series] = []
    while usable:
        best = min(map(_merit, usable))
        peers = [series for series in usable if _merit(series) == best]
        longest_mm = max(series.length_mm for series in peers)
        order += sorted((series for series in peers if series.length_mm >= 0.85 * longest_mm), key=_finish)
        usable = [series for series in usable if not any(series is taken for taken in order)]
    return order


def _one_visit(found: Sequence[Series]) -> bool:
    """Whether studies are known to be of one patient and day. Anonymisers blank both, or give everyone the same."""
    keywords = "PatientID", "StudyDate", "PatientBirthDate", "PatientSex", "PatientAge"
    first, *others = ([raw(series.frames[0].data, keyword) for keyword in keywords] for series in found)
    named = all(first[:2]) and not first[0].upper().startswith(b"ANON")
    return named and all(other == first for other in others)


def _merit(series: Series) -> tuple[bool, int, bool, bool]:
    """What counts before length. Less is better."""
    words = (series.description.upper(), text(series.frames[0].data, "BodyPartExamined").upper())
    region = next((each for each in words if _ABDOMEN.search(each) or _ELSEWHERE.search(each)), "ABD")
    short = series.length_mm < MIN_LENGTH_MM
    return short, _KINDS.index(series.kind), series.plane != "axial", not _ABDOMEN.search(region)


def _finish(series: Series) -> tuple[bool, bool, bool]:
    """What counts among series of about one length: noise moves pixels out of muscle's range, and thick slices blur."""
    step_mm = series.step_mm or 0
    return bool(_SHARP.search((series.kernel or "").upper())), step_mm > 5.1, step_mm < 1.9


def _is_named(series: Series, wanted: str) -> bool:
    key = wanted.lstrip("0") or "0"
    return key in (series.key, series.key.partition(".")[0]) or wanted == text(
        series.frames[0].data, "SeriesInstanceUID"
    )


def _patient(frame: Frame) -> bytes:
    """Anonymisers blank the ID or the name, or give everyone the same of one, so both count."""
    return raw(frame.data, "PatientID") + b"\\" + re.sub(rb"[\^ ]", b"", raw(frame.data, "PatientName").upper())


def _plane(plane: tuple[float, ...], known: dict[tuple[float, ...], tuple[float, ...]]) -> tuple[float, ...]:
    """The first plane seen that is the same as this one but for rounding."""
    if plane not in known:
        alike = (other for other in dict.fromkeys(known.values()) if max(map(abs, np.subtract(plane, other))) < 2e-3)
        known[plane] = next(alike, plane)
    return known[plane]


def _kind(frame: Frame) -> str:
    description = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text(frame.data, "SeriesDescription"))  # as in ThinMIP
    words = " ".join([frame.image_type, description, text(frame.data, "RescaleType")]).upper()
    if _PROJECTION.search(words):
        return "projection"
    if _VIRTUAL.search(words):
        return "virtual"
    captured = text(frame.data, "SOPClassUID").startswith(uid.SecondaryCaptureImageStorage)
    return "derived" if captured or words.startswith("DERIVED") else "original"


def _described(key: str, patient: int, frames: Sequence[Frame], problem: str | None) -> Series:
    info, description = info_of(frames[0].data), anonymous(frames[0].data, "SeriesDescription")
    return Series(
        key, description, len(frames), info.study_date, info.kernel, _kind(frames[0]),
        problem=problem, patient=patient, frames=frames,
    )  # fmt: skip


def _measured(series: Series) -> Series:
    normal = np.cross(*np.reshape(series.frames[0].plane[:6], (2, 3)))
    plane = ("sagittal", "coronal", "axial")[np.abs(normal).argmax()]
    if np.linalg.norm(normal) < 0.9:
        return replace(series, problem="images whose orientation is not valid")
    if series.images == 1:
        return replace(
            series, plane=plane, problem=series.problem if plane == "axial" else f"a localizer or one {plane} image"
        )
    steps_mm = np.diff(np.array([frame.origin for frame in series.frames]) @ normal)
    return replace(series, plane=plane, step_mm=round(float(np.median(steps_mm)), 3))

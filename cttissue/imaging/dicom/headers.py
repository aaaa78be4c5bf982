"""The header of one DICOM file.

Values are taken from their raw bytes. That is several times quicker than pydicom's conversion, forgives what
anonymisers write, and raises no warning that would quote a patient's name.
"""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.tag import BaseTag, Tag

from cttissue.errors import InputError
from cttissue.imaging.dicom.sources import File, check_deflated, open_file

_KEYWORDS = """
    ImageType SOPClassUID SOPInstanceUID StudyDate AcquisitionDateTime AcquisitionTime AccessionNumber Modality
    SeriesDescription PatientName PatientID PatientBirthDate PatientSex PatientAge PatientSize PatientWeight
    ContrastBolusAgent ContrastBolusAgentSequence BodyPartExamined SliceThickness KVP ConvolutionKernel
    StudyInstanceUID SeriesInstanceUID SeriesNumber AcquisitionNumber InstanceNumber ImagePositionPatient
    ImageOrientationPatient TemporalPositionIdentifier SamplesPerPixel PhotometricInterpretation NumberOfFrames Rows
    Columns PixelSpacing BitsAllocated BitsStored PixelRepresentation PixelPaddingValue RescaleIntercept RescaleSlope
    RescaleType FrameOfReferenceUID LossyImageCompression SharedFunctionalGroupsSequence
    PerFrameFunctionalGroupsSequence
"""
_tag = cache(Tag)
_WANTED = [int(_tag(keyword)) for keyword in _KEYWORDS.split()]
_PIXEL_DATA = 0x7FE00010
_SYNTAX_OF_ENCODING = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


@dataclass(frozen=True, eq=False)
class Header:
    """What was read of a file, and where its pixels start, if it has any."""

    file: File
    data: Dataset
    syntax: uid.UID
    pixels_at: int | None


@contextmanager
def quietly() -> Iterator[None]:
    """Silence pydicom's warnings about files that depart from the standard, as most do."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def looks_like_dicom(start: bytes) -> bool:
    """Whether a file's first bytes are a preamble, or an element of group 2 or 8 where there is none."""
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00") or start.startswith(b"DICM")


def read_header(file: File) -> Header | None:
    """The header, or None if the file is not DICOM or is damaged. Refuses one that inflates past the limits."""
    try:
        with open_file(file) as stream:
            start = stream.read(132)
            if not looks_like_dicom(start):
                return None
            stream.seek(0)
            read_preamble(stream, force=True)
            meta = read_dataset(stream, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
            if text(meta, "TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
                check_deflated(stream, file.name)  # pydicom inflates it whole, even for the header
            stream.seek(0)
            return _parse(file, stream)
    except InputError:
        raise
    except Exception:  # pydicom and zipfile raise errors of many kinds on damaged bytes
        return None


def _parse(file: File, stream: BinaryIO) -> Header:
    pixels_at = None

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal pixels_at
        if int(tag) == _PIXEL_DATA:
            pixels_at = stream.tell()
        return pixels_at is not None or not tag  # zeros, as a broken download leaves them

    data = read_partial(stream, at_pixels, force=True, specific_tags=_WANTED)
    implicit, little = data.original_encoding
    syntax = data.file_meta.get("TransferSyntaxUID") or _SYNTAX_OF_ENCODING[bool(implicit), bool(little)]
    return Header(file, Dataset(data), uid.UID(str(syntax)), pixels_at)


def raw(data: Dataset, keyword: str) -> bytes:
    """An element's bytes, without padding. Empty if it is absent."""
    element = data.get_item(_tag(keyword), keep_deferred=True)
    value = element.value if element is not None else None
    return value.strip(b" \0") if isinstance(value, bytes) else b""


def identity(data: Dataset, keyword: str) -> bytes:
    """A series or study UID. Where an anonymiser blanked it, the frame of reference still tells scans apart."""
    return raw(data, keyword) or raw(data, "FrameOfReferenceUID")


def text(data: Dataset, keyword: str) -> str:
    """An element's text in the file's character set."""
    value = raw(data, keyword)
    if value.isascii() and b"\x1b" not in value:
        return value.decode()
    return decode_bytes(value, convert_encodings(data.get("SpecificCharacterSet")), set())


def numbers(data: Dataset, keyword: str) -> tuple[float, ...]:
    """An element's decimal numbers. Empty unless all are finite."""
    with suppress(ValueError):
        values = tuple(map(float, raw(data, keyword).replace(b",", b".").split(b"\\")))
        if all(map(math.isfinite, values)):
            return values
    return ()


def number(data: Dataset, keyword: str) -> float | None:
    """An element's first decimal number."""
    return next(iter(numbers(data, keyword)), None)


def day(data: Dataset, keyword: str) -> date | None:
    """An element's date."""
    with suppress(ValueError):
        return date.fromisoformat(re.sub(r"\D", "", text(data, keyword)))
    return None

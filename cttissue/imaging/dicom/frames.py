"""The images of a DICOM file, one for a classic file and many for an enhanced one: place, kind and pixels."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.utils import get_j2k_parameters

from cttissue.errors import InputError
from cttissue.imaging.dicom.headers import Header, number, numbers, raw, text
from cttissue.imaging.dicom.sources import open_file
from cttissue.imaging.volume import AIR_HU

# The functional groups of PS3.3 C.7.6.16 and C.8.15.3 that hold what a classic file has at its top level.
_GROUPS = """
    PlanePositionSequence PlaneOrientationSequence PixelMeasuresSequence PixelValueTransformationSequence
    FrameContentSequence CTImageFrameTypeSequence CTReconstructionSequence CTXRayDetailsSequence
"""
_NOT_HU = {"MGML", "MG/ML", "Z_EFF", "ED", "EDW", "PCT", "OD"}  # the Rescale Types of PS3.3 C.11.1.1.2
_WRAPPED_PADDING = (2**16 - 2000, 2**16 - 3024)  # the usual paddings, in pixels that are declared unsigned
_END_OF_IMAGE = b"\xff\xd9"
_PLUGINS = {uid.RLELossless: "pylibjpeg", **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls")}
# imagecodecs decodes these. Of pydicom's own plug-ins, one is GPL, one aborts on damage, and the others hold the GIL.
THREADED_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


@dataclass(frozen=True, eq=False)
class Frame:
    """One image."""

    header: Header
    index: int
    data: Dataset
    """The file's elements, with those of this frame's functional groups laid over them."""
    origin: tuple[float, ...]
    plane: tuple[float, ...]
    """Two direction cosines, then the spacing of rows and of columns: 8 numbers."""
    size: tuple[int, int]

    @property
    def steps(self) -> NDArray[np.float64]:
        """The LPS vectors from column to column and from row to row. PixelSpacing has them the other way round."""
        cosines = np.reshape(self.plane[:6], (2, 3))
        return cosines / np.linalg.norm(cosines, axis=1, keepdims=True) * [[self.plane[7]], [self.plane[6]]]

    @property
    def image_type(self) -> str:
        return (text(self.data, "FrameType") or text(self.data, "ImageType")).upper()

    @property
    def seconds(self) -> float:
        """When it was acquired, from midnight. 0 if unknown."""
        stamp = raw(self.data, "FrameAcquisitionDateTime") or raw(self.data, "AcquisitionDateTime")
        match = re.match(rb"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", raw(self.data, "AcquisitionTime") or stamp[8:])
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) if match else 0.0

    @property
    def problem(self) -> str | None:
        """What the image is, if it is not a slice of a CT."""
        modality = text(self.data, "Modality").upper()
        if modality != "CT" and (modality or not uid.UID(text(self.data, "SOPClassUID")).name.startswith("CT")):
            return f"{'PET' if modality == 'PT' else modality[:16] or 'of no modality'}, not CT"
        if re.search("LOCALIZER|SCOUT|TOPOGRAM", self.image_type):
            return "a localizer"
        if not raw(self.data, "PhotometricInterpretation").startswith(b"MONO") or "SCREEN SAVE" in self.image_type:
            return "a screenshot or report"
        if len(self.origin) != 3 or len(self.plane) != 8 or min(self.size) < 1:
            return "a screenshot, a report or images without position, orientation and pixel spacing"
        if min(self.plane[6:]) <= 0 or not any(self.plane[:3]) or not any(self.plane[3:6]):
            return "images whose pixel spacing or orientation is zero"
        if text(self.data, "RescaleType").upper() in _NOT_HU:
            return "a material map, not Hounsfield units"
        return None


def frames_of(header: Header) -> list[Frame]:
    """The images of a file: none if it has no pixels, or if its header is damaged."""
    if header.pixels_at is None:
        return []
    try:
        size = (int(header.data.Rows), int(header.data.Columns))
        if groups := header.data.get("PerFrameFunctionalGroupsSequence"):
            shared = _overlaid(header.data, (header.data.get("SharedFunctionalGroupsSequence") or [Dataset()])[0])
            datasets = [_overlaid(shared, group) for group in groups]
        elif (number(header.data, "NumberOfFrames") or 1) > 1:
            return [Frame(header, 0, header.data, (), (), size)]  # its frames have no places
        else:
            datasets = [header.data]
    except Exception:  # pydicom raises errors of many kinds on damaged bytes
        return []
    return [
        Frame(
            header,
            index,
            data,
            numbers(data, "ImagePositionPatient"),
            numbers(data, "ImageOrientationPatient") + numbers(data, "PixelSpacing"),
            size,
        )
        for index, data in enumerate(datasets)
    ]


def _overlaid(data: Dataset, group: Dataset) -> Dataset:
    elements = dict(data.items())
    for keyword in _GROUPS.split():
        if sequence := group.get(keyword):
            elements.update(sequence[0].items())
    return Dataset(elements)


class PixelReader:
    """Decodes frames to HU, in any thread. It keeps the last file's bytes, since its other frames come next."""

    def __init__(self) -> None:
        self._header: Header | None = None
        self._encoded: Sequence[bytes | memoryview] = ()
        self._lock = Lock()

    def read(self, frame: Frame) -> NDArray | None:
        """The frame's values after its own rescale, or None if it cannot be decoded."""
        syntax = frame.header.syntax
        if not syntax.is_transfer_syntax or (syntax.is_compressed and syntax not in (*_PLUGINS, *THREADED_SYNTAXES)):
            raise InputError(
                f"Its images are encoded as {syntax.name}, which cannot be read. Export them uncompressed."
            )
        try:
            return _rescaled(self._decode(frame), frame.data)
        except (MemoryError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # each decoder has errors of its own, and a panic in Rust's is no Exception
            return None

    def _decode(self, frame: Frame) -> NDArray:
        header = frame.header
        options = as_pixel_options(frame.data, number_of_frames=1, pixel_keyword="PixelData")
        length = frame.size[0] * frame.size[1] * options["bits_allocated"] // 8
        encoded: bytes | memoryview
        if isinstance(header.file, Path) and not (header.syntax.is_compressed or header.syntax.is_deflated):
            with header.file.open("rb") as stream:
                stream.seek((header.pixels_at or 0) + frame.index * length)
                encoded = stream.read(length)
        else:
            with self._lock:
                if header is not self._header:
                    self._encoded, self._header = _encoded_frames(header, length), header
                encoded = self._encoded[frame.index]
        syntax = header.syntax
        if syntax in THREADED_SYNTAXES:
            import imagecodecs

            stream_bytes = bytes(encoded)
            if syntax in uid.JPEGTransferSyntaxes:
                pixels = imagecodecs.jpeg_decode(stream_bytes).reshape(frame.size)
            else:  # the stream's own depth holds, but the header's sign
                pixels = imagecodecs.jpeg2k_decode(stream_bytes).reshape(frame.size)
                options["bits_stored"] = get_j2k_parameters(stream_bytes).get("precision", options["bits_stored"])
                options["bits_allocated"] = 8 * pixels.itemsize
            encoded, syntax = pixels.astype(f"<u{options['bits_allocated'] // 8}").tobytes(), uid.ExplicitVRLittleEndian
        elif syntax.is_compressed:
            encoded = encapsulate([bytes(encoded)])
        return get_decoder(syntax).as_array(encoded, decoding_plugin=_PLUGINS.get(syntax, ""), **options)[0]


def _encoded_frames(header: Header, length: int) -> Sequence[bytes | memoryview]:
    with open_file(header.file) as stream:
        whole = stream.read()
    if header.syntax.is_deflated:
        pixels = memoryview(dcmread(io.BytesIO(whole), force=True).PixelData)
    else:
        pixels = memoryview(whole)[header.pixels_at :]
    if not header.syntax.is_compressed:
        return [pixels[start : start + length] for start in range(0, len(pixels), length)]
    count = len(header.data.get("PerFrameFunctionalGroupsSequence") or [None])
    frames = list(generate_frames(io.BytesIO(pixels), number_of_frames=count))
    if header.syntax != uid.RLELossless and not all(_END_OF_IMAGE in frame[-256:] for frame in frames):
        raise EOFError  # JPEG decoders make a picture of half a stream without a word
    return frames


def _rescaled(stored: NDArray, data: Dataset) -> NDArray:
    slope, intercept = number(data, "RescaleSlope") or 1.0, number(data, "RescaleIntercept") or 0.0
    hu = stored.astype(np.float32)
    if slope != 1:
        hu *= slope
    hu += intercept
    # Padding is mostly far below air, where it is clamped anyway. Some is far above; some is declared, wrongly, as 0.
    if "PixelPaddingValue" in data and isinstance(padding := data.PixelPaddingValue, int):
        padding = np.array(padding).astype(stored.dtype)
        if padding * slope + intercept > 3000:
            hu[stored == padding] = AIR_HU
    if (corner := int(stored.flat[0])) in _WRAPPED_PADDING:
        hu[stored == corner] = AIR_HU
    return hu

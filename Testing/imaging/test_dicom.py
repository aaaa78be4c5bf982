"""The forms in which one scan is stored, each of which must read as the clean one."""

import shutil
from pathlib import Path

import gdcm
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.fileset import FileSet

from cttissue import read_scan
from cttissue.imaging.dicom import frames, headers
from Testing.imaging.dicom_forms import CORONAL, HU, LOCALIZER, OTHER, SAME_SERIES, assert_clean, changed, encoded
from Testing.imaging.scans import AFFINE, AXIAL, enhanced, images, save, turned


def rescaled_by_slice(other_type=np.int16):
    forms = [{"intercept": -1024}, {"intercept": -1100, "dtype": other_type}, {"intercept": -2000, "slope": 0.5}]
    return [images(HU, **SAME_SERIES, **forms[k % 3])[k] for k in range(len(HU))]


def with_strays():
    screenshot = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImageType": ["DERIVED", "SECONDARY"]}
    placeless = {"ImagePositionPatient": None, "ImageOrientationPatient": None}
    report = {"SOPClassUID": uid.XRayRadiationDoseSRStorage, "Modality": "SR", "PixelData": None}
    strays = [LOCALIZER, CORONAL, screenshot, screenshot | placeless, report, {"Modality": "MR", "PatientID": "8"}]
    return images(HU, **SAME_SERIES) + [images(OTHER[:1], **SAME_SERIES, **each)[0] for each in strays]


SAME_AS_CLEAN = {
    "plain": lambda: images(HU),
    "signed": lambda: images(HU, intercept=0, dtype=np.int16),
    "12 bits with the sign left unextended": lambda: images(
        HU & 0xFFF, intercept=0, dtype=np.int16, BitsStored=12, HighBit=11
    ),
    "rescale by slice": rescaled_by_slice,
    "lying numbers": lambda: changed(
        images(HU, SliceThickness=9, SpacingBetweenSlices=-1), InstanceNumber=lambda k: k * 7 % 5
    ),
    "an acquisition a slice": lambda: changed(
        images(HU), AcquisitionNumber=lambda k: k, AcquisitionTime=lambda k: f"10{k:02}00"
    ),
    "an acquisition a table step": lambda: changed(images(HU), AcquisitionNumber=lambda k: k // 4),
    "a series UID a file": lambda: changed(images(HU), SeriesInstanceUID=lambda k: f"1.2.9.{k}"),
    "one instance UID for all": lambda: images(HU, SOPInstanceUID="1.2.6"),
    "jittered orientation": lambda: changed(
        images(HU), ImageOrientationPatient=lambda k: [1, k % 2 * 1e-5, *AXIAL[2:]]
    ),
    "words that only sound derived": lambda: images(HU, SeriesDescription="Virtual colonoscopy, minimum dose"),
    "sent twice": lambda: images(HU) * 2,
    "partly sent again with new UIDs": lambda: (
        images(HU, **SAME_SERIES) + images(HU, **SAME_SERIES, InstanceNumber=9)[5:12]
    ),
    "strays in the series": with_strays,
    "implicit": lambda: encoded(images(HU), uid.ImplicitVRLittleEndian),
    "deflated": lambda: encoded(images(HU), uid.DeflatedExplicitVRLittleEndian),
    "RLE": lambda: encoded(images(HU), uid.RLELossless),
    "JPEG-LS": lambda: encoded(images(HU), uid.JPEGLSLossless),
    "JPEG 2000": lambda: encoded(images(HU, intercept=0, dtype=np.int16), uid.JPEG2000Lossless),
    "enhanced": lambda: enhanced(rescaled_by_slice(np.uint16)[::-1]),
    "enhanced, compressed": lambda: encoded(enhanced(images(HU)), uid.RLELossless),
    "enhanced, in two files": lambda: enhanced(images(HU, **SAME_SERIES)[:9]) + enhanced(images(HU, **SAME_SERIES)[9:]),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_forms_of_one_scan(tmp_path, form):
    folder = save(SAME_AS_CLEAN[form](), tmp_path / "scan")
    assert_clean(read_scan(folder))
    assert_clean(read_scan(shutil.make_archive(tmp_path / "zipped", "zip", folder)))


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "ExplicitVRBigEndian"])
@pytest.mark.parametrize("form", ["plain", "signed"])
def test_syntaxes_written_by_gdcm(tmp_path, syntax, form):
    for file in save(SAME_AS_CLEAN[form](), tmp_path).iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(file))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(file))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert pydicom.dcmread(file).file_meta.TransferSyntaxUID != uid.ExplicitVRLittleEndian
    assert_clean(read_scan(tmp_path))


def test_12_bit_lossy_jpeg_decodes_as_in_itk():
    path = Path(pydicom.__file__).parent / "data" / "test_files" / "JPGExtended.dcm"
    (frame,) = frames.frames_of(headers.read_header(path))
    np.testing.assert_allclose(
        frames.PixelReader().read(frame), sitk.GetArrayFromImage(sitk.ReadImage(path))[0], atol=1
    )


@pytest.mark.parametrize("name", ["J2K_pixelrep_mismatch", "693_J2KI", "JPEG2000", "MR_small_jp2klossless"])
def test_jpeg_2000_decodes_as_in_pydicom_where_header_and_stream_disagree_too(name):
    path = Path(pydicom.__file__).parent / "data" / "test_files" / f"{name}.dcm"
    (frame,) = frames.frames_of(headers.read_header(path))
    stored = pydicom.pixels.pixel_array(path, decoding_plugin="pylibjpeg")
    np.testing.assert_array_equal(frames.PixelReader().read(frame), pydicom.pixels.apply_rescale(stored, frame.data))


def test_the_real_compressed_series_reads_as_in_itk(data):
    folder = data / "dicom" / "abdomen-compressed"
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    volume = read_scan(folder)
    np.testing.assert_array_equal(volume.to_own(volume.hu), sitk.GetArrayFromImage(image).clip(-1024))
    np.testing.assert_allclose(volume.own_affine[:3, 3], image.GetOrigin(), atol=1e-3)
    np.testing.assert_allclose(volume.spacing_mm[::-1], image.GetSpacing(), atol=1e-3)


@settings(derandomize=True, max_examples=16, deadline=None)
@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3), st.randoms(use_true_random=False))
def test_any_position_reformat_or_file_order(tmp_path_factory, order, flips, random):
    datasets = images(*turned(HU, AFFINE, order, flips))
    random.shuffle(datasets)
    assert_clean(read_scan(save(datasets, tmp_path_factory.mktemp("turned"))))


@pytest.mark.parametrize(("step_mm", "decimals"), [(0.625, 1), (1.25, 0), (2.5, 0), (3.27, 1)])
def test_rounded_positions_are_an_even_grid(tmp_path, step_mm, decimals):
    origins = np.round(np.outer(range(len(HU)), [0, 0, step_mm]), decimals)
    volume = read_scan(save(images(HU, origins=origins), tmp_path))
    np.testing.assert_array_equal(volume.hu, HU)
    assert volume.spacing_mm[0] == pytest.approx(step_mm, abs=0.3 * 10**-decimals / len(HU))
    assert not volume.info.resampled


@pytest.mark.parametrize(
    ("padding", "form"),
    [(-3024, {"dtype": np.int16}), (-2000, {"dtype": np.int16, "intercept": 0}), (62512, {})],
)
def test_padding_becomes_air(tmp_path, padding, form):
    datasets = images(np.where(HU < -500, padding, HU.astype(int)), **form)
    for dataset in datasets:
        dataset.add_new("PixelPaddingValue", "SS", -2000)
    assert_clean(read_scan(save(datasets, tmp_path)), np.where(HU < -500, -1024, HU))


@pytest.mark.parametrize("padding", [-2000, -3024])
def test_negative_padding_in_unsigned_pixels_becomes_air(tmp_path, padding):
    corner = np.add(*np.mgrid[:40, :48]) < 6
    datasets = images(np.where(corner, padding - 1024, HU))
    assert_clean(read_scan(save(datasets, tmp_path)), np.where(corner, -1024, HU))


def test_nested_folders_stray_files_and_no_preamble(tmp_path):
    datasets, root = images(HU), tmp_path / "Müller 患者"
    save(datasets[:10], root / "a" / "b")
    for k, dataset in enumerate(datasets[10:]):
        if k % 2:
            del dataset.file_meta
        dataset.save_as(root / f"{k}.ima", implicit_vr=bool(k % 2))
    for name, content in {"empty": b"", "a.txt": b"text", "b.dcm": b"\x08\x00" * 99, "._0": bytes(4096)}.items():
        (root / name).write_bytes(content)
    assert_clean(read_scan(root))


def test_dicomdir(tmp_path):
    files = FileSet()
    for dataset in images(HU, StudyTime="1200", StudyID="1"):
        files.add(dataset)
    files.write(tmp_path)
    assert_clean(read_scan(tmp_path / "DICOMDIR"))


def test_one_file_means_its_series(tmp_path):
    save(images(HU), tmp_path, "a")
    save(images(OTHER, SeriesNumber=3, PatientID="8"), tmp_path, "b")
    assert_clean(read_scan(tmp_path / "a3"))
    assert_clean(read_scan(tmp_path / "b3"), OTHER)
    assert_clean(read_scan(save(images(HU[:1]), tmp_path / "lone") / "0"), HU[:1])

import logging
import shutil
import zipfile
import zlib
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

from cttissue import InputError, find_scans, list_series, read_scan
from cttissue.cli import main
from cttissue.imaging.dicom import frames, headers
from cttissue.imaging.dicom.facts import info_of_file
from cttissue.imaging.reading import other_series
from Testing.imaging.scans import AFFINE, AXIAL, BIRTH_DATE, NAME, body, enhanced, images, save, turned

HU, OTHER = body(), body(seed=1)
SAME_SERIES = {"SeriesInstanceUID": "1.2.5"}
LOCALIZER = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
CORONAL = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}


def assert_clean(volume, hu=HU, flags=()):
    np.testing.assert_array_equal(volume.hu, hu)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=0.05)
    assert volume.info.flags == flags and not volume.info.resampled


def changed(datasets, **elements):
    for k, dataset in enumerate(datasets):
        dataset.update({keyword: value(k) for keyword, value in elements.items()})
    return datasets


def encoded(datasets, syntax):
    for dataset in datasets:
        if syntax.is_compressed:
            dataset.compress(syntax, generate_instance_uid=False)
        dataset.file_meta.TransferSyntaxUID = syntax
    return datasets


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


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.RLELossless]
)
@pytest.mark.parametrize("kept", [0.05, 0.9])
def test_an_unreadable_slice_is_a_gap_unless_it_was_sent_again(tmp_path, syntax, kept):
    datasets = encoded(images(HU), syntax)
    save(datasets[:5] + datasets[6:], tmp_path)
    cut = save(datasets[5:6], tmp_path, "cut") / "cut0"
    cut.write_bytes(cut.read_bytes()[: int(kept * cut.stat().st_size)])
    volume = read_scan(tmp_path)
    assert volume.info.gaps == (5,) and volume.info.flags == ("missing_slices",)
    np.testing.assert_array_equal(np.delete(volume.hu, 5, 0), np.delete(HU, 5, 0))
    assert_clean(read_scan(save(datasets[5:6], tmp_path, "second")))


def test_unreadable_end_slices_leave_the_others_their_numbers(tmp_path):
    datasets = images(HU)
    datasets[0].PixelData = datasets[-1].PixelData = bytes(100)
    volume = read_scan(save(datasets, tmp_path))
    assert volume.info.gaps == (0, 23) and volume.info.flags == ("missing_slices",)
    np.testing.assert_array_equal(volume.hu[1:-1], HU[1:-1])
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-6)


@pytest.mark.parametrize("count", [1, 24])
def test_a_cut_short_file_that_is_the_whole_scan_is_refused(tmp_path, count):
    file = save(enhanced(images(HU)) if count > 1 else images(HU[:1]), tmp_path) / "0"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        read_scan(file)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(128, 900), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_never_crashes_the_reader(tmp_path_factory, at, noise):
    file = save(images(HU[:3], **SAME_SERIES), tmp_path_factory.getbasetemp() / "fuzzed") / "1"
    whole = file.read_bytes()
    file.write_bytes(whole[:at] + noise + whole[at + len(noise) :])
    assert find_scans(file.parent)
    try:
        assert read_scan(file.parent).hu.min() >= -1024
    except InputError as error:
        assert "fuzzed" in str(error)


WORSE = {
    "projection": {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "MIP"]},
    "virtual non-contrast": {"SeriesDescription": "Abd VNC 2.5"},
    "run-together projection": {"SeriesDescription": "AbdThinMIP"},
    "derived": {"ImageType": ["DERIVED", "SECONDARY", "AXIAL"]},
    "chest": {"SeriesDescription": "Thorax"},
    "sharp kernel": {"ConvolutionKernel": "B70f"},
}


@pytest.mark.parametrize("worse", WORSE)
def test_the_choice_among_series(tmp_path, worse):
    save(images(OTHER, SeriesNumber=1, **WORSE[worse]) + images(HU, SeriesDescription="Portal"), tmp_path)
    volume = read_scan(tmp_path)
    assert_clean(volume)
    assert volume.info.series == 'series 2 "Portal" (original axial, 24 images)'
    assert_clean(read_scan(tmp_path, 1), OTHER, () if worse in ("chest", "sharp kernel") else ("derived_series",))


def test_axial_then_longer_series_win_and_the_others_can_be_tried(tmp_path):
    coronal = images(*turned(body(30), AFFINE, (0, 2, 1), (0, 0, 1)), SeriesNumber=1)
    higher = images(body(60), SeriesNumber=3)[39:]
    save(coronal + images(OTHER[:21]) + higher + images(body(30), SeriesNumber=4), tmp_path)
    assert [(each.key, each.chosen) for each in list_series(tmp_path)] == [
        ("4", True),
        *((key, False) for key in "231"),
    ]
    assert [volume.info.series_key for volume in other_series(tmp_path)] == ["3"]


PHASES = {
    "acquisition number": ({"AcquisitionNumber": lambda k: 1}, {"AcquisitionNumber": lambda k: 2}),
    "time": ({"AcquisitionTime": lambda k: "100000"}, {"AcquisitionTime": lambda k: "100040.5"}),
    "numbered in turn": ({}, {"InstanceNumber": lambda k: 100 - k}),
    "numbered by place": ({"InstanceNumber": lambda k: 2 * k}, {"InstanceNumber": lambda k: 2 * k + 1}),
}


@pytest.mark.parametrize("told_by", PHASES)
def test_acquisitions_in_one_series_are_never_mixed(tmp_path, told_by):
    first, second = PHASES[told_by]
    save(changed(images(HU, **SAME_SERIES), **first) + changed(images(OTHER, **SAME_SERIES), **second), tmp_path)
    assert_clean(read_scan(tmp_path))
    assert_clean(read_scan(tmp_path, 2))
    assert_clean(read_scan(tmp_path, "2.2"), OTHER)


def test_acquisitions_between_one_anothers_slices_are_never_mixed(tmp_path):
    origins = AFFINE[:3, 3] + np.outer(np.arange(24) + 0.5, AFFINE[:3, 2])
    later = images(OTHER, origins=origins, AcquisitionNumber=2, **SAME_SERIES)
    assert_clean(read_scan(save(images(HU, AcquisitionNumber=1, **SAME_SERIES) + later, tmp_path)))


REFUSED = {
    "several patients": lambda: images(HU) + images(OTHER, PatientID="8"),
    "several studies": lambda: images(HU) + images(OTHER, StudyInstanceUID="1.3", StudyDate="20210101"),
    "MR, not CT": lambda: images(HU, Modality="MR"),
    "PET, not CT": lambda: images(HU, Modality="PT"),
    "a localizer": lambda: images(HU[:1], **LOCALIZER, **CORONAL),
    "material map": lambda: images(HU, RescaleType="MGML"),
    "intercept was never applied": lambda: images(HU, RescaleIntercept=None, RescaleSlope=None),
    "spacing": lambda: images(HU, PixelSpacing=[0.001, 0.001]),
    "past the limit": lambda: images(HU, Rows=60000, Columns=60000, PixelSpacing=[0.1, 0.1]),
    "a position is wrong": lambda: images(HU, origins=np.outer([*range(23), 40_000], [0, 0, 2.5])),
    "nothing in the headers tells apart": lambda: images(HU, **SAME_SERIES) + images(OTHER, **SAME_SERIES),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause_and_never_the_patient(tmp_path, cause, caplog, capsys, recwarn):
    caplog.set_level(logging.INFO)
    save(
        changed(REFUSED[cause](), SeriesDescription=lambda k: "PLANTED_zebulon 12.03.1947 abdomen"), tmp_path, "Planted"
    )
    with pytest.raises(InputError, match=cause) as refusal:
        read_scan(tmp_path)
    assert main(["series", str(tmp_path)]) == 0
    said = f"{refusal.value} {capsys.readouterr()} {caplog.text} {recwarn.list} {list_series(tmp_path)}".lower()
    said = said.replace(str(tmp_path).lower(), "")
    assert "abdomen" in said and not any(word in said for word in [*NAME.lower().split("^"), BIRTH_DATE, "03.1947"])


@pytest.mark.parametrize("form", [{"PatientID": ""}, {"PatientID": "Anonymous"}, {"StudyDate": ""}])
def test_studies_are_one_visit_only_if_their_headers_say_so(tmp_path, form):
    assert_clean(read_scan(save(images(HU) + images(OTHER[:22], StudyInstanceUID="1.3", SeriesNumber=3), tmp_path)))
    with pytest.raises(InputError, match="several patients or days"):
        read_scan(save(images(HU, **form) + images(OTHER[:22], StudyInstanceUID="1.3", **form), tmp_path))


@pytest.mark.parametrize("typed", ["Jones", "o'neil", "3/12/1947", "12.3.47", "12 March 1947", "470312", "1947_03_12"])
def test_a_name_or_birth_date_leaves_a_description_however_it_is_typed(tmp_path, typed):
    save(images(HU[:1], PatientName="Smith-Jones^O'Neil", SeriesDescription=f"Abd 2.5 {typed}"), tmp_path)
    assert list_series(tmp_path)[0].description in ("Abd 2.5 *", "Abd 2.5 o'*")


def test_an_unknown_series_is_refused_with_those_there_are(tmp_path):
    with pytest.raises(InputError, match="no series 5, only 2"):
        read_scan(save(images(HU), tmp_path), 5)


def test_zips_that_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("image", bytes(1000))
        archive.getinfo("image").file_size = 1 << 30  # the table of contents is written from this
    with pytest.raises(InputError, match="past the limit"):
        read_scan(tmp_path / "a.zip")
    (tmp_path / "b.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:50])
    with pytest.raises(InputError, match="cut short"):
        read_scan(tmp_path / "b.zip")


def test_a_deflated_file_past_the_limit_is_refused_before_it_is_inflated(tmp_path, monkeypatch):
    file = save(encoded(images(HU[:1]), uid.DeflatedExplicitVRLittleEndian), tmp_path / "scan") / "0"
    meta = file.read_bytes()[: 144 + pydicom.dcmread(file).file_meta.FileMetaInformationGroupLength]
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    file.write_bytes(meta + megabyte * 1000 + packer.flush())
    monkeypatch.setattr(zlib, "decompress", lambda *_: pytest.fail("inflated whole"))
    save(images(HU), tmp_path / "sound")
    large, sound = find_scans(tmp_path)
    for scan in file.parent, large:
        with pytest.raises(InputError, match="deflated file 0 would unpack past the limit"):
            read_scan(scan)
    assert_clean(read_scan(sound))


def test_facts(tmp_path):
    given = {"PatientSex": "F", "PatientSize": 1.62, "PatientWeight": 0, "KVP": 100, "ContrastBolusAgent": "Iohexol"}
    info = read_scan(save(images(HU, ConvolutionKernel=["Br38f", "3"], **given), tmp_path)).info
    assert (info.sex, info.age_years, info.height_cm, info.weight_kg) == ("F", 72, 162, None)
    assert (info.kvp, info.kernel, info.study_date, info.contrast_agent) == (100, "Br38f 3", "2020-01-02", True)
    assert info_of_file(save(images(HU[:1], PatientAge="018M"), tmp_path / "infant") / "0").age_years == 1.5


def test_scans_stripped_of_their_identifiers_stay_apart(tmp_path):
    blank = dict.fromkeys(["PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID"], "")
    save(images(HU, FrameOfReferenceUID="1.7", **blank) + images(OTHER[:9], **blank), tmp_path / "flat")
    save(images(HU[:5], FrameOfReferenceUID=None, **blank), tmp_path / "a")
    save(images(HU[:6], FrameOfReferenceUID=None, **blank), tmp_path / "b")
    assert sorted(len(read_scan(scan).hu) for scan in find_scans(tmp_path)) == [5, 6, 9, 24]


def test_find_scans(tmp_path):
    def study(number, **elements):
        return images(body(3, number), StudyInstanceUID=f"1.{number}", PatientID=f"00{number}", **elements)

    save(study(1, AccessionNumber="A1"), tmp_path / "one" / "study" / "arterial")
    save(study(1, AccessionNumber="A1", SeriesNumber=3), tmp_path / "one" / "study" / "venous")
    save(study(2) + study(3), tmp_path / "flat")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    shutil.make_archive(tmp_path / "four", "zip", save(study(4), tmp_path / "out"))
    for name in ("ct.nii.gz", "ct.seg.nrrd", "table.csv"):
        (tmp_path / name).touch()

    found = find_scans(tmp_path, skip=tmp_path / "out")
    assert sorted((scan.name.partition("#")[0], scan.patient_id or "", len(scan.files)) for scan in found) == [
        ("ct.nii.gz", "", 1), ("flat", "002", 3), ("flat", "003", 3), ("four.zip", "004", 1),
        ("one/study", "001", 6), ("two/study", "001", 6),
    ]  # fmt: skip
    assert len({scan.name for scan in found}) == 6
    assert (found[-1].study_date, found[-1].accession) == ("2020-01-02", "A1")
    for scan in found[1:]:
        assert_clean(read_scan(scan), body(3, int(scan.patient_id)))


def test_find_scans_lists_what_is_too_damaged_to_be_read(tmp_path):
    cut = [*save(images(HU[:2]), tmp_path / "broken").iterdir(), save(images(HU), tmp_path / "sound") / "0"]
    for file in cut:
        file.write_bytes(file.read_bytes()[:400])
    save(images(HU[:1], SOPClassUID=uid.XRayRadiationDoseSRStorage, PixelData=None), tmp_path / "report")
    (tmp_path / "unfetched.nii.gz").symlink_to("nowhere")
    broken, sound, unfetched = find_scans(tmp_path)
    assert (broken.name, sound.name, unfetched.name) == ("broken", "sound", "unfetched.nii.gz")
    with pytest.raises(InputError, match="no DICOM images that can be read"):
        read_scan(broken)

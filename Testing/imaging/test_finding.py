"""The scans under a folder."""

import shutil

import pytest
from pydicom import uid

from cttissue import InputError, find_scans, read_scan
from Testing.imaging.dicom_forms import HU, OTHER, assert_clean
from Testing.imaging.scans import body, images, save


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

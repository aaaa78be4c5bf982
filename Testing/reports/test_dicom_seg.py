"""The export is read back by dcmqi, which is what Slicer uses, and shares no code with highdicom."""

import json
import shutil
import subprocess
import sysconfig

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from cttissue import InputError, read_scan
from cttissue.classes import COMPOSITION
from cttissue.reports.dicom_seg import write_dicom_seg
from Testing.imaging.scans import AFFINE, BIRTH_DATE, NAME, body, enhanced, images, save, turned

HU = body()
TILTED = np.array([[4, 0, 0, -94], [0, 4.9, 0, -97.5], [0, 1, 2.5, -120], [0, 0, 0, 1]])
SOURCES = {
    "classic, with a lying thickness": lambda: images(HU, SliceThickness=7),
    "prone, feet first": lambda: images(*turned(HU, AFFINE, (0, 1, 2), (0, 1, 1))),
    "coronal": lambda: images(*turned(HU, AFFINE, (0, 2, 1), (0, 0, 1))),
    "enhanced": lambda: enhanced(images(HU)[::-1]),
    "enhanced, in two files": lambda: enhanced((both := images(HU))[:12]) + enhanced(both[12:]),
    "tilted": lambda: images(HU, TILTED),
    "anonymised": lambda: images(HU, FrameOfReferenceUID=None, PatientID=None, StudyDate=None),
}


@pytest.mark.parametrize("slices", [slice(10, 11), slice(9, 16)], ids=["one slice", "many"])
@pytest.mark.parametrize("source", SOURCES)
def test_dcmqi_finds_every_voxel_in_its_place(tmp_path, source, slices):
    datasets = SOURCES[source]()
    volume = read_scan(save(datasets, tmp_path / "ct"))
    labels = np.zeros_like(volume.hu, np.uint8)
    labels[slices] = np.select([volume.hu > 500, volume.hu > 0, volume.hu > -500], [4, 1, 2])[slices]
    write_dicom_seg(labels, tmp_path / "ct", tmp_path / "seg.dcm", COMPOSITION)

    program = shutil.which("segimage2itkimage", path=sysconfig.get_path("scripts"))
    arguments = ["--inputDICOM", tmp_path / "seg.dcm", "--outputDirectory", tmp_path, "--outputType", "nrrd"]
    subprocess.run([program, *arguments, "--mergeSegments"], check=True, capture_output=True)
    (segments,) = json.loads((tmp_path / "meta.json").read_text("utf-8"))["segmentAttributes"]
    (image,) = map(sitk.ReadImage, tmp_path.glob("*.nrrd"))
    found = np.zeros_like(labels)
    for segment in segments:
        label = next(label for label in COMPOSITION if label.title == segment["SegmentLabel"])
        assert segment["SegmentedPropertyTypeCodeSequence"]["CodeValue"] == label.type[0]
        np.testing.assert_allclose(segment["recommendedDisplayRGBValue"], label.colour, atol=2)
        for voxel in np.argwhere(segment["labelID"] == sitk.GetArrayFromImage(image).T).tolist():
            index = np.linalg.solve(volume.affine, [*image.TransformIndexToPhysicalPoint(voxel), 1])[2::-1]
            assert np.abs(index - index.round()).max() < 0.01
            found[tuple(index.round().astype(int))] = label.value
    np.testing.assert_array_equal(found, labels)

    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    (series,) = seg.ReferencedSeriesSequence
    assert (seg.StudyInstanceUID, series.SeriesInstanceUID) == ("1.2.3", datasets[0].SeriesInstanceUID)
    referenced = {each.ReferencedSOPInstanceUID for each in series.ReferencedInstanceSequence}
    assert referenced and referenced <= {each.SOPInstanceUID for each in datasets}
    assert not any(secret.encode() in (tmp_path / "seg.dcm").read_bytes() for secret in (NAME, BIRTH_DATE))


def test_each_frame_refers_to_the_image_at_its_place(tmp_path):
    datasets = images(HU)
    write_dicom_seg((HU > 500).astype(np.uint8), save(datasets, tmp_path / "ct"), tmp_path / "seg.dcm", COMPOSITION)
    frames = pydicom.dcmread(tmp_path / "seg.dcm").PerFrameFunctionalGroupsSequence
    assert {
        frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID:
        frame.PlanePositionSequence[0].ImagePositionPatient for frame in frames
    } == {each.SOPInstanceUID: each.ImagePositionPatient for each in datasets}  # fmt: skip


def test_the_real_series_whose_uids_were_blanked(tmp_path, data):
    folder = data / "dicom" / "abdomen-compressed"
    labels = (read_scan(folder).hu > 300).astype(np.uint8)
    write_dicom_seg(labels, folder, tmp_path / "seg.dcm", COMPOSITION)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert seg.pixel_array.sum() == labels.sum()
    assert {each.ReferencedSOPInstanceUID for each in seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence} == {
        pydicom.dcmread(file).file_meta.MediaStorageSOPInstanceUID for file in folder.iterdir()
    }


def test_a_scan_that_is_not_dicom_is_refused(tmp_path):
    with pytest.raises(InputError, match="not DICOM"):
        write_dicom_seg(HU > 0, tmp_path / "ct.nii.gz", tmp_path / "seg.dcm", COMPOSITION)

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from cttissue import InputError, read_labels, volume_from_array, write_labels
from cttissue.classes import COMPOSITION
from Testing.imaging.scans import AFFINE, body, turned

HU = body()
LABELS = np.select([HU > 500, HU > 0, HU > -95, HU > -500], [0, 1, 3, 2]).astype(np.uint8)
LABELS[:5] = LABELS[15:] = 0
VOLUME = volume_from_array(*turned(HU, AFFINE, (1, 0, 2), (1, 0, 1)))


def save(path, array, names=(), origin=AFFINE[:3, 3], spacing=(4, 5, 2.5)):
    """A label file on the working grid; ``names`` holds (name, layer, value) for each segment."""
    image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    for index, segment in enumerate(names):
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True):
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".seg.nrrd", ".mha"])
def test_labels_are_written_in_the_scans_own_order_and_read_back(tmp_path, suffix):
    labels, path = np.where(HU > 500, 255, LABELS), tmp_path / f"labels{suffix}"
    write_labels(labels, VOLUME, path, COMPOSITION)
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage(path)), turned(labels, AFFINE, (1, 0, 2), (1, 0, 1))[0]
    )
    np.testing.assert_array_equal(read_labels(path, VOLUME, COMPOSITION), labels)
    assert list(tmp_path.iterdir()) == [path]


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.nii\.gz"):
        write_labels(LABELS, VOLUME, tmp_path / "labels.png", COMPOSITION)


def test_slicer_reads_the_segments_and_its_cropped_layered_file_reads_back(tmp_path):
    slicer = pytest.importorskip("slicer")
    write_labels(LABELS, VOLUME, tmp_path / "ours.seg.nrrd", COMPOSITION)
    scene = slicer.vtkMRMLScene()
    node, storage = (scene.AddNewNodeByClass(f"vtkMRMLSegmentation{kind}Node") for kind in ("", "Storage"))
    storage.SetFileName(str(tmp_path / "ours.seg.nrrd"))
    assert storage.ReadData(node)
    segmentation = node.GetSegmentation()
    assert segmentation.GetNumberOfSegments() == len(COMPOSITION)
    for index, label in enumerate(COMPOSITION):
        segment = segmentation.GetNthSegment(index)
        assert (segment.GetName(), segment.GetTerminology()) == (label.title, label.terminology)
        np.testing.assert_allclose(np.multiply(segment.GetColor(), 255), label.colour, atol=0.01)

    geometry = slicer.vtkOrientedImageData()
    assert slicer.vtkSegmentationConverter.DeserializeImageGeometry(
        segmentation.GetConversionParameter("Reference image geometry"), geometry, False
    )
    assert geometry.GetDimensions() == (40, 48, 24)
    np.testing.assert_allclose(geometry.GetOrigin(), VOLUME.own_affine[:3, 3] * [-1, -1, 1])

    twin = slicer.vtkSegment()  # it overlaps its original, so Slicer saves two layers
    voxels = slicer.vtkOrientedImageData()
    node.GetBinaryLabelmapRepresentation("vat", voxels)
    twin.AddRepresentation("Binary labelmap", voxels)
    twin.SetName("VAT")
    segmentation.AddSegment(twin)
    storage.SetFileName(str(tmp_path / "theirs.seg.nrrd"))
    storage.SetCropToMinimumExtent(True)
    assert storage.WriteData(node)
    theirs = sitk.ReadImage(tmp_path / "theirs.seg.nrrd")
    assert theirs.GetDepth() == 10 and theirs.GetNumberOfComponentsPerPixel() == 2
    np.testing.assert_array_equal(read_labels(tmp_path / "theirs.seg.nrrd", VOLUME, COMPOSITION), LABELS)


def test_names_count_and_values_do_not(tmp_path):
    names = [("SAT", 0, 1), ("visceral_fat", 0, 2), ("Skeletal Muscle", 0, 300), ("Empty and unknown", 0, 4)]
    path = save(tmp_path / "a.seg.nrrd", np.array([0, 300, 1, 2], np.int16)[LABELS], names)
    np.testing.assert_array_equal(read_labels(path, VOLUME, COMPOSITION), LABELS)


def test_floats_are_labels_if_they_are_whole(tmp_path):
    path = save(tmp_path / "a.nii", LABELS.astype(np.float32))
    np.testing.assert_array_equal(read_labels(path, VOLUME, COMPOSITION), LABELS)


@pytest.mark.parametrize("stored", [np.uint8, np.int16])
def test_labels_that_nibabel_has_scaled_to_fill_their_type(tmp_path, stored):
    labels = np.where(HU > 500, 4, LABELS)
    image = nibabel.load(save(tmp_path / "a.nii", labels.astype(stored)))
    nibabel.save(nibabel.Nifti1Image(image.get_fdata(), image.affine, image.header), tmp_path / "b.nii")
    assert nibabel.load(tmp_path / "b.nii").dataobj.slope != 1
    np.testing.assert_array_equal(read_labels(tmp_path / "b.nii", VOLUME, COMPOSITION), labels)


REFUSED = {
    "Skeletal muscle and Visceral fat overlap": (
        np.stack([LABELS == 1, LABELS > 0], -1).astype(np.uint8), {"names": [("muscle", 0, 1), ("vat", 1, 1)]}),
    "'Segment_1' is none of the classes": (LABELS.clip(0, 1), {"names": [("Segment_1", 0, 1)]}),
    "value 6": (LABELS * 2, {}),
    r"value \d\.5": (LABELS / 2, {}),
    "value -": (-LABELS.astype(np.int16), {}),
    "another grid.*4.1 ×": (LABELS, {"spacing": (4.1, 5, 2.5)}),
    "another grid.*-92.0": (LABELS, {"origin": (-92, -97.5, -120)}),
    "another grid.*-115.0": (LABELS, {"origin": (-94, -97.5, -115)}),
    "another grid.*880.0": (LABELS[5:6], {"origin": (-94, -97.5, 880)}),
}  # fmt: skip


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(tmp_path, cause):
    array, options = REFUSED[cause]
    with pytest.raises(InputError, match=cause):
        read_labels(save(tmp_path / "a.nrrd", array, **options), VOLUME, COMPOSITION)


@pytest.mark.parametrize("line_end", ["\r\n", "\n"])
def test_a_sliceomatic_slice_lands_at_its_position_with_the_customary_values(tmp_path, line_end):
    lines = ["* org_z:0", "X:48 y:40,z:1\ttype:BYTE", "org_x:-94.0 org_y:-97.5 org_z:-100.0",
             "inc_x:4.0 inc_y:5.0 epais:3.0", "dir_h_x:1 dir_h_y:0 dir_h_z:0",
             "dir_v_x:0 dir_v_y:1 dir_v_z:0", "\f"]  # fmt: skip
    path = tmp_path / "IM8.dcm.tag"
    path.write_bytes(line_end.join(lines).encode() + np.array([0, 1, 7, 5], np.uint8)[LABELS[8]].tobytes())
    labels = read_labels(path, VOLUME, COMPOSITION, outside=255)
    np.testing.assert_array_equal(labels[8], LABELS[8])
    assert (np.delete(labels, 8, 0) == 255).all()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        read_labels(path, VOLUME, COMPOSITION)

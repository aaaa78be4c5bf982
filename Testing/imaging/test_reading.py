import gzip
import struct
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from cttissue import InputError, read_scan, volume_from_array
from cttissue.imaging.writing import write_scan
from Testing.imaging.scans import AFFINE, body, turned

HU = body()
RAS = np.diag([-1, -1, 1, 1]) @ AFFINE


def save_nifti(path, array=HU, affine=RAS, kind=nibabel.Nifti1Image):
    nibabel.save(kind(array.T, affine), path)
    return path


def save_itk(path, array=HU, affine=AFFINE, compress=False):
    image, spacing = sitk.GetImageFromArray(array), np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing)
    image.SetOrigin(affine[:3, 3])
    image.SetDirection((affine[:3, :3] / spacing).ravel())
    sitk.WriteImage(image, path, compress)
    return path


def assert_clean(volume):
    np.testing.assert_array_equal(volume.hu, HU)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-3)
    assert not volume.info.flags


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.permutations(range(3)),
    st.tuples(*[st.booleans()] * 3),
    st.sampled_from([".nii", ".NII.GZ", ".nrrd", ".mha"]),
)
def test_any_axis_order_reads_the_same_and_is_written_back_as_it_was(tmp_path_factory, order, flips, suffix):
    folder = tmp_path_factory.mktemp("turned")
    path = save_itk(folder / f"ct{suffix.lower()}", *turned(HU, AFFINE, order, flips))
    original = sitk.ReadImage(path)
    volume = read_scan(path.rename(folder / f"scän{suffix}"))
    assert_clean(volume)
    write_scan(volume, path)
    assert not sitk.GetArrayFromImage(sitk.ReadImage(path) - original).any()  # which also demands the same geometry


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.tuples(*[st.floats(-180, 180)] * 3), st.booleans())
def test_quaternions_agree_with_nibabel(tmp_path_factory, angles, mirrored):
    path, ras = tmp_path_factory.mktemp("qform") / "ct.nii", RAS @ np.diag([1, 1, -1 if mirrored else 1, 1])
    ras[:3, :3] = nibabel.eulerangles.euler2mat(*np.radians(angles)) @ ras[:3, :3]
    image = nibabel.Nifti1Image(HU.T, None)
    image.set_qform(ras, 1)
    nibabel.save(image, path)
    volume = read_scan(path)
    np.testing.assert_allclose(np.diag([-1, -1, 1, 1]) @ volume.own_affine, ras, atol=0.01)
    write_scan(volume, path)
    np.testing.assert_allclose(nibabel.load(path).get_qform(), ras, atol=0.01)


def scaled(path):
    image = nibabel.Nifti1Image(((HU + 1024) * 2).astype(np.uint16).T, RAS)
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, path)


def in_metres(path):
    image = nibabel.Nifti1Image(HU.T, np.diag([1e-3, 1e-3, 1e-3, 1]) @ RAS)
    image.header.set_xyzt_units("meter")
    nibabel.save(image, path)


def registered(path):
    image = nibabel.Nifti1Image(HU.T, np.diag([1.2, 1.2, 1, 1]) @ RAS)
    image.set_qform(RAS, "scanner", update_affine=False)
    nibabel.save(image, path)


NIFTI_FORMS = {
    "floats": lambda path: save_nifti(path, HU - np.float32(0.4)),
    "doubles": lambda path: save_nifti(path, HU + 0.4),
    "trailing axis": lambda path: save_nifti(path, HU[None]),
    "NIfTI-2": lambda path: save_nifti(path, kind=nibabel.Nifti2Image),
    "big-endian": lambda path: nibabel.save(nibabel.Nifti1Image(HU.T, RAS, nibabel.Nifti1Header(endianness=">")), path),
    "scaled": scaled,
    "metres": in_metres,
    "registered": registered,
}


@pytest.mark.parametrize("form", NIFTI_FORMS)
def test_nifti_forms(tmp_path, form):
    NIFTI_FORMS[form](tmp_path / "ct.nii.gz")
    assert_clean(read_scan(tmp_path / "ct.nii.gz"))


def test_nifti_needs_no_heavy_import(tmp_path):
    code = (
        "import sys, cttissue; cttissue.read_scan(sys.argv[1]); assert not {'pydicom', 'SimpleITK'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, save_nifti(tmp_path / "ct.nii.gz")], check=True)


@pytest.mark.parametrize("padding", [-2000, -3024, -32768, np.nan])
def test_padding_becomes_air(padding):
    np.testing.assert_array_equal(
        volume_from_array(np.where(HU < -500, padding, HU), AFFINE).hu, np.where(HU < -500, -1024, HU)
    )


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_2d_file_is_one_slice(tmp_path, suffix):
    image = sitk.GetImageFromArray(HU[3])
    image.SetSpacing((4, 5))
    sitk.WriteImage(image, tmp_path / f"ct{suffix}")
    volume = read_scan(tmp_path / f"ct{suffix}")
    np.testing.assert_array_equal(volume.hu, HU[3:4])
    assert volume.spacing_mm[1:] == (5, 4)


@pytest.mark.parametrize("kept", [0, 0.002, 0.5, 0.99])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_cut_short_file_is_refused(tmp_path, suffix, compress, kept):
    path = save_itk(tmp_path / f"ct{suffix}", compress=compress)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        read_scan(path)


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    packed = bytearray(gzip.compress(save_nifti(tmp_path / "ct.nii").read_bytes(), 0))
    packed[5000] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        read_scan(tmp_path / "ct.nii.gz")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 347), st.binary(min_size=1, max_size=4))
def test_a_damaged_nifti_header_is_refused_or_harmless(tmp_path_factory, at, noise):
    path = save_nifti(tmp_path_factory.getbasetemp() / "fuzzed.nii")
    whole = path.read_bytes()
    path.write_bytes(whole[:at] + noise + whole[at + len(noise) :])
    try:
        assert read_scan(path).hu.min() >= -1024
    except InputError as error:
        assert "fuzzed.nii" in str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has file names that are not Unicode")
def test_a_latin_1_name_never_ends_the_process(tmp_path):
    with pytest.raises(InputError, match="Rename"):
        read_scan(save_itk(tmp_path / "ct.nrrd").rename(tmp_path / "M\udcfcller.nrrd"))


def test_refusals_name_the_cause(tmp_path):
    huge = bytearray(save_nifti(tmp_path / "huge.nii").read_bytes())
    struct.pack_into("<3h", huge, 42, 30000, 30000, 30000)
    (tmp_path / "huge.nii").write_bytes(huge)
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    (tmp_path / "huge.nrrd").write_text(header, "ascii")
    save_nifti(tmp_path / "phases.nii", np.stack([HU, HU]))
    save_nifti(tmp_path / "nowhere.nii", affine=None)
    torn = nibabel.Nifti1Image(HU.T, RAS)
    torn.set_qform(RAS @ np.diag([-1, 1, 1, 1]), "scanner", update_affine=False)
    nibabel.save(torn, tmp_path / "torn.nii")
    (tmp_path / "notes.txt").write_text("no scan", "ascii")
    causes = {"huge.nii": "past the limit", "huge.nrrd": "past the limit", "phases.nii": "2 volumes",
              "nowhere.nii": "no orientation", "torn.nii": "disagree", "notes.txt": "not a CT image",
              "absent.nii": "Cannot find", ".": "does hold image files"}  # fmt: skip
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_scan(tmp_path / name)


@pytest.mark.parametrize("scale", [(1e-3,) * 3, (10,) * 3, (1, 1, 40), (1, 1, 0.01), (1, 0, 1), (1, np.nan, 1)])
def test_absurd_spacing_is_refused(scale):
    with pytest.raises(InputError, match="spacing"):
        volume_from_array(HU, AFFINE @ np.diag([*scale, 1]))


NOT_HU = {
    "bytes": lambda hu: ((hu.clip(-160, 240) + 160) * (255 / 400)).astype(np.uint8),
    "bytes with the intercept": lambda hu: (hu.clip(-160, 240) + 160) // 2 - 1024,
    "wrapped to unsigned": lambda hu: hu.astype(np.uint16),
    "unit": lambda hu: (hu + 1024) / 4095,
    "z-score": lambda hu: (hu - hu.mean()) / hu.std(),
    "no intercept": lambda hu: hu + 1024,
    "no intercept, padded": lambda hu: np.where(np.arange(hu.shape[2]) < 4, -2000, hu + 1024),
    "intercept twice": lambda hu: hu - 1024,
    "no slope of 0.5": lambda hu: hu * 2,
    "no slope of 0.1": lambda hu: hu.astype(int) * 10,
    "no slope of 2": lambda hu: hu // 2,
    "no slope of 2, with the intercept": lambda hu: (hu + 1024) // 2 - 1024,
    "offset to 16 bits": lambda hu: hu.astype(int) + 32768,
    "soft-tissue window": lambda hu: hu.clip(-175, 275),
    "lung window": lambda hu: hu.clip(-1350, 150),
    "MR-like": lambda hu: np.abs(hu.clip(-500) + 500) // 2 * 3,
    "blank": np.zeros_like,
}
STILL_HU = {
    "whole": lambda hu: hu,
    "one slice": lambda hu: hu[len(hu) // 2][None],
    "tight field": lambda hu: hu[(slice(None), *(slice(size * 2 // 5, size * 3 // 5) for size in hu.shape[1:]))],
    "lungs and gas alone": lambda hu: np.where((hu > -950) & (hu < -300), hu, -1024),
    "background of 0": lambda hu: np.where(hu < -500, 0, hu),
    "background of -3024": lambda hu: np.where(hu < -500, -3024, hu),
    "padding blurred by resampling": lambda hu: np.where(hu < -990, -1000 - np.arange(hu.shape[2]) * 37 % 2024, hu),
    "clipped wide": lambda hu: hu.clip(-1000, 400),
}


@pytest.mark.parametrize("form", NOT_HU)
def test_values_that_are_not_hu_are_refused(form):
    with pytest.raises(InputError, match="not Hounsfield units"):
        volume_from_array(NOT_HU[form](HU), AFFINE)


def test_real_scans_are_hu_in_every_honest_form_and_in_no_other(data):
    for path in sorted(data.glob("trunk/*/ct.nii.gz")):
        hu = np.ascontiguousarray(read_scan(path).hu[::8, ::3, ::3])
        for form in STILL_HU.values():
            volume_from_array(form(hu), AFFINE)
        for form in NOT_HU.values():
            with pytest.raises(InputError, match="not Hounsfield units"):
                volume_from_array(form(hu), AFFINE)

"""Damaged and oversized DICOM: a gap or a refusal, never a crash."""

import zipfile
import zlib

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from cttissue import InputError, find_scans, read_scan
from Testing.imaging.dicom_forms import HU, SAME_SERIES, assert_clean, encoded
from Testing.imaging.scans import AFFINE, enhanced, images, save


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

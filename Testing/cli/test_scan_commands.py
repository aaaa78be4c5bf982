"""The commands on one scan, through the shipped models: these assert only what any good model gives."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from cttissue import measure_l3, read_scan
from cttissue.classes import COMPOSITION
from cttissue.cli import main
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.l3.measures import MAIN_MEASURES
from Testing.imaging.scans import images, save, turned


def run(*arguments):
    return main(list(map(str, arguments)))


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def result_in(folder):
    return json.loads((folder / "result.json").read_bytes())


@pytest.fixture(scope="module")
def phantom():
    return torso_phantom()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run("demo", "-o", folder) == 0
    return folder


@pytest.fixture
def slab(phantom, tmp_path):
    """Three slices at L3."""
    volume = replace(phantom.volume, hu=phantom.volume.hu[57:60])
    write_scan(volume, tmp_path / "slab.nii.gz")
    return volume


def test_the_demo_labels_the_phantom(demo, phantom):
    labels = voxels(demo / "tissues.nii.gz")
    assert np.mean((labels == phantom.tissues)[phantom.tissues > 0]) > 0.8
    assert np.array_equal(voxels(demo / "tissues.seg.nrrd"), labels)
    with (demo / "tissues_volumes.csv").open(encoding="utf-8-sig") as file:
        volumes = [float(row["volume_ml"]) for row in csv.DictReader(file)]
    assert volumes == pytest.approx(np.bincount(labels.ravel())[1:] * 0.00675, abs=0.001)
    assert {"demo.png", "tissues_profile.csv", "tissues_profile.png"} <= {path.name for path in demo.iterdir()}


def test_the_demo_tells_the_windows_of_its_figure(demo):
    with (demo / "windows.csv").open(encoding="utf-8-sig") as file:
        assert [row["window"] for row in csv.DictReader(file)] == ["soft_tissue", "bone", "lung"]


def test_the_demo_finds_and_measures_l3(demo, phantom):
    result, labels = result_in(demo / "l3"), voxels(demo / "l3" / "labels.nii.gz")
    k = result["slice"]
    assert abs(result["position_mm"]) <= 15
    assert np.flatnonzero(labels.any(axis=(1, 2))).tolist() == [k]
    assert result["muscle_area_cm2"] == pytest.approx((labels == 1).sum() * 0.0225, abs=0.001)
    assert result["muscle_area_cm2"] == pytest.approx((phantom.composition[k] == 1).sum() * 0.0225, rel=0.1)


def test_a_scan_without_the_level_exits_3_and_leaves_no_old_labels(demo, phantom, tmp_path, capsys):
    write_scan(replace(phantom.volume, hu=phantom.volume.hu[88:]), tmp_path / "chest.nii")
    out = shutil.copytree(demo / "l3", tmp_path / "out")
    assert run("l3", tmp_path / "chest.nii", "-o", out) == 3
    assert "L3 is not in the scan" in capsys.readouterr().err
    assert (result_in(out)["status"], result_in(out)["muscle_area_cm2"]) == ("level_not_in_scan", None)
    assert sorted(path.name for path in out.iterdir()) == ["overview.png", "result.json"]


def test_edited_l3_labels_are_measured_and_never_overwritten(slab, tmp_path, capsys):
    out = tmp_path / "out"
    command, path = ("l3", tmp_path / "slab.nii.gz", "-o", out, "--slice", 1), out / "labels.nii.gz"
    assert run(*command) == run(*command) == 0
    before, labels = result_in(out), voxels(path)
    labels[:, :, :100] = 0
    write_labels(labels, slab, path, COMPOSITION)
    edited = path.read_bytes()
    assert run(*command) == 2
    assert "--labels" in capsys.readouterr().err
    assert run(*command, "--labels", path) == 0
    assert result_in(out)["muscle_area_cm2"] == pytest.approx((labels == 1).sum() * 0.0225, abs=0.001)
    assert result_in(out)["automatic"] == before["automatic"]
    assert run(*command) == run("tissues", tmp_path / "slab.nii.gz", "-o", path) == 2
    assert path.read_bytes() == edited


def test_an_edited_segmentation_is_never_overwritten(slab, tmp_path, capsys):
    command = "tissues", tmp_path / "slab.nii.gz", "-o", tmp_path / "labels.nii.gz"
    assert run(*command) == run(*command) == 0
    assert "Mean HU" in capsys.readouterr().out
    (tmp_path / "labels.seg.nrrd").write_bytes(b"edited")
    assert run(*command) == 2
    assert (tmp_path / "labels.seg.nrrd").read_bytes() == b"edited"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tissues slab.nii.gz -o slab.nii.gz", "the scan itself"),
        ("tissues slab.nii.gz -o out/labels.png", "format is unknown"),
        ("tissues slab.nii.gz -o slab.nii.gz/labels.nii", "Cannot write"),
        ("tissues slab.nii.gz -o out/labels.nii --age 300", "120 years"),
        ("tissues slab.nii.gz -o out/labels.nii --dicom-seg", "not DICOM"),
        ("tissues absent.nii.gz -o out/labels.nii", "absent.nii.gz"),
        ("l3 slab.nii.gz -o slab.nii.gz", "Cannot write"),
        ("l3 slab.nii.gz -o out --level L6", "no level"),
        ("l3 slab.nii.gz -o out --slice 3", "no slice 3"),
        ("l3 slab.nii.gz -o out --labels absent.nrrd", "no label file"),
        ("l3 slab.nii.gz -o out --model slab.nii.gz", "damaged"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(slab, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert run(*arguments.split()) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["slab.nii.gz"]


def test_a_lack_of_memory_is_no_traceback(slab, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("cttissue.reports.l3.analyse_l3", lambda *args, **options: np.empty(2**60, np.uint8))
    assert run("l3", tmp_path / "slab.nii.gz", "-o", tmp_path / "out") == 2
    assert "memory" in capsys.readouterr().err


def test_a_dicom_study_whose_second_series_holds_the_level(phantom, tmp_path):
    hu, affine = phantom.volume.hu, phantom.volume.affine
    facts = {"PatientSex": "F", "PatientSize": 1.6, "KVP": 100, "ConvolutionKernel": "B30f"}
    chest = images(hu, affine, SeriesNumber=1, **facts)[76:]
    study, out = save(chest + images(hu, affine, SeriesNumber=2, **facts)[25:70], tmp_path / "study"), tmp_path / "out"
    assert run("l3", study, "-o", out, "--dicom-seg", "--weight-kg", 64) == 0
    result = result_in(out)
    assert "series 2" in result["series"]
    told = [
        result[key] for key in ("sex", "bmi_kg_m2", "height_source", "weight_source", "kvp", "kernel", "study_date")
    ]
    assert told == ["F", 25, "dicom", "option", 100, "B30f", "2020-01-02"]
    assert pydicom.dcmread(out / "labels.seg.dcm").pixel_array.sum() == np.count_nonzero(voxels(out / "labels.nii.gz"))
    assert run("l3", study, "-o", out, "--slice", result["slice"]) == 0
    assert result_in(out)["position_mm"] == result["position_mm"]
    assert not (out / "labels.seg.dcm").exists()


def test_dicom_forms_of_a_real_scan_give_its_slice_and_areas(data, tmp_path):
    volume = read_scan(data / "trunk" / "totalseg-example" / "ct.nii.gz")
    clean, datasets = measure_l3(volume), images(volume.hu, volume.affine)
    datasets[0].PixelData = bytes(100)
    forms = {
        "gaps": datasets[:9] + datasets[10:],
        "coronal": images(*turned(volume.hu, volume.affine, (0, 2, 1), (0, 0, 1))),
    }
    for name, form in forms.items():
        result = measure_l3(save(form, tmp_path / name))
        assert result.slice == clean.slice and ("missing_slices" in result.flags) == (name == "gaps")
        for measure in MAIN_MEASURES:
            assert getattr(result.measures, measure) == pytest.approx(getattr(clean.measures, measure), rel=0.005)


def test_a_tilted_series_is_saved_beside_its_labels(slab, tmp_path):
    study = save(images(slab.hu, slab.affine, origins=[(0, 0, 0), (0, 1, 3), (0, 2, 6)]), tmp_path / "study")
    assert run("tissues", study, "-o", tmp_path / "a.mha", "--dicom-seg") == 0
    assert voxels(tmp_path / "a_resampled_scan.nii.gz").shape == voxels(tmp_path / "a.mha").shape
    assert pydicom.dcmread(tmp_path / "a.seg.dcm").Modality == "SEG"


def test_corrected_labels_keep_the_series_level_and_patient_of_their_run(slab, tmp_path):
    study = save(images(slab.hu, slab.affine) + images(slab.hu + 20, slab.affine, SeriesNumber=3), tmp_path / "study")
    out, keys = tmp_path / "out", ("series", "level", "muscle_mean_hu", "smi_cm2_m2", "sex")
    measure_l3(study, out, series=3, level="L2", slice=1, height_cm=np.float32(170), sex="F")
    before = result_in(out)
    assert run("l3", study, "-o", out, "--labels", out / "labels.nii.gz") == 0
    assert [result_in(out)[key] for key in keys] == [before[key] for key in keys]
    other = measure_l3(study, labels=out / "labels.nii.gz", series=2, level="L3", height_cm=180)
    assert (other.info.series_key, other.level, other.patient.height_cm, other.patient.sex) == ("2", "L3", 180, "F")


@pytest.mark.parametrize("numbers", [(2,), (2, 3)])
def test_a_folder_that_last_served_another_patient_passes_nothing_on(slab, tmp_path, numbers):
    first, out = save(images(slab.hu, slab.affine, SeriesNumber=3), tmp_path / "first"), tmp_path / "out"
    measure_l3(first, out, level="L2", slice=1, height_cm=170)
    same_grid = [image for n in numbers for image in images(slab.hu + 5 * n, slab.affine, SeriesNumber=n)]
    result = measure_l3(save(same_grid, tmp_path / "second"), labels=out / "labels.nii.gz")
    assert (result.info.series_key, result.level, result.patient.height_cm) == ("2", "L3", None)

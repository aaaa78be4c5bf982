"""A batch, run again and again as its inputs change."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from cttissue import InputError, Volume, label_tissues, measure_l3, read_labels, read_scan, run_batch, write_labels
from cttissue.classes import TISSUES
from cttissue.cli import main
from cttissue.cohort import batch, case
from cttissue.imaging.volume import ScanInfo
from cttissue.imaging.writing import write_scan
from cttissue.learning.modelfile import load_model
from Testing.cohort.conftest import read_results

FILE, STUDY = "'=Müller.nii.gz", "Zebulon Planted/CT"  # as in results.csv, where a formula stays text


def test_every_scan_has_its_row_with_the_numbers_of_the_single_command(cohort):
    scans, output = cohort
    rows, single = read_results(output), measure_l3(scans / STUDY).to_json()
    statuses = {FILE: "ok", STUDY: "ok", "broken.nii.gz": "refused", "chest.nrrd": "level_not_in_scan"}
    assert {name: row["status"] for name, row in rows.items()} == statuses
    assert "broken.nii.gz" in rows["broken.nii.gz"]["message"] and rows["chest.nrrd"]["muscle_area_cm2"] == ""
    for name in "slice", "muscle_area_cm2", "vat_area_cm2", "model", "version":
        assert rows[FILE][name] == rows[STUDY][name] == str(single[name])
    assert {(row["version"], row["model"]) for row in rows.values()} == {(single["version"], single["model"])}
    assert {name for name, value in single.items() if not isinstance(value, dict)} <= rows[FILE].keys()
    assert (rows[STUDY]["patient_id"], rows[STUDY]["study_date"]) == ("007", "2020-01-02")


@pytest.mark.parametrize(("owner", "call"), [(os, "scandir"), (Path, "open")])
def test_a_locked_folder_has_a_row_with_the_cause_and_is_tried_again(cohort, monkeypatch, owner, call):
    scans, output = cohort
    real, before = getattr(owner, call), read_results(output)

    def locked(path, *arguments, **options):
        if str(path).startswith(str(scans / STUDY)):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(owner, call, locked)
        (row,) = (row for row in run_batch(scans, output, notice=print).rows if row["scan"].startswith(STUDY))
    assert row["status"] == "failed" and "Permission denied" in row["message"]
    run_batch(scans, output, notice=print)
    assert read_results(output) == before


def test_only_the_key_and_the_private_folder_identify_anyone(cohort):
    _, output = cohort
    files = [file for file in output.rglob("*") if file.is_file() and "private" not in file.parts]
    assert {"report.html", "S00002.jpg", "overview.png", "result.json"} <= {file.name for file in files}
    for file in set(files) - {output / "results.csv"}:
        content = str(file.relative_to(output)).encode() + file.read_bytes()
        assert not [word for word in (b"Zebulon", b"ller.nii", b"broken", b"2020-01-02") if word in content], file


def test_a_scan_is_redone_only_when_its_input_options_or_model_change(cohort, phantom, tmp_path):
    scans, output = cohort
    before = read_results(output)
    assert run_batch(scans, output).worked_on == 0 and read_results(output) == before

    write_scan(phantom.volume, scans / "broken.nii.gz")
    (scans / "chest.nrrd").rename(scans / "0.nrrd")
    with pytest.warns(UserWarning, match="chest.nrrd, are no longer"):
        assert run_batch(scans, output).worked_on == 2
    rows = read_results(output)
    assert rows["broken.nii.gz"]["status"] == "ok" and rows[STUDY] == before[STUDY]
    assert "chest.nrrd" not in rows and rows["0.nrrd"]["code"] == "S00005"

    (tmp_path / "patients.csv").write_text("Patient ID;Sex;Height (m)\n7;female;1,60\n")
    assert run_batch(scans, output, patients=tmp_path / "patients.csv", notice=print).worked_on == 1
    row = read_results(output)[STUDY]
    assert float(row["smi_cm2_m2"]) == pytest.approx(float(row["muscle_area_cm2"]) / 1.6**2, abs=0.01)

    def stop(fraction, doing):
        if fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch(scans, output, model=replace(load_model(None, "l3"), name="mine"), progress=stop)
    *others, first = read_results(output).values()
    assert first["model"].startswith("mine-") and [row["status"] for row in others] == ["pending"] * 3


def test_a_model_that_finds_no_level_measures_the_slices_of_the_table(cohort, tmp_path):
    scans, output = cohort
    shipped, before = load_model(None, "l3"), read_results(output)[STUDY]
    model = replace(shipped, stages=tuple(stage for stage in shipped.stages if stage.role != "levels"))
    (tmp_path / "patients.csv").write_text(f"ID,slice\n007,{before['slice']}\n")
    run_batch(scans, output, model=model, patients=tmp_path / "patients.csv", notice=print)
    assert read_results(output)[STUDY]["muscle_area_cm2"] == before["muscle_area_cm2"]


def test_a_scan_that_goes_bad_loses_its_old_numbers(cohort):
    scans, output = cohort
    (scans / "=Müller.nii.gz").write_bytes(b"")
    run_batch(scans, output)
    assert read_results(output)[FILE]["muscle_area_cm2"] == "" and not list((output / "cases" / "S00001").iterdir())


def test_the_report_has_pictures_of_its_own_scans_only(cohort, tmp_path):
    scans, output = cohort

    def pictures():
        return {file.stem: file.read_bytes() for file in (output / "report_files").iterdir()}

    before, rows = pictures(), read_results(output)
    (scans / "chest.nrrd").rename(tmp_path / "chest.nrrd")
    (scans / "=Müller.nii.gz").write_bytes(b"")
    run_batch(scans, output, notice=print)
    assert len(before) == 3 and list(pictures()) == [rows[STUDY]["code"]]
    (tmp_path / "chest.nrrd").rename(scans / "chest.nrrd")
    assert run_batch(scans, output).worked_on == 0
    assert pictures() == {rows[scan]["code"]: before[rows[scan]["code"]] for scan in (STUDY, "chest.nrrd")}


def test_a_scan_in_a_form_that_is_not_read_has_a_row_with_the_remedy(cohort):
    scans, output = cohort
    before = read_results(output)
    shutil.make_archive(scans / "a", "gztar", scans / "Zebulon Planted")
    shutil.make_archive(scans / "b", "zip", scans, "chest.nrrd")
    (scans / "c.7Z").write_bytes(b"7z\xbc\xaf\x27\x1c")
    sitk.WriteImage(sitk.Image(8, 8, 8, sitk.sitkInt16), scans / "d.hdr")
    (scans / "notes.hdr").write_text("No scan")
    run_batch(scans, output)
    new = {scan: row for scan, row in read_results(output).items() if row != before.get(scan)}
    remedies = {"a.tar.gz": "Unpack it", "b.zip": "Unpack", "c.7Z": "Unpack it", "d.hdr": "Convert it"}
    assert new.keys() == remedies.keys()
    assert all(row["status"] == "refused" and remedies[scan] in row["message"] for scan, row in new.items()), new


def test_a_crash_or_a_bug_is_named_and_tried_again(cohort, monkeypatch):
    scans, output = cohort
    os.utime(scans / "chest.nrrd")
    with monkeypatch.context() as patch:
        patch.setattr(batch, "run_here", lambda work, items, jobs: ([(item, None)] for item in items))
        assert "ended its worker" in run_batch(scans, output).rows[3]["message"]
    with monkeypatch.context() as patch:
        patch.setattr(case, "analyse_l3", lambda *args, **options: 1 / 0)
        assert "ZeroDivisionError" in run_batch(scans, output).rows[3]["message"]
    assert run_batch(scans, output).rows[3]["status"] == "level_not_in_scan"


def refuse_to_replace(monkeypatch, name, number):
    def move(path, target, real=Path.replace):
        if target.name == name:
            raise OSError(number, os.strerror(number))
        return real(path, target)

    monkeypatch.setattr(Path, "replace", move)


def test_a_full_disk_stops_the_run_and_the_same_command_finishes_it(cohort, monkeypatch):
    scans, output = cohort
    before = read_results(output)
    os.utime(scans / "=Müller.nii.gz")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="is full"):
        refuse_to_replace(patch, "result.json", errno.ENOSPC)
        run_batch(scans, output)
    assert run_batch(scans, output).worked_on == 1 and read_results(output) == before


def test_a_table_that_excel_holds_loses_nothing(cohort, monkeypatch):
    scans, output = cohort
    (scans / "new.mha").touch()
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="results-new.csv"):
        refuse_to_replace(patch, "results.csv", errno.EACCES)
        run_batch(scans, output)
    newer = read_results(output, "results-new.csv")
    assert (len(read_results(output)), len(newer)) == (4, 5)
    run_batch(scans, output)
    assert read_results(output) == newer and not (output / "results-new.csv").exists()


def test_tissues_are_added_and_edited_ones_are_measured_as_they_are(cohort, tmp_path):
    scans, output = tmp_path, tmp_path / "out"  # the output inside the input is not taken for scans
    (cohort[0] / "chest.nrrd").rename(scans / "chest.nrrd")
    (row,) = run_batch(scans, output, tissues=True).rows
    file, volume = output / "cases" / "S00001" / "tissues.nii.gz", read_scan(scans / "chest.nrrd")
    labels = read_labels(file, volume, TISSUES)
    assert row["tissue_fat_volume_ml"] == pytest.approx(np.sum(labels == 2) * 5 * 2.5**2 / 1000, abs=0.01) != 0
    write_labels(np.where(labels == 2, 0, labels), volume, file, TISSUES)
    edited = file.read_bytes()
    (row,) = run_batch(scans, output, tissues=True).rows
    assert row["tissue_fat_volume_ml"] == 0 and row["tissues_corrected"] and file.read_bytes() == edited
    assert run_batch(scans, output, tissues=True).worked_on == 0


def test_refusals_come_before_any_work(cohort, tmp_path, capsys):
    scans, output = cohort
    (tmp_path / "results.csv").write_text("id,height\n7,69\n")
    with closing(sqlite3.connect(output / "private" / "batch.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    for cause, arguments in {
        "holds no scan": [tmp_path, "-o", tmp_path / "new"],
        "no batch folder, yet holds results.csv": [scans, "-o", tmp_path],
        "cm, feet or inches": [scans, "-o", tmp_path / "new", "--patients", tmp_path / "results.csv"],
        "Cannot run 0 jobs": [scans, "-o", tmp_path / "new", "--jobs", 0],
        "Update CTTissue": [scans, "-o", output],
    }.items():
        assert main(["batch", *map(str, arguments)]) == 2 and cause in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["results.csv"]


def test_our_own_outputs_among_the_scans_are_no_scans(cohort, phantom):
    scans, output = cohort
    slab = Volume(phantom.volume.hu[35:38], phantom.volume.affine, phantom.volume.affine, ScanInfo(resampled=True))
    measure_l3(slab, scans / "l3", slice=1)
    label_tissues(slab, scans / "chest.nii.gz")  # named after a scan, which stays one
    label_tissues(slab, scans / "labels.nii.gz")
    assert len(list(scans.rglob("*resampled_scan.nii.gz"))) == 3
    batch = run_batch(scans, output)
    assert (len(batch.rows), batch.worked_on) == (4, 0)

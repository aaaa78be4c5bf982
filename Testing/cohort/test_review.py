"""A user's slice, labels and verdict: saved at once, shown in the table, and never overwritten."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from cttissue import (
    InputError,
    evaluate_l3,
    list_cases,
    measure_l3,
    open_case,
    read_labels,
    run_batch,
    save_review,
    write_labels,
)
from cttissue.classes import COMPOSITION
from cttissue.imaging.writing import write_scan
from cttissue.l3 import analysis
from Testing.cohort.conftest import read_results

FILE, STUDY, BROKEN, CHEST = "S00001", "S00002", "S00003", "S00004"
PIXEL_CM2 = 0.25**2


def table(output):
    return {row["code"]: row for row in read_results(output).values()}


def without_right_muscle(labels):
    return np.where((labels == 1) & (np.arange(labels.shape[-1]) < labels.shape[-1] // 2), 0, labels)


def muscle_cm2(labels):
    return pytest.approx(np.sum(labels == 1) * PIXEL_CM2, abs=0.01)


def rerun_with_a_model_that_errs(scans, output, monkeypatch):
    """Have every scan done again, by a model that misses half of the muscle."""
    label = analysis.Segmenter.label
    monkeypatch.setattr(
        analysis.Segmenter, "label", lambda *args, **options: without_right_muscle(label(*args, **options))
    )
    for file in scans.rglob("*"):
        os.utime(file)
    assert run_batch(scans, output).worked_on == 4


def test_the_doubtful_are_listed_until_they_have_a_verdict(cohort):
    _, output = cohort
    assert (
        CHEST in [row["code"] for row in list_cases(output, flagged_only=True)]
        and list_cases(output)[0]["needs_review"]
    )
    assert open_case(output, CHEST).slice is None
    save_review(output, CHEST, verdict="accepted")
    assert CHEST not in [row["code"] for row in list_cases(output, flagged_only=True)]
    assert (list_cases(output)[-1]["code"], table(output)[CHEST]["review"]) == (CHEST, "accepted")


def test_an_excluded_case_has_no_numbers_until_it_is_taken_back(cohort):
    scans, output = cohort
    before = table(output)[FILE]
    for code in FILE, BROKEN:
        save_review(output, code, verdict="excluded")
    assert run_batch(scans, output).worked_on == 0
    assert [table(output)[code]["status"] for code in (FILE, BROKEN)] == ["excluded"] * 2
    assert table(output)[FILE]["muscle_area_cm2"] == "" and '"status":"excluded"' in (output / "report.html").read_text(
        "utf-8"
    )
    save_review(output, FILE, verdict="")
    assert table(output)[FILE] == before


def test_corrections_and_acceptance_outlast_a_new_model_and_feed_the_evaluation(cohort, monkeypatch):
    scans, output = cohort
    case = open_case(output, FILE)
    corrected = np.where(case.labels == 3, 0, case.labels)
    row = save_review(output, FILE, labels=corrected)
    assert (row["corrected"], row["slice_chosen"], row["vat_area_cm2"]) == (True, False, 0)
    assert row["confidence"] == case.row["confidence"]  # mending labels settles no doubt about the level
    row = save_review(output, STUDY, slice=case.slice, labels=case.labels, verdict="accepted")
    assert not row["corrected"] and row["confidence"] == case.row["confidence"]
    assert run_batch(scans, output).worked_on == 0

    rerun_with_a_model_that_errs(scans, output, monkeypatch)
    rows = table(output)
    assert float(rows[FILE]["vat_area_cm2"]) == 0 and rows[STUDY]["review"] == "accepted"
    assert [float(rows[code]["muscle_area_cm2"]) for code in (FILE, STUDY)] == [muscle_cm2(case.labels)] * 2
    evaluation = evaluate_l3(output, output.parent / "agreement")
    assert len(evaluation.slices) == 2 and "ICC" in str(evaluation) and list(output.parent.glob("agreement/*.png"))


def test_a_chosen_slice_stays_and_each_slice_keeps_its_labels(cohort):
    scans, output = cohort
    case = open_case(output, FILE)
    corrected = without_right_muscle(case.labels)
    save_review(output, FILE, labels=corrected)
    row = save_review(output, FILE, slice=case.slice + 7)
    assert (row["slice"], row["slice_chosen"], row["corrected"]) == (case.slice + 7, True, False)
    assert row["position_mm"] == pytest.approx(case.row["position_mm"] + 35)
    assert run_batch(scans, output, level="L1").rows[0] == row
    assert save_review(output, FILE, slice=case.slice)["muscle_area_cm2"] == muscle_cm2(corrected)


def test_labels_edited_in_another_program_are_measured_and_never_overwritten(cohort):
    scans, output = cohort
    case, file = open_case(output, FILE), output / "cases" / FILE / "labels.nii.gz"
    labels = without_right_muscle(read_labels(file, case.volume, COMPOSITION))
    write_labels(labels, case.volume, file, COMPOSITION)
    edited = file.read_bytes()
    assert run_batch(scans, output).rows[0]["muscle_area_cm2"] == muscle_cm2(labels) and file.read_bytes() == edited
    assert save_review(output, FILE, labels=case.labels)["muscle_area_cm2"] == muscle_cm2(case.labels)
    assert [kept.read_bytes() for kept in file.parent.glob("edited-*")] == [edited]


def test_a_slice_chosen_with_the_l3_command_outlasts_a_run_and_an_earlier_verdict(cohort):
    scans, output = cohort
    k = save_review(output, FILE, verdict="accepted")["slice"] + 2
    measure_l3(scans / "=Müller.nii.gz", output / "cases" / FILE, slice=k)
    for _ in range(2):
        row = run_batch(scans, output).rows[0]
        assert (row["slice"], row["slice_chosen"], row["corrected"]) == (k, True, False)
        os.utime(scans / "=Müller.nii.gz")


def test_a_review_is_never_applied_to_another_scan(cohort, phantom):
    scans, output = cohort
    accepted = save_review(output, FILE, verdict="accepted")
    write_scan(replace(phantom.volume, hu=phantom.volume.hu[:, :, ::-1]), scans / "=Müller.nii.gz")
    row = run_batch(scans, output).rows[0]
    assert row["status"] == "refused" and "has changed" in row["message"]
    write_scan(phantom.volume, scans / "=Müller.nii.gz")
    assert run_batch(scans, output).rows[0] == accepted


def test_a_refused_step_changes_nothing(cohort, tmp_path):
    _, output = cohort
    before, labels = table(output), open_case(output, FILE).labels
    for cause, step in {
        "no slice 999": {"slice": 999},
        "have the shape": {"labels": labels[1:]},
        "do not fit": {"labels": np.where(labels == 2, 1, 0).astype(np.uint8), "verdict": "accepted"},
        "no verdict": {"verdict": "fine"},
    }.items():
        with pytest.raises(InputError, match=cause):
            save_review(output, FILE, **step)
    assert table(output) == before and not (output / "cases" / FILE / "review.json").exists()
    with pytest.raises(InputError, match="has no case"):
        open_case(output, "S99999")
    with pytest.raises(InputError, match="no batch folder"):
        list_cases(tmp_path)


def test_labels_saved_in_another_format_are_measured_and_another_name_is_pointed_out(cohort):
    scans, output = cohort
    case, folder, remarks = open_case(output, FILE), output / "cases" / FILE, []
    labels = without_right_muscle(read_labels(folder / "labels.nii.gz", case.volume, COMPOSITION))
    write_labels(labels, case.volume, folder / "Segmentation.seg.nrrd", COMPOSITION)
    assert run_batch(scans, output, notice=remarks.append).worked_on == 0 and "Segmentation.seg.nrrd" in remarks[0]
    edited = (folder / "Segmentation.seg.nrrd").rename(folder / "labels.nii.gz.seg.nrrd").read_bytes()
    assert run_batch(scans, output, notice=remarks.append).rows[0]["muscle_area_cm2"] == muscle_cm2(labels)
    assert run_batch(scans, output).worked_on == 0 and len(remarks) == 1
    assert save_review(output, FILE, labels=case.labels)["muscle_area_cm2"] == muscle_cm2(case.labels)
    assert [kept.read_bytes() for kept in folder.glob("edited-*")] == [edited]


def test_a_scan_that_has_left_the_batch_leaves_its_evaluation(cohort):
    scans, output = cohort
    for code in FILE, STUDY:
        save_review(output, code, verdict="accepted")
    held = (output / "results.csv").read_bytes()
    (scans / "=Müller.nii.gz").rename(scans / f"{FILE}.nii.gz")  # a new scan, though it is named by its old code
    run_batch(scans, output, notice=print)
    assert [score.case for score in evaluate_l3(output).slices] == [STUDY]
    (output / "results.csv").rename(output / "results-new.csv")  # as while Excel holds the old table
    (output / "results.csv").write_bytes(held)
    assert [score.case for score in evaluate_l3(output).slices] == [STUDY]


def test_a_copy_of_the_results_serves_as_the_patients_table(cohort, tmp_path):
    scans, output = cohort
    before = table(output)
    run_batch(scans, output, patients=shutil.copy(output / "results.csv", tmp_path), notice=print)
    for name in "status", "series", "confidence", "flags", "muscle_area_cm2":
        assert [row[name] for row in table(output).values()] == [row[name] for row in before.values()]

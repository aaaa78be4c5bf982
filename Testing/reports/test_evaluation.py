import csv
import json

import numpy as np
import pytest

from cttissue import InputError, evaluate_l3, evaluate_tissues, label_tissues, measure_l3
from cttissue.classes import COMPOSITION, TISSUES
from cttissue.cli import main
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import Volume
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.l3.evaluation import L3Evaluation, LevelScore
from cttissue.learning.cases import find_cases
from cttissue.learning.modelfile import load_model


@pytest.fixture(scope="module")
def phantom():
    return torso_phantom((6.0, 2.0, 2.0))


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_tissue_dice_pools_the_labelled_voxels(phantom, tmp_path):
    references, answers = [], []
    for name, k in ("a", 29), ("b", 60):
        volume = Volume.from_array(phantom.volume.hu[k - 1 : k + 2], phantom.volume.affine)
        reference = np.full(volume.hu.shape, 255, np.uint8)
        reference[0] = 0  # as editors leave a slice that nobody painted
        reference[1, :120] = phantom.tissues[k, :120]
        write_scan(volume, tmp_path / name / "ct.nii.gz")
        write_labels(reference, volume, tmp_path / name / "tissues.nii.gz", TISSUES)
        references.append(reference[1, :120])
        answers.append(label_tissues(volume).labels[1, :120])
    model = load_model(None, "tissues")
    evaluation = evaluate_tissues(find_cases(tmp_path), tmp_path / "out", model=lambda case: model)
    expected = dice(np.array(references) == 3, np.array(answers) == 3)
    assert evaluation.pooled["muscle"]["dice"] == pytest.approx(expected)
    assert f"{expected:.3f}" in str(evaluation)
    assert len((tmp_path / "out" / "cases.csv").read_bytes().splitlines()) == 1 + 2 * 6
    with pytest.raises(InputError, match="nothing to score"):
        evaluate_l3(tmp_path)


def test_l3_is_scored_on_the_reference_slice(phantom, tmp_path):
    reference = np.full(phantom.composition.shape, 255, np.uint8)
    reference[[29, 41]] = phantom.composition[[29, 41]]
    write_scan(phantom.volume, tmp_path / "ct.nii")
    write_labels(reference, phantom.volume, tmp_path / "composition.nii", COMPOSITION)
    (tmp_path / "levels.json").write_text(json.dumps({"slice": {"L3": 29.5, "L1": 41}}))
    evaluation, result = evaluate_l3(tmp_path), measure_l3(phantom.volume, slice=29)
    true, given = reference[29] == 1, result.labels == 1
    muscle = evaluation.means()[0]
    assert (muscle["slices"], evaluation.means(only_l3=False)[0]["slices"]) == (1, 2)
    assert muscle["dice"] == pytest.approx(dice(true, given))
    assert muscle["area_error_percent"] == pytest.approx(100 * abs(given.sum() / true.sum() - 1), abs=0.01)
    assert evaluation.levels[0].error_mm == (result.automatic.slice - 29.5) * 6


def test_a_missed_level_counts_against_the_finder():
    levels = [(10, 11, 1, 3), (10, 0, -10, -30), (10, 12, 2, 15), (10, None, None, None)]
    levels += [(None, None, None, None), (None, 4, None, None)]
    summary = L3Evaluation((), tuple(LevelScore("a", *level, 1) for level in levels)).level_summary()
    assert summary == {
        "scans_with_l3": 4, "missed": 1, "median_error_mm": 15, "median_error_slices": 2, "mean_error_mm": 16,
        "mean_error_slices": pytest.approx(13 / 3), "worst_error_mm": 30, "worst_error_slices": 10,
        "within_15_mm_percent": 50, "scans_without_l3": 2, "rightly_refused": 1,
    }  # fmt: skip


def test_agreement_on_the_reviewed_cases_of_a_batch(tmp_path, capsys):
    def measures(area):
        areas = {f"{label.name}_area_cm2": area for label in COMPOSITION}
        return areas | {"slice": 5, "position_mm": 10, "muscle_mean_hu": 40}

    cases = [(100, 103, True, None), (120, 126, True, "accepted"), (140, 140, False, "accepted")]
    cases += [(1, 1, False, None), (1, 500, True, "excluded")]
    for index, (reviewed, automatic, corrected, verdict) in enumerate(cases):
        (folder := tmp_path / "cases" / str(index)).mkdir(parents=True)
        result = measures(reviewed) | {"status": "ok", "corrected": corrected, "automatic": measures(automatic)}
        (folder / "result.json").write_text(json.dumps(result))
        (folder / "review.json").write_text(json.dumps({"verdict": verdict}))
    assert main(["evaluate", "l3", str(tmp_path), "-o", str(tmp_path / "out")]) == 0
    assert "ICC" in capsys.readouterr().out
    with (tmp_path / "out" / "agreement.csv").open(encoding="utf-8-sig") as file:
        muscle = next(csv.DictReader(file))
    assert [float(muscle[name]) for name in ("count", "bias", "upper_limit")] == pytest.approx([3, 3, 8.88])
    assert (tmp_path / "out" / "bland-altman.png").read_bytes().startswith(b"\x89PNG")


def test_a_tracing_of_the_muscle_alone_scores_no_fat(phantom, tmp_path):
    reference = np.zeros_like(phantom.composition)
    reference[29] = phantom.composition[29] == 1
    write_scan(phantom.volume, tmp_path / "ct.nii")
    write_labels(reference, phantom.volume, tmp_path / "composition.nii", COMPOSITION)
    evaluation = evaluate_l3(tmp_path)
    assert [row["class"] for row in evaluation.means() if row["dice"] is not None] == ["muscle"]
    assert [row["slices"] for row in evaluation.means()] == [1, 0, 0, 0]
    assert list((evaluation + evaluation).pairs()) == ["muscle_area_cm2", "muscle_mean_hu"]

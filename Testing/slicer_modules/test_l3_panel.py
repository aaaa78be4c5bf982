import csv
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import slicer

import cttissue
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import Volume
from cttissue.imaging.writing import write_scan
from Testing.slicer_stand_ins.user import add_volume, cells, click, mask, paint, press, save_and_reopen, settle, until


@pytest.fixture
def panel(lib, application):
    with application.panel(lib.L3Composition) as widget:
        yield widget


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def erase_half_the_muscle(application, panel):
    """Gives the muscle area that is left on the slice in view."""
    muscle = mask(panel.output, "muscle", panel.volume)
    half = np.zeros_like(muscle)
    half[panel.sliceInView(), :, : muscle.shape[2] // 2] = True
    paint(application, panel.volume, panel.output, "muscle", half, erase=True)
    return (muscle & ~half)[panel.sliceInView()].sum() * np.prod(panel.volume.GetSpacing()[:2]) / 100


def muscle_cm2(panel):
    return float(cells(panel.measures)[0][1])


def test_one_click_measures_and_the_numbers_follow_the_user(lib, application, panel, volume, phantom, tmp_path):
    expected = cttissue.measure_l3(phantom.volume, height_cm=170, sex="F").to_json()
    click(panel, "Apply")
    assert panel.sliceInView() == expected["slice"]
    assert muscle_cm2(panel) == pytest.approx(expected["muscle_area_cm2"], abs=0.051)
    assert cells(panel.measures)[0][2] == cells(panel.cutoffs)[0][2] == "unknown"
    panel.numbers["height_cm"].value, panel.sex.currentIndex = 170, 1
    settle(panel)
    assert float(cells(panel.measures)[0][2]) == pytest.approx(expected["smi_cm2_m2"], abs=0.051)
    assert [row[2] for row in cells(panel.cutoffs)] == [each["answer"] for each in expected["cutoffs"].values()]

    left = erase_half_the_muscle(application, panel)
    settle(panel)
    assert muscle_cm2(panel) == pytest.approx(left, abs=0.051) and "confidence" in panel.summary.text
    click(panel, "Vertebra up")
    assert panel.sliceInView() == pytest.approx(expected["levels"]["L2"], abs=0.6)
    assert "your choice" in panel.summary.text and "edits" not in panel.summary.text
    click(panel, "Vertebra down")
    assert panel.sliceInView() == expected["slice"] and muscle_cm2(panel) == pytest.approx(left, abs=0.051)

    save_and_reopen(tmp_path / "scene.mrb")
    settle(panel)
    assert muscle_cm2(panel) == pytest.approx(left, abs=0.051) and panel.numbers["height_cm"].value == 170
    erased = lib.edits.Labelling("l3", panel.volume, panel.output).read().edits([expected["slice"]])[0] == 0
    click(panel, "Retrain")
    assert panel.model == "My model" and not mask(panel.output, "muscle", panel.volume)[expected["slice"]][erased].any()
    lib.views.jumpTo(panel.volume, expected["slice"] + 1)
    click(panel, "Take the slice in view")
    assert f"slice {expected['slice'] + 1} " in panel.summary.text
    click(panel, "Go to the least certain slice")
    assert mask(panel.output, "sat", panel.volume)[panel.sliceInView()].any()

    slicer.mrmlScene.Clear()
    add_volume(phantom.volume, "=Next")
    assert (panel.numbers["height_cm"].value, panel.sex.currentData, cells(panel.measures)) == (0, "", [])
    click(panel, "Apply")
    application.answers.append(str(tmp_path / "l3.csv"))
    click(panel, "Save table…")
    assert [(row["scan"], row["height_cm"]) for row in read_csv(tmp_path / "l3.csv")] == [
        ("CT", "170.0"),
        ("'=Next", ""),
    ]
    assert slicer.util.getNode("L3 results").GetNumberOfRows() == 1  # A saved scene holds no other patient's row.


def test_arms_are_left_out_as_by_the_command(lib):
    whole = torso_phantom((30, 1.5, 1.5), arms=True)
    k = round(whole.levels["L3"])
    scan = Volume.from_array(whole.volume.hu[k : k + 1], whole.volume.affine)
    result, expected = lib.L3Composition.L3CompositionLogic().measure(add_volume(scan)), cttissue.measure_l3(scan)
    assert "arms_in_field" in result.values["flags"]
    assert result.values["sat_area_cm2"] == expected.to_json()["sat_area_cm2"]


def test_labels_that_cannot_be_measured_leave_no_old_numbers(application, panel, volume):
    click(panel, "Apply")
    paint(application, volume, panel.output, "muscle", np.s_[panel.sliceInView()])
    settle(panel)
    assert "do not fit" in panel.follower.message.text and cells(panel.measures) == cells(panel.results) == []
    application.editor._logic.Undo()
    settle(panel)
    assert len(cells(panel.results)) == 1 and panel.follower.message.text == ""


def test_an_added_segment_subdivides_the_muscle_and_takes_nothing_from_it(application, panel, volume):
    click(panel, "Apply")
    before, psoas = muscle_cm2(panel), mask(panel.output, "muscle", volume)
    psoas[:, :, : psoas.shape[2] // 2] = False
    paint(application, volume, panel.output, panel.output.GetSegmentation().AddEmptySegment("", "Psoas"), psoas)
    settle(panel)
    assert muscle_cm2(panel) == before and "Added segments" in panel.flags.text
    assert panel.logic.rows()[0]["added_psoas_cm2"] == pytest.approx(psoas.sum() * 2.5**2 / 100, abs=0.001)


def test_the_saved_table_has_each_level_and_the_edits_of_a_scan_that_is_not_chosen(
    application, panel, volume, tmp_path
):
    for level in "L2", "L3":
        panel.levelSelector.currentIndex = panel.levelSelector.findData(level)
        click(panel, "Apply")
    left = erase_half_the_muscle(application, panel)
    panel.outputSelector.setCurrentNode(None)
    application.answers.append(str(tmp_path / "l3.csv"))
    click(panel, "Save table…")
    rows = read_csv(tmp_path / "l3.csv")
    assert [row["level"] for row in rows] == ["L2", "L3"]
    assert float(rows[1]["muscle_area_cm2"]) == pytest.approx(left, abs=0.01)


def test_the_row_of_every_level_follows_its_labels_and_its_volume(lib, application, volume):
    logic = lib.L3Composition.L3CompositionLogic()
    first = logic.measure(volume, level="L2")
    output, upper = first.output, np.s_[first.values["slice"]]
    logic.measure(volume, output, height_cm=180)

    def column(name):
        logic.updateAll()
        return {row["level"]: row[name] for row in logic.rows()}

    assert column("height_cm") == {"L2": 180, "L3": 180}
    paint(application, volume, output, "vat", upper, erase=True)
    assert column("vat_area_cm2")["L2"] == 0 < column("vat_area_cm2")["L3"]
    before = column("sat_mean_hu")
    slicer.util.arrayFromVolume(volume)[:] += 5
    assert column("sat_mean_hu") == pytest.approx({level: hu + 5 for level, hu in before.items()}, abs=1)
    assert len(logic.rows()) == 2
    for name in "muscle", "sat", "imat":
        paint(application, volume, output, name, upper, erase=True)
    assert list(column("slice")) == ["L3"]

    latest = logic.measure(volume, height_cm=150)
    paint(application, volume, output, "vat", np.s_[:], erase=True)  # An output that has been superseded.
    assert column("vat_area_cm2") == {"L3": latest.values["vat_area_cm2"]}


def test_closing_the_scene_leaves_no_row_that_is_older_than_its_labels(application, panel, phantom):
    k = round(phantom.levels["L3"])
    for name in "Edited", "Spoilt", "Chosen":
        panel.choose(add_volume(Volume.from_array(phantom.volume.hu[k : k + 1], phantom.volume.affine), name), None)
        click(panel, "Apply")
    edited, spoilt, chosen = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert [node.GetDisplayVisibility() for node in (edited, spoilt, chosen)] == [0, 0, 1]
    paint(application, slicer.util.getNode("Edited"), edited, "vat", np.s_[:], erase=True)
    for name in "vat", "sat":
        paint(application, slicer.util.getNode("Spoilt"), spoilt, name, np.s_[0, :9], overlap=True)
    slicer.mrmlScene.Clear()
    assert {row["scan"]: row["vat_area_cm2"] > 0 for row in panel.logic.rows()} == {"Edited": False, "Chosen": True}


def test_choosing_another_scans_output_brings_none_of_that_patients_values(panel, volume, phantom):
    other = panel.logic.measure(volume, height_cm=190).output
    panel.choose(add_volume(phantom.volume, "Next"), other)
    assert panel.numbers["height_cm"].value == 0
    panel.numbers["height_cm"].value = 150
    panel.choose(volume, other)
    assert panel.numbers["height_cm"].value == 190


def test_patient_values_come_from_dicom_and_can_be_typed_over(panel, volume, tmp_path, monkeypatch):
    header = pydicom.examples.ct
    header.PatientSex, header.PatientAge, header.PatientSize, header.PatientWeight = "M", "061Y", 1.8, 81
    header.save_as(tmp_path / "1.dcm")
    database = SimpleNamespace(fileForInstance={"1.2": str(tmp_path / "1.dcm")}.get)
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    volume.SetAttribute("DICOM.instanceUIDs", "1.2 1.3")
    click(panel, "Apply")
    assert [box.text for box in panel.numbers.values()] == ["180 cm (DICOM)", "81 kg (DICOM)", "61 years (DICOM)"]
    panel.numbers["weight_kg"].value = 100
    settle(panel)
    (row,) = panel.logic.rows()
    assert (row["sex"], row["height_cm"], row["weight_kg"], row["weight_source"]) == ("M", 180, 100, "option")


def test_a_scan_without_the_level_is_not_measured(panel, phantom):
    top = round(phantom.levels["T12"])
    add_volume(Volume.from_array(phantom.volume.hu[top:], phantom.volume.affine))
    click(panel, "Apply")
    assert "not in the scan" in panel.summary.text and panel.output is None and cells(panel.measures) == []


def test_a_batch_is_run_and_reviewed(lib, application, panel, phantom, tmp_path):
    scans, results = tmp_path / "scans", tmp_path / "results"
    k = round(phantom.levels["L3"])
    for name, slices in ("a", np.s_[k : k + 1]), ("b", np.s_[k + 1 : k + 2]):  # One slice is flagged as not verified.
        write_scan(Volume.from_array(phantom.volume.hu[slices], phantom.volume.affine), scans / f"{name}.nii.gz")
    panel.batch.scans.currentPath, panel.batch.results.currentPath = str(scans), str(results)
    press(panel, "Run batch")
    slicer.mrmlScene.Clear()
    until(lambda: not panel.batch.runner.job)
    assert not panel.batch.runner.failed, panel.batch.runner.message.text
    click(panel, "Open report")
    assert application.opened[-1] == str(results / "report.html")

    click(panel, "Start review")
    first, second = (row[1] for row in cells(panel.review.table))

    def saved(code):
        return next(row for row in read_csv(results / "results.csv") if row["code"] == code)

    assert panel.volume.GetName() == first
    assert muscle_cm2(panel) == pytest.approx(float(saved(first)["muscle_area_cm2"]), abs=0.051)
    left = erase_half_the_muscle(application, panel)
    click(panel, "Next")  # At once, before the numbers have followed.
    assert float(saved(first)["muscle_area_cm2"]) == pytest.approx(left, abs=0.01)
    assert [node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")] == [f"{second} L3"]
    click(panel, "Exclude")
    click(panel, "Previous")
    assert muscle_cm2(panel) == pytest.approx(left, abs=0.051)
    click(panel, "Accept")
    assert [(saved(code)["review"], saved(code)["corrected"]) for code in (first, second)] == [
        ("accepted", "True"),
        ("excluded", ""),
    ]
    assert [row[3] for row in cells(panel.review.table)] == ["accepted", "excluded"]

import csv
import gc
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import slicer

from cttissue.classes import TISSUES
from cttissue.learning.modelfile import SHIPPED, load_model
from Testing.slicer_stand_ins.user import (
    add_volume,
    button,
    cells,
    click,
    mask,
    paint,
    press,
    save_and_reopen,
    settle,
    until,
)

K = 30


@pytest.fixture
def panel(lib, application):
    with application.panel(lib.TissueClassifier) as widget:
        yield widget


def stroke_in(panel, name, k=K):
    """Part of a segment, on the patient's right."""
    where = mask(panel.output, name, panel.volume)
    where[:k] = where[k + 1 :] = where[:, :, where.shape[2] // 3 :] = False
    assert where.sum() > 50
    return where


def labelling(panel):
    return panel.runner.job and panel.runner.job.progress[1] == "Labelling"


def test_edits_outlive_retrain_reopening_cancel_a_crash_and_a_second_apply(lib, application, panel, phantom, tmp_path):
    shipped = (SHIPPED / "tissues.cttissue").read_bytes()
    assert "Load a CT" in button(panel, "Apply").toolTip() and not button(panel, "Apply").isEnabled()
    add_volume(phantom.volume)
    click(panel, "Apply")
    before = cells(panel.table)
    assert [row[0] for row in before] == ["Lung/gas", "Fat", "Muscle", "Solid organ", "Blood/contrast", "Bone"]
    press(panel, "Retrain")
    settle(panel)
    assert "nothing to learn from" in panel.runner.message.text

    click(panel, "Edit")
    assert application.module == "SegmentEditor" and application.editor.segmentationNode() is panel.output
    stroke = stroke_in(panel, "fat")
    paint(application, panel.volume, panel.output, "organ", stroke)
    settle(panel)
    stroke_ml = stroke.sum() * np.prod(phantom.volume.spacing_mm) / 1000
    assert float(cells(panel.table)[3][1]) - float(before[3][1]) == pytest.approx(stroke_ml, abs=0.11)

    lib.views.jumpTo(panel.volume, K + 1)
    press(panel, "Retrain")
    written = lib.edits.settingsOf(panel.output)["written"]
    until(lambda: lib.edits.settingsOf(panel.output)["written"] != written)
    learnt = np.flatnonzero((mask(panel.output, "organ", panel.volume) & stroke[K]).any(axis=(1, 2)))
    assert panel.runner.job and K + 1 in learnt  # The slice in view comes first.
    in_mid_run = stroke_in(panel, "muscle", 50)
    paint(application, panel.volume, panel.output, "muscle", in_mid_run, erase=True)
    settle(panel)

    def edits_are_there():
        names = panel.output.GetSegmentation().GetSegmentIDs()
        erased = not any(mask(panel.output, name, panel.volume)[in_mid_run].any() for name in names)
        return erased and mask(panel.output, "organ", panel.volume)[stroke].all()

    assert edits_are_there() and panel.modelSelector.currentText == "My model (version 1)"

    save_and_reopen(tmp_path / "scene.mrb")
    settle(panel)
    assert edits_are_there() and len(cells(panel.table)) == 6
    lib.views.jumpTo(panel.volume, 10)
    click(panel, "Confirm slice")
    confirmed = mask(panel.output, "muscle", panel.volume)[10]
    click(panel, "Retrain")
    assert edits_are_there() and panel.modelSelector.currentText == "My model (version 2)"

    press(panel, "Apply")
    until(lambda: labelling(panel))
    press(panel, "Cancel")
    assert edits_are_there() and panel.runner.message.text == "Cancelled." and button(panel, "Apply").isEnabled()

    press(panel, "Apply")
    until(lambda: labelling(panel))
    folder = lib.worker.WORKER.folder
    psutil.Process(lib.worker.WORKER.process.pid).kill()
    until(lambda: not panel.runner.job)
    assert edits_are_there() and "worker stopped" in panel.runner.message.text and not folder.exists()

    panel.modelSelector.currentIndex = 0
    click(panel, "Apply")
    assert edits_are_there() and np.array_equal(mask(panel.output, "muscle", panel.volume)[10], confirmed)
    assert (SHIPPED / "tissues.cttissue").read_bytes() == shipped

    click(panel, "Go to the least certain slice")
    assert panel.sliceInView() == int(panel.runner.message.text.strip(".").split()[-1])
    assert panel.sliceInView() not in (10, K, 50)


def test_closing_the_scene_or_deleting_the_volume_in_mid_run_leaves_nothing_behind(lib, panel, phantom):
    empty = slicer.mrmlScene.GetNumberOfNodes()
    add_volume(phantom.volume)
    press(panel, "Apply")
    until(lambda: labelling(panel))
    slicer.mrmlScene.Clear()
    settle(panel)
    assert slicer.mrmlScene.GetNumberOfNodes() == empty and panel.runner.message.text == ""
    volume = add_volume(phantom.volume)
    press(panel, "Apply")
    until(lambda: labelling(panel))
    lib.nodes.remove(volume)
    settle(panel)
    assert slicer.mrmlScene.GetNumberOfNodes() == empty and "removed from the scene" in panel.runner.message.text


def test_a_volume_that_is_flipped_in_mid_run_gets_no_mirrored_labels(panel, volume):
    press(panel, "Apply")
    until(lambda: labelling(panel))
    flip = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(flip, np.diag([1.0, -1, -1, 1]))
    volume.SetAndObserveTransformNodeID(flip.GetID())
    settle(panel)
    assert "was moved" in panel.runner.message.text and not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_the_panel_lets_go_of_deleted_nodes_and_takes_no_other_scans_output_instead(lib, panel, phantom):
    for name in "A", "B":
        labelling = lib.edits.Labelling("tissues", add_volume(phantom.volume, name), None, TISSUES)
        labelling.write()
        panel.choose(labelling.volume, labelling.output)
    freed = set()
    for name, node in ("output", labelling.output), ("volume", labelling.volume):
        node.AddObserver("DeleteEvent", lambda caller, event, name=name: freed.add(name))
    lib.nodes.remove(labelling.output)
    assert panel.output is None
    lib.nodes.remove(labelling.volume)
    del labelling, node
    gc.collect()
    assert freed == {"output", "volume"}


def test_the_table_is_never_older_than_the_labels(application, panel, phantom, tmp_path):
    volume = add_volume(type(phantom.volume).from_array(phantom.volume.hu[29:32], phantom.volume.affine))
    click(panel, "Apply")
    paint(application, volume, panel.output, "bone", np.s_[:], erase=True)
    application.answers.append(str(tmp_path / "table.csv"))
    click(panel, "Save table…")  # At once, before the numbers have followed.
    *_, bone = csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    assert float(bone["volume_ml"]) == 0
    moved = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    for node, rows in (volume, 0), (panel.output, 6):
        node.SetAndObserveTransformNodeID(moved.GetID())
        settle(panel)
        assert len(cells(panel.table)) == rows
    for name in "fat", "bone":
        paint(application, volume, panel.output, name, np.s_[0], overlap=True)
    settle(panel)
    assert cells(panel.table) == [] and slicer.util.getNode("*volumes").GetNumberOfRows() == 0


def test_a_model_from_strokes_alone_is_renamed_shared_and_reverted(application, panel, volume, phantom, tmp_path):
    panel.modelSelector.currentIndex = panel.modelSelector.findData("none")
    click(panel, "Edit")
    for name, value in ("Soft", 3), ("Hard", 6):
        where = (phantom.tissues == value) & (np.arange(len(phantom.tissues)) == K)[:, None, None]
        paint(application, volume, panel.output, panel.output.GetSegmentation().AddEmptySegment(name, name), where)
    click(panel, "Retrain")
    bone = phantom.tissues[K + 6] == 6
    assert [row[0] for row in cells(panel.table)] == ["Soft", "Hard"]
    assert mask(panel.output, "Hard", volume)[K + 6][bone].mean() > 0.7

    application.answers += ["Mine", str(tmp_path / "shared.cttissue"), str(tmp_path / "shared.cttissue")]
    for text in "Rename…", "Save as…", "Open…":
        click(panel, text)
    assert panel.logic.models.names() == ["Mine", "shared"] and panel.model == "shared"
    assert [each.title for each in load_model(tmp_path / "shared.cttissue", "tissues").classes] == ["Soft", "Hard"]
    application.answers.append(True)
    click(panel, "Revert…")
    assert panel.logic.models.names() == ["Mine"] and panel.model == "default"
    assert not button(panel, "Revert…").isEnabled()


def test_sample_labelmap_3d_and_table(application, panel, phantom, tmp_path, monkeypatch):
    part = type(phantom.volume).from_array(phantom.volume.hu[25:35], phantom.volume.affine)

    def sample_data(report):
        report("<i>Downloaded</i>")
        return SimpleNamespace(downloadSample=lambda name: add_volume(part, name))

    monkeypatch.setitem(sys.modules, "SampleData", SimpleNamespace(SampleDataLogic=sample_data))
    click(panel, "Load sample")
    panel.outputSelector.setCurrentNode(labelmap := slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode"))
    click(panel, "Apply")
    assert panel.volume.GetName() == "CTLiver"
    assert application.views["Red"].GetSliceCompositeNode().GetLabelVolumeID() == labelmap.GetID()
    slicer.util.arrayFromVolume(labelmap)[0] = 5
    slicer.util.arrayFromVolumeModified(labelmap)
    click(panel, "Edit")
    assert mask(panel.output, "blood", panel.volume)[0].all()
    click(panel, "Show 3D")
    assert panel.output.GetDisplayNode().GetDisplayRepresentationName3D() == "Closed surface"
    assert panel.output.GetClosedSurfaceInternalRepresentation("bone").GetNumberOfCells() > 100
    application.answers.append(str(tmp_path / "table.csv"))
    click(panel, "Save table…")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
    assert [f"{float(row['volume_ml']):.1f}" for row in rows] == [row[1] for row in cells(panel.table)]


def test_first_use_asks_and_a_failed_install_can_be_run_again(lib, application, panel, volume, tmp_path):
    lib.installation.packages_folder().rmdir()
    application.answers.append(False)
    click(panel, "Apply")
    assert str(lib.installation.packages_folder()) in application.asked[0][0] and panel.output is None
    press(panel, "Check installation")
    settle(panel)
    assert "not installed" in panel.runner.message.text
    application.answers.append(str(tmp_path))
    press(panel, "From wheels…")
    settle(panel)
    assert "no .whl files" in panel.runner.message.text


def test_first_use_installs_with_progress_and_then_does_the_job(lib, application, panel, monkeypatch):
    class Installation:  # The real one, which runs pip, has tests of its own.
        fraction, doing, cancelled = 0.5, "Fetching", 0

        def __init__(self, wheels):
            assert wheels is None

        def poll(self):
            return lib.installation.is_ready()

        def cancel(self):
            Installation.cancelled += 1

    monkeypatch.setattr(lib.installation, "Installation", Installation)
    monkeypatch.setattr(lib.worker.WORKER, "stop", lambda: None)  # To save starting it again.
    lib.installation.packages_folder().rmdir()
    application.answers += [True, True]
    for finish in lambda: press(panel, "Cancel"), lib.installation.packages_folder().mkdir:
        press(panel, "Add phantom")
        until(lambda: (panel.runner.bar.value, panel.runner.message.text) == (50, "Fetching…"))
        finish()
    settle(panel)
    assert Installation.cancelled == 2 and panel.volume.GetName() == "Phantom"

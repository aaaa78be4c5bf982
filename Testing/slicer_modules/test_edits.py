"""The record of edits, on the real MRML and the real editor logic. No worker: the model's answers are made up."""

import itertools

import numpy as np
import pytest
import slicer

from cttissue.classes import TISSUES, UNLABELLED
from cttissue.errors import InputError
from Testing.slicer_stand_ins.user import mask, paint, save_and_reopen

SHAPE = (5, 6, 7)
ALL = list(range(SHAPE[0]))
LPS = np.diag([-0.7, -0.8, 3, 1])
NAMES = {label.value: label.name for label in TISSUES}


def answer(seed):
    return np.random.default_rng(seed).integers(0, 7, SHAPE, np.uint8)


def shown(output, volume):
    """The output as Slicer's own functions read it."""
    if output.IsA("vtkMRMLLabelMapVolumeNode"):
        return slicer.util.arrayFromVolume(output).copy()
    present = output.GetSegmentation().GetSegmentIDs()
    return sum(value * mask(output, name, volume) for value, name in NAMES.items() if name in present)


@pytest.fixture
def labelled(lib):
    volume = slicer.util.addVolumeFromArray(np.zeros(SHAPE, np.int16), LPS, "CT")
    labelling = lib.edits.Labelling("tissues", volume, None, TISSUES)
    labelling.write(answer(0), ALL)
    return labelling


def again(lib, volume, output):
    return lib.edits.Labelling("tissues", volume, output, TISSUES, "default")


def test_segments_have_names_colours_and_terminology(labelled):
    segment = labelled.output.GetSegmentation().GetSegment("fat")
    assert (segment.GetName(), np.multiply(segment.GetColor(), 255).round().tolist()) == ("Fat", [255, 216, 74])
    assert "SCT^248300009^Body fat" in segment.GetTerminology()
    assert np.array_equal(shown(labelled.output, labelled.volume), answer(0))


@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_strokes_answers_and_reopening_loses_an_edit(lib, application, labelled, seed, tmp_path):
    random, expected, edits = np.random.default_rng(seed), answer(0), np.full(SHAPE, UNLABELLED)
    volume, output = labelled.volume, labelled.output
    for step, action in enumerate(random.permutation(["paint", "overlap", "erase", "answer", "answer", "confirm"] * 2)):
        where, value, k = random.random(SHAPE) < 0.1, int(random.integers(1, 7)), int(random.integers(SHAPE[0]))
        if action == "answer":
            again(lib, volume, output).write(answer(step + 1), ALL)
            expected = np.where(edits == UNLABELLED, answer(step + 1), edits)
        elif action == "confirm":
            again(lib, volume, output).confirm(k)
            edits[k] = expected[k]
        else:
            where &= (edits == UNLABELLED) & (np.isin(expected, (0, value)) | (action != "erase"))
            paint(
                application, volume, output, NAMES[value], where, erase=action == "erase", overlap=action == "overlap"
            )
            edits[where] = expected[where] = 0 if action == "erase" else value
        if step % 4 == 1:
            save_and_reopen(tmp_path / ("scene.mrml" if seed else f"{step}.mrb"))
            volume, output = slicer.util.getNode("CT"), slicer.util.getNode("CT tissues")
        assert np.array_equal(again(lib, volume, output).read().edits(ALL), edits)
    again(lib, volume, output).write(answer(99), ALL)
    assert np.array_equal(shown(output, volume), np.where(edits == UNLABELLED, answer(99), edits))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, -1)])
def test_any_axis_order_puts_a_voxel_at_the_same_place(lib, order, signs):
    matrix = np.eye(4)
    matrix[:3, :3] = (LPS[:3, :3] * signs)[:, order]
    volume = slicer.util.addVolumeFromArray(np.zeros([SHAPE[2 - axis] for axis in order[::-1]], np.int16), matrix)
    labels = np.zeros((1, *SHAPE[1:]), np.uint8)
    labels[0, 0, 0] = 3
    labelling = lib.edits.Labelling("tissues", volume, None, TISSUES)
    labelling.write(labels, [1])
    ((k, j, i),) = np.argwhere(mask(labelling.output, "muscle", volume))
    volume.GetRASBounds(bounds := [0.0] * 6)
    right_front_second_lowest = [bounds[1] - 0.35, bounds[3] - 0.4, bounds[4] + 4.5]
    assert (matrix @ [i, j, k, 1])[:3] == pytest.approx(right_front_second_lowest)
    assert lib.grid.Grid.of(volume).sliceAt(right_front_second_lowest) == 1
    assert labelling.read().slicesFrom(1) == [1] and not labelling.read().slicesFrom(lib.edits.EDITED)


def test_an_undone_stroke_is_no_edit_and_undo_cannot_bring_back_an_old_answer(application, labelled):
    paint(application, labelled.volume, labelled.output, "bone", np.s_[2])
    assert labelled.read().slicesFrom(128) == [2]
    application.editor._logic.Undo()
    assert labelled.read().slicesFrom(128) == []
    paint(application, labelled.volume, labelled.output, "bone", np.s_[3])
    labelled.write(answer(1), ALL)
    assert not application.editor._logic.CanUndo()


def test_a_stroke_over_its_own_label_is_kept_through_undo_and_redo(application, labelled):
    own, editor = answer(0) == 3, application.editor._logic
    own[[0, 3, 4]] = False
    for k in 1, 2:
        paint(application, labelled.volume, labelled.output, "muscle", own & (np.arange(5) == k)[:, None, None])
    for action, slices in (editor.Undo, [1]), (editor.Undo, []), (editor.Redo, [1]), (editor.Redo, [1, 2]):
        action()
        assert labelled.read().slicesFrom(128) == slices
    for seed in 1, 2:
        labelled.write(answer(seed), ALL)
        assert np.array_equal(shown(labelled.output, labelled.volume), np.where(own, 3, answer(seed)))


def test_a_stroke_lands_on_its_voxels_after_a_turn_is_hardened(application, labelled):
    turn = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(turn, np.eye(4)[[1, 2, 0, 3]] + 9 * np.eye(4, k=3))
    for node in labelled.volume, labelled.output:
        node.SetAndObserveTransformNodeID(turn.GetID())
        node.HardenTransform()
    paint(application, labelled.volume, labelled.output, "muscle", answer(0) == 3)
    assert np.array_equal(labelled.read().marked >= 128, answer(0) == 3)


def test_only_what_a_brush_has_covered_and_left_in_its_class_is_the_users(application, labelled):
    volume, output, expected = labelled.volume, labelled.output, np.full(SHAPE, UNLABELLED)
    paint(application, volume, output, "fat", answer(0) == 2, effect="Threshold")
    application.editor._effect = "Paint"
    output.CreateClosedSurfaceRepresentation()  # Signals as a stroke does.
    application.editor._node.SetMaskMode(output.EditAllowedOutsideAllSegments)
    paint(application, volume, output, "bone", np.s_[1])
    application.editor._node.SetMaskMode(output.EditAllowedEverywhere)
    expected[1][np.isin(answer(0)[1], (0, 6))] = 6
    assert np.array_equal(labelled.read().edits(ALL), expected)


def test_an_eraser_says_nothing_of_slices_that_were_never_labelled(lib, application):
    volume = slicer.util.addVolumeFromArray(np.zeros(SHAPE, np.int16), LPS * [1, 1, -1, 1])
    labelling = lib.edits.Labelling("l3", volume, None, TISSUES)
    labelling.write(answer(0)[:1], [1])
    paint(application, volume, labelling.output, "fat", np.s_[:], erase=True)
    state = labelling.read()
    assert state.slicesFrom(128) == [1] and np.array_equal(state.edits([1]) == 0, np.isin(answer(0)[:1], (0, 2)))


def test_the_surfaces_are_those_that_slicer_makes(lib, labelled):
    labelled.output.GetSegmentation().AddEmptySegment("empty")
    lib.worker.WORKER.submit(lib.surfaces.toggle(labelled.output)).wait()

    def points():
        surface = labelled.output.GetClosedSurfaceInternalRepresentation("bone")
        return np.array(surface.GetPoints().GetData()), surface.GetNumberOfPolys()

    ours, triangles = points()
    labelled.output.RemoveClosedSurfaceRepresentation()
    labelled.output.CreateClosedSurfaceRepresentation()
    assert np.array_equal(ours, points()[0]) and triangles == points()[1] > 0


def test_an_added_segment_is_a_new_class_that_keeps_its_strokes_when_renamed(application, labelled):
    segmentation = labelled.output.GetSegmentation()
    added = segmentation.AddEmptySegment("", "Tumour", (1, 0, 0))
    paint(application, labelled.volume, labelled.output, added, np.s_[1, :2])
    labelled.write(answer(1), ALL)
    segmentation.GetSegment(added).SetName("Lesion")
    state = labelled.read()
    assert [(each.value, each.name, each.title) for each in state.classes[6:]] == [(7, "tumour", "Lesion")]
    assert np.argwhere(state.edits(ALL) != UNLABELLED).tolist() == np.argwhere(state.labels() == 7).tolist()
    assert mask(labelled.output, added, labelled.volume).sum() == 2 * SHAPE[2]


def test_a_deleted_segment_teaches_nothing_and_stays_deleted(labelled):
    labelled.output.RemoveSegment("lung")
    assert not labelled.read().slicesFrom(128)
    labelled.write(answer(1), ALL)
    assert "lung" not in labelled.output.GetSegmentation().GetSegmentIDs()
    assert np.array_equal(shown(labelled.output, labelled.volume), np.where(answer(1) == 1, 0, answer(1)))


def test_deleting_every_segment_starts_afresh(application, labelled):
    paint(application, labelled.volume, labelled.output, "bone", np.s_[2])
    labelled.write(answer(0), ALL)
    labelled.output.GetSegmentation().RemoveAllSegments()
    labelled.write(answer(1), ALL)
    assert np.array_equal(shown(labelled.output, labelled.volume), answer(1)) and not labelled.read().slicesFrom(128)


def test_helpers_leave_with_their_output_and_the_users_copy_of_one_stays(lib, labelled):
    record = slicer.util.getNode("*edit record")
    copy = slicer.modules.volumes.logic().CloneVolume(slicer.mrmlScene, record, "Copy")
    copy.SetAttribute(lib.nodes.ROLE, record.GetAttribute(lib.nodes.ROLE))
    slicer.mrmlScene.RemoveNode(labelled.output)
    assert slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode") == [copy]


def test_edits_go_on_with_the_same_scan_loaded_again_and_with_no_other(lib, application, labelled):
    paint(application, labelled.volume, labelled.output, "bone", np.s_[2])
    lib.nodes.remove(labelled.volume)
    other, same = (slicer.util.addVolumeFromArray(np.full(SHAPE, hu, np.int16), LPS) for hu in (1, 0))
    with pytest.raises(InputError, match="edits of another volume"):
        again(lib, other, labelled.output)
    assert again(lib, same, labelled.output).read().slicesFrom(128) == [2]


def test_two_strokes_on_one_voxel_are_refused_and_both_kept(application, labelled):
    where = answer(0) == 3
    for name in "fat", "bone":
        paint(application, labelled.volume, labelled.output, name, where, overlap=True)
    with pytest.raises(InputError, match="Fat and Bone on the same voxels"):
        labelled.write(answer(1), ALL)
    assert all(mask(labelled.output, name, labelled.volume)[where].all() for name in ("fat", "bone"))


def test_a_labelmap_that_slicer_has_renumbered_is_read_by_its_names(lib, application, labelled, tmp_path):
    volume, labelmap = labelled.volume, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode", "Labels")
    again(lib, volume, labelmap).write(answer(0), ALL)
    assert np.array_equal(shown(labelmap, volume), answer(0))
    paint(application, volume, labelled.output, "blood", np.s_[4])
    labelled.output.GetSegmentation().SetSegmentIndex("bone", 0)
    export = slicer.modules.segmentations.logic().ExportVisibleSegmentsToLabelmapNode
    assert export(labelled.output, labelmap, volume)
    assert (shown(labelmap, volume)[4] == 6).all()
    save_and_reopen(tmp_path / "scene.mrb")
    volume, labelmap = slicer.util.getNode("CT"), slicer.util.getNode("Labels")
    labelling = again(lib, volume, labelmap)
    labelling.write(answer(1), ALL)
    expected = np.concatenate([answer(1)[:4], [np.where(answer(0)[4] == 5, answer(1)[4], 5)]])
    assert np.array_equal(shown(labelmap, volume), expected)
    labelling.convert()
    assert np.array_equal(shown(labelling.output, volume), expected) and labelling.read().slicesFrom(128) == [4]


def test_a_segmentation_saved_without_its_record_is_all_the_users(lib, labelled):
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("*edit record"))
    again(lib, labelled.volume, labelled.output).write(answer(1), ALL)
    assert np.array_equal(shown(labelled.output, labelled.volume), answer(0))


def test_an_output_goes_to_another_volume_only_if_it_has_no_edits(lib, application, labelled):
    other = slicer.util.addVolumeFromArray(np.zeros(SHAPE, np.int16), LPS, "Other")
    again(lib, other, labelled.output).write(answer(1), ALL)
    assert np.array_equal(shown(labelled.output, other), answer(1))
    assert len(slicer.util.getNodes("*edit record", useLists=True)["CT tissues edit record"]) == 1
    paint(application, other, labelled.output, "bone", np.s_[0])
    with pytest.raises(InputError, match="edits of another volume"):
        again(lib, labelled.volume, labelled.output)


def test_an_output_that_was_moved_off_its_volume_is_refused(labelled):
    moved = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(moved, np.eye(4) + 1.4 * np.eye(4, k=3))
    labelled.volume.SetAndObserveTransformNodeID(moved.GetID())
    with pytest.raises(InputError, match="does not lie on the volume's voxels"):
        labelled.read()
    labelled.output.SetAndObserveTransformNodeID(moved.GetID())
    assert not labelled.read().slicesFrom(128)
    labelled.volume.SetSpacing(1, 1, 3)
    with pytest.raises(InputError, match="does not lie on the volume's voxels"):
        labelled.read()

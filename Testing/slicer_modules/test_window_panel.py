import numpy as np
import pytest
import slicer
from PIL import Image

from cttissue.errors import InputError
from cttissue.worker.figures import sample
from Testing.slicer_stand_ins.user import button, cells, click, save_and_reopen, settle


@pytest.fixture
def panel(lib, application):
    with application.panel(lib.WindowClassifier) as widget:
        yield widget


def test_an_image_is_classified_corrected_and_learnt_from(application, panel, tmp_path):
    click(panel, "Add sample")
    click(panel, "Classify image")
    assert [row[1:3] for row in cells(panel.table)] == [["1", "Soft tissue"], ["2", "Bone"]]
    labels = slicer.util.arrayFromVolume(slicer.util.getNode("*regions"))[0]
    for row in panel.logic.rows():
        box = labels[row["top"] : row["bottom"], row["left"] : row["right"]]
        assert (box[[0, -1]] == 2).all() and 0.05 < (box == 1).mean() < 0.9
    assert not button(panel, "Learn").isEnabled()
    panel.answerSelector.currentIndex = panel.answerSelector.findData("brain")
    click(panel, "Set")
    save_and_reopen(tmp_path / "scene.mrb")
    click(panel, "Classify image")
    assert cells(panel.table)[0][2:] == ["Brain", "yours"]
    click(panel, "Learn")
    slicer.mrmlScene.Clear()
    assert panel.model == "My model" and cells(panel.table) == []
    click(panel, "Add sample")
    click(panel, "Classify image")
    assert [row[2] for row in cells(panel.table)] == ["Brain", "Bone"] and cells(panel.table)[0][3] != "yours"


def test_a_folder_gets_a_row_a_panel_and_shows_the_selected_figure(application, panel, tmp_path):
    (folder := tmp_path / "figures").mkdir()
    pixels = sample(print)
    Image.fromarray(pixels).save(folder / "a.png")
    Image.fromarray(pixels[::2, ::2]).save(folder / "b.png")
    (folder / "c.png").write_text("no picture")
    panel.folder.currentPath = str(folder)
    click(panel, "Classify folder")
    assert [row[:2] for row in cells(panel.table)] == [[f"{name}.png", n] for name in "ab" for n in "12"] + [
        ["c.png", ""]
    ]
    count = slicer.mrmlScene.GetNumberOfNodes()
    panel.table.widget.selectRow(2)
    settle(panel)
    assert np.array_equal(slicer.util.arrayFromVolume(slicer.util.getNode("Figure"))[0], pixels[::2, ::2])
    assert slicer.mrmlScene.GetNumberOfNodes() == count
    panel.table.widget.selectRow(4)
    assert "not a PNG" in panel.viewer.message.text and not button(panel, "Set").isEnabled()
    application.answers.append(str(tmp_path / "windows.csv"))
    click(panel, "Save table…")
    assert len((tmp_path / "windows.csv").read_text("utf-8-sig").splitlines()) == 6


def test_a_colour_node_is_a_figure_and_a_scan_is_not(lib, volume):
    logic, rgb = lib.WindowClassifier.WindowClassifierLogic(), np.repeat(sample(print)[None, ..., None], 3, axis=-1)
    node = slicer.util.addVolumeFromArray(rgb, nodeClassName="vtkMRMLVectorVolumeNode")
    assert [row["window"] for row in logic.classify(node).rows] == ["soft_tissue", "bone"]
    logic.correct(0, "brain")
    lib.nodes.remove(node)
    with pytest.raises(InputError, match="image was removed"):
        logic.learn()
    with pytest.raises(InputError, match="not one 2D picture"):
        logic.classify(volume)

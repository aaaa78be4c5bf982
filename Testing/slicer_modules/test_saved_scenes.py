"""Scenes of earlier releases must go on opening. Never write one of ``scenes/`` again: add one for a new format.

``format-1.mrb`` holds one slice of the phantom, with its tissues and L3 classes, and a figure. The muscle of the
first 40 columns is erased in both outputs, the height is typed, and the figure's first panel is set to brain.
"""

from pathlib import Path

import numpy as np
import pytest
import slicer

from cttissue.errors import InputError
from Testing.slicer_stand_ins.user import cells, mask, press, save_and_reopen, settle

SCENES = Path(__file__).with_name("scenes")


def open_scene(version):
    assert slicer.mrmlScene.ReadFromMRB(str(SCENES / f"format-{version}.mrb"))
    return slicer.util.getNode("CT")


def test_a_scene_of_every_format_keeps_its_edits_rows_and_answers(lib):
    for version in range(1, lib.nodes.FORMAT_VERSION + 1):
        slicer.mrmlScene.Clear()
        volume = open_scene(version)
        tissues, l3 = lib.TissueClassifier.TissueClassifierLogic(), lib.L3Composition.L3CompositionLogic()
        for logic in tissues, l3:
            edits = lib.edits.Labelling(logic.job, volume, logic.lastOutput(volume)).read().edits([0])[0]
            assert np.unique(edits[:, :40]).tolist() == [0, 255] and (edits[:, 40:] == 255).all()
        (row,), result = l3.rows(), l3.update(volume, l3.lastOutput(volume))
        area_cm2 = mask(result.output, "muscle", volume).sum() * np.prod(volume.GetSpacing()[:2]) / 100
        assert row["smi_cm2_m2"] == result.values["smi_cm2_m2"] == pytest.approx(area_cm2 / 2**2, abs=0.001)
        figure = lib.WindowClassifier.WindowClassifierLogic().rows()[0]
        assert (figure["window"], figure["corrected"]) == ("brain", True)


def test_a_scene_of_a_newer_format_is_refused_and_left_as_it_is(lib, application, tmp_path):
    def attributes():
        nodes = slicer.util.getNodesByClass("vtkMRMLStorableNode")
        return [(node.GetID(), name, node.GetAttribute(name)) for node in nodes for name in node.GetAttributeNames()]

    open_scene(1)
    for identifier, name, _ in attributes():
        if name.startswith("CTTissue.") and name != lib.nodes.ROLE:
            value = str(lib.nodes.FORMAT_VERSION + 1) if name == lib.nodes.FORMAT else "not JSON any more"
            slicer.mrmlScene.GetNodeByID(identifier).SetAttribute(name, value)
    with application.panel(lib.L3Composition) as panel:
        save_and_reopen(tmp_path / "newer.mrb")
        assert "newer CTTissue" in panel.runner.message.text and cells(panel.results) == []
        before = attributes()
        press(panel, "Apply")
        settle(panel)
        assert "Update the extension" in panel.runner.message.text
        with pytest.raises(InputError, match="newer CTTissue"):
            lib.WindowClassifier.WindowClassifierLogic().classify(slicer.util.getNode("Synthetic figure"))
        assert attributes() == before

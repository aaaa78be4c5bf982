import json
import pathlib

import numpy as np
import pytest

from Testing.slicer_stand_ins.strict_qt import qt

REFUSED_HERE = (
    ".clicked.",
    ".valueChanged.",
    ".currentIndexChanged.",
    "clikced",
    "np.",
    "(3.7)",
    "pathlib",
    "setText(3)",
)
"""PythonQt lets these pass, and the proxy does not: they are ways of writing that hide mistakes."""


def outcome(probe):
    scope = {"qt": qt, "np": np, "pathlib": pathlib}
    try:
        exec(probe, scope)
    except Exception as error:
        return f"!{type(error).__name__}"
    return repr(scope["r"])


def test_the_proxy_behaves_as_pythonqt_was_seen_to_or_refuses(application, data):
    observed = json.loads((data / "pythonqt-behaviour.json").read_text())
    different = {probe: got for probe, seen in observed.items() if (got := outcome(probe)) != seen}
    refused = {probe for probe in observed if any(way in probe for way in (*REFUSED_HERE, "AlignmentFlag.", "Mode.S"))}
    assert len(observed) == 58
    assert {probe: got for probe, got in different.items() if not (probe in refused and got.startswith("!"))} == {}


@pytest.mark.parametrize(
    ("probe", "expected"),
    [
        ("w=qt.QLabel(); w.text='b'; r=w.text", "'b'"),
        ("r=qt.QLabel('a').text()", "!TypeError"),
        ("qt.QLabel().txet='b'", "!AttributeError"),
        ("qt.QLabel(text='a')", "!ValueError"),
        ("qt.QPushButton().connect('clikced()',print)", "!AttributeError"),
        ("import ctk; ctk.ctkCollapsibleButton().setCollapsed(True)", "!AttributeError"),
        ("import slicer; slicer.qMRMLNodeComboBox().setNodeTypes([])", "!AttributeError"),
    ],
)
def test_the_usual_mistakes_fail_without_the_recorded_behaviours_too(application, probe, expected):
    assert outcome(probe) == expected

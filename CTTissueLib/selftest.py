"""What the modules' own test cases share. They run in Slicer ("Reload and Test") and under pytest alike."""

import tempfile
from pathlib import Path

import numpy as np
import slicer
from numpy.typing import NDArray
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from CTTissueLib import Node, installation
from CTTissueLib.logic import Logic
from CTTissueLib.models import ModelLibrary
from CTTissueLib.panel import installQuestion


class SelfTest(ScriptedLoadableModuleTest):
    """Each test gets an empty scene, and a logic whose models go to a temporary folder.

    A module must not import this class by name, or ``unittest`` runs it too.
    """

    logicClass: type[Logic]

    def setUp(self) -> None:
        """Ask to install the packages if they are missing."""
        slicer.mrmlScene.Clear()
        self.folder = tempfile.TemporaryDirectory()
        self.logic = self.logicClass()
        self.logic.models = ModelLibrary(Path(self.folder.name))
        if not installation.is_ready() and slicer.util.confirmOkCancelDisplay(installQuestion()):
            self.logic.install()

    def tearDown(self) -> None:
        """Remove the models that the test has made."""
        self.folder.cleanup()

    def mask(self, result: Node, name: str) -> NDArray:
        """A segment as Slicer's own function reads it."""
        return slicer.util.arrayFromSegmentBinaryLabelmap(result.output, name, result.volume) > 0

    def erase(self, result: Node, name: str, where: Node) -> None:
        """Take voxels out of a segment with Slicer's own function."""
        kept = (self.mask(result, name) & ~where).astype(np.uint8)
        slicer.util.updateSegmentBinaryLabelmapFromArray(kept, result.output, name, result.volume)

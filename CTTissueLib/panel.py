"""What the three panels have in common: running jobs, choosing a model, and installing."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from cttissue.errors import InputError
from CTTissueLib import Widget, installation, nodes, widgets
from CTTissueLib.logic import Logic
from CTTissueLib.models import SHIPPED
from CTTissueLib.worker import Steps

MODEL_FILES = "CTTissue models (*.cttissue)"

Need = Callable[[], str | None]
"""Says what is missing before a button can be pressed, or nothing."""


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """A module's widget. A subclass names its logic and adds its own sections in ``build``."""

    logicClass: type[Logic]
    fixedModels: tuple[tuple[str, str], ...] = (("Shipped model", SHIPPED),)

    def __init__(self, parent: Widget = None) -> None:
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        """Build the panel. Called by Slicer when the module is first opened."""
        ScriptedLoadableModuleWidget.setup(self)
        self.logic = self.logicClass()
        self.runner = widgets.Runner(self.refresh)
        self.modelSelector = widgets.choice()
        self.modelSelector.connect("currentIndexChanged(int)", self.refresh)
        self._buttons: list[tuple[Any, str, tuple[Need, ...]]] = []
        self.build()
        self._buildInstallation(widgets.section(self.layout, "Installation", collapsed=True))
        self.layout.addStretch(1)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self.onSceneClosing)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.EndImportEvent, self._checkFormat)
        self._checkFormat()
        self.listModels()

    def build(self) -> None:
        """Add the module's own sections, with the runner and the model selector among them."""
        raise NotImplementedError

    def enter(self) -> None:
        """Called by Slicer whenever the module is opened."""
        self.listModels()

    def cleanup(self) -> None:
        """Called by Slicer before it exits or reloads the module."""
        self.removeObservers()
        self.runner.cancel()

    def onSceneClosing(self, caller: object, event: object) -> None:
        """Drop the job, whose nodes are about to go."""
        self.runner.cancel()
        self.runner.say("")

    def _checkFormat(self, caller: object = None, event: object = None) -> None:
        try:
            nodes.checkFormat()
        except InputError as error:
            self.runner.report(error)

    def button(self, text: str, tip: str, action: Callable[[], None], *needs: Need) -> Widget:
        """A button that is disabled, with a tooltip that says why, while one of its ``needs`` is not met."""

        def act() -> None:
            self.runner.say("")
            try:
                action()
            except (InputError, OSError) as error:
                self.runner.report(error)
            self.refresh()

        button = qt.QPushButton(text)
        button.connect("clicked()", act)
        self._buttons.append((button, tip, needs))
        return button

    def idle(self) -> str | None:
        """A ``Need``: no job is under way."""
        return "Wait for the job under way, or cancel it." if self.runner.job else None

    def refresh(self) -> None:
        """Enable the buttons that can be pressed now."""
        for button, tip, needs in self._buttons:
            missing = next(filter(None, (need() for need in needs)), None)
            button.enabled, button.toolTip = not missing, missing or tip

    def run(
        self, steps: Steps, onDone: Callable[[Any], None] | None = None, runner: widgets.Runner | None = None
    ) -> None:
        """Start a job. On first use, ask, and install the worker's packages first."""
        if not installation.is_ready():
            if not self._mayInstall():
                self.runner.say("Nothing was installed. Without internet, see the Installation section below.")
                return
            steps = _chain(self.logic.install.steps(), steps)
        (runner or self.runner).start(steps, onDone)

    def askFile(self, title: str, suggestion: str, kinds: str) -> str:
        """Ask where to save a file. Empty if the user cancels."""
        return qt.QFileDialog.getSaveFileName(self.parent, title, suggestion, kinds)

    def saveTable(self, rows: list[dict[str, Any]], suggestion: str) -> None:
        """Ask for a file, and save rows to it."""
        if file := self.askFile("Save the table", suggestion, "Tables (*.csv)"):
            self.run(self.logic.saveTable.steps(rows, file), lambda _: self.runner.say(f"Saved {file}."))

    # Models

    @property
    def model(self) -> str:
        """The chosen model, as the logic takes it."""
        return self.modelSelector.currentData

    def listModels(self, select: str | None = None) -> None:
        """Bring the list of models up to date, and select one if it is there."""
        library = self.logic.models
        own = [(f"{name} (version {library.version(name)})", name) for name in library.names()]
        widgets.choice([*self.fixedModels, *own], self.modelSelector)
        if (index := self.modelSelector.findData(select)) >= 0:
            self.modelSelector.currentIndex = index
        self.refresh()

    def modelButtons(self) -> Widget:
        """The row of buttons that manage the user's models."""

        def own() -> str | None:
            return None if self.model not in dict(self.fixedModels).values() else "Choose a model of your own."

        return widgets.row(
            self.button("Open…", "Add a model file that someone has shared.", self._openModel, self.idle),
            self.button("Save as…", "Save the model as one file to share.", self._exportModel, self.idle, own),
            self.button("Rename…", "Give the model another name.", self._renameModel, self.idle, own),
            self.button("Revert…", "Undo the model's last retraining.", self._revertModel, self.idle, own),
        )

    def _openModel(self) -> None:
        if file := qt.QFileDialog.getOpenFileName(self.parent, "Open a model", "", MODEL_FILES):
            self.run(self.logic.openModel.steps(file), self.listModels)

    def _exportModel(self) -> None:
        if file := self.askFile("Save the model", f"{self.model}.cttissue", MODEL_FILES):
            self.logic.models.export(self.model, file)
            self.runner.say(f"Saved {file}.")

    def _renameModel(self) -> None:
        name = qt.QInputDialog.getText(
            self.parent, "Rename the model", "Name:", qt.QLineEdit.Normal, self.model
        ).strip()
        if name and name != self.model:
            self.logic.renameModel(self.model, name)
            self.listModels(name)

    def _revertModel(self) -> None:
        name, last = self.model, self.logic.models.versionCount(self.model) == 1
        question = f"{name} has no earlier version. Delete it?" if last else f"Undo the last retraining of {name}?"
        if slicer.util.confirmOkCancelDisplay(question):
            self.listModels(self.logic.revertModel(name))
            self.runner.say("Reverted. Your edits in the scene are kept; press Apply to label again.")

    # Installation

    def _buildInstallation(self, form: Widget) -> None:
        form.addRow(
            widgets.row(
                self.button("Check installation", "Say what, if anything, is wrong.", self._check, self.idle),
                self.button("Install", "Install the packages, or install them again.", self._install, self.idle),
                self.button("From wheels…", "Install with no internet.", self._installFromWheels, self.idle),
            )
        )

    def _check(self) -> None:
        def show(problems: list[str]) -> None:
            self.runner.say("\n".join(problems) or "The installation is in order.", error=bool(problems))

        self.runner.start(self.logic.checkInstallation.steps(), show)

    def _install(self, wheels: str | None = None) -> None:
        if wheels or self._mayInstall():
            self.runner.start(self.logic.install.steps(wheels), lambda _: self.runner.say("Installed."))

    def _installFromWheels(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.parent, "Choose the folder of wheels"):
            self._install(folder)

    def _mayInstall(self) -> bool:
        return slicer.util.confirmOkCancelDisplay(installQuestion())


def installQuestion() -> str:
    """What the user is asked before anything is downloaded."""
    return (
        f"CTTissue needs some Python packages. Download them from the Python Package Index into "
        f"{installation.packages_folder()}? This takes a few minutes, once. Slicer's own packages are not changed."
    )


def _chain(first: Steps, second: Steps) -> Steps:
    yield from first
    return (yield from second)

"""The section of a panel that runs a whole folder of scans."""

from pathlib import Path
from typing import Any

import qt

from CTTissueLib import widgets
from CTTissueLib.models import STROKES_ALONE
from CTTissueLib.worker import BATCH_WORKER


class BatchSection:
    """It has a worker of its own, and goes on while scenes are opened and closed."""

    def __init__(self, panel: Any) -> None:
        self._panel = panel
        self.runner = widgets.Runner(panel.refresh, BATCH_WORKER)
        self.scans, self.results = widgets.pathEdit(folder=True), widgets.pathEdit(folder=True)
        self.patients = widgets.pathEdit(folder=False, nameFilters=["Tables (*.csv *.xlsx)"])
        self.patients.toolTip = "Optional: a table of each scan's sex, age, height and weight."
        self.tissues = qt.QCheckBox("Label the tissues of each whole scan too")
        self.tissues.checked = panel.logic.job == "tissues"
        self.form = widgets.section(panel.layout, "Batch", collapsed=True)
        self.form.addRow("Scans:", self.scans)
        self.form.addRow("Results:", self.results)
        self.form.addRow("Patients:", self.patients)
        self.form.addRow(self.tissues)
        tip = "Measure every scan in the folder. Run it again to go on where it stopped."
        run = panel.button("Run batch", tip, self._run, self._canRun)
        report = panel.button("Open report", "Show every case in the browser.", self._openReport, self._hasReport)
        self.form.addRow(widgets.row(run, report))
        self.runner.addTo(self.form)
        for edit in self.scans, self.results:
            edit.connect("currentPathChanged(QString)", panel.refresh)

    def _canRun(self) -> str | None:
        if self.runner.job:
            return "The batch is running."
        if self._panel.model == STROKES_ALONE:
            return "Choose a model."
        return None if self.scans.currentPath and self.results.currentPath else "Choose the two folders."

    def _hasReport(self) -> str | None:
        return None if self.results.currentPath and self._report().is_file() else "Choose the results of a batch."

    def _report(self) -> Path:
        return Path(self.results.currentPath, "report.html").absolute()

    def _openReport(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._report())))

    def _run(self) -> None:
        def done(outcome: dict[str, Any]) -> None:
            self.runner.say("\n".join([outcome["summary"], *outcome["notices"]]))

        panel = self._panel
        options = {"patients": self.patients.currentPath or None, "tissues": self.tissues.checked}
        options |= panel.batchOptions()
        panel.run(
            panel.logic.batchSteps(self.scans.currentPath, self.results.currentPath, **options), done, self.runner
        )

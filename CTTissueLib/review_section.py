"""The section of the L3 panel that steps through a batch's cases."""

from pathlib import Path
from typing import Any

import qt

from CTTissueLib import widgets
from CTTissueLib.edits import settingsOf
from CTTissueLib.logic import Result
from CTTissueLib.worker import Steps


class ReviewSection:
    """The open case is the panel's volume and output, so it is corrected like any other."""

    def __init__(self, panel: Any) -> None:
        self._panel, self._folder, self._index = panel, "", 0
        self._rows: list[dict[str, Any]] = []
        form = widgets.section(panel.layout, "Review a batch", collapsed=True)
        self.folder = widgets.pathEdit(folder=True)
        self.folder.connect("currentPathChanged(QString)", panel.refresh)
        panel.batch.results.connect("currentPathChanged(QString)", self.folder.setCurrentPath)
        self.flaggedOnly = qt.QCheckBox("Only the flagged cases")
        self.flaggedOnly.checked = True
        self.table = widgets.Table("Flags", "Case", "Muscle (cm²)", "Review")
        self.table.widget.connect("cellDoubleClicked(int,int)", self._onDoubleClick)
        self.table.widget.connect("itemSelectionChanged()", panel.refresh)
        button, ready = panel.button, (panel.idle, self._hasCase)
        form.addRow("Results:", self.folder)
        start = button("Start review", "List the cases and open the first.", self._start, panel.idle, self._hasFolder)
        form.addRow(widgets.row(self.flaggedOnly, start))
        form.addRow(self.table.widget)
        self.notices = widgets.label()
        form.addRow(self.notices)
        form.addRow(
            widgets.row(
                button("Previous", "Open the case before.", lambda: self._open(self._index - 1), *ready),
                button("Accept", "Keep the case as it now is.", lambda: self._judge("accepted"), *ready),
                button("Exclude", "Leave the case out of the numbers.", lambda: self._judge("excluded"), *ready),
                button("Next", "Open the case after.", lambda: self._open(self._index + 1), *ready),
            )
        )

    def follow(self, result: Result) -> None:
        """Show a case's new numbers in the list."""
        case = settingsOf(result.output).get("case", {})
        for row in self._rows:
            if case == {"output": self._folder, "code": row["code"]} and row["review"] != "excluded":
                row |= {name: result.values[name] for name in ("muscle_area_cm2", "flags")}
                self._show()

    def _hasFolder(self) -> str | None:
        return None if self.folder.currentPath else "Choose the results folder of a batch."

    def _hasCase(self) -> str | None:
        if not self._rows:
            return "Start a review."
        return None if self.table.widget.currentRow() == self._index else "Double-click the selected case to open it."

    def _start(self) -> None:
        panel, folder = self._panel, str(Path(self.folder.currentPath).absolute())

        def done(rows: list[dict[str, Any]]) -> None:
            self._folder, self._rows, self._index = folder, rows, 0
            self._show()
            self._open(0)

        panel.run(panel.logic.cases.steps(folder, flaggedOnly=self.flaggedOnly.checked), done)

    def _onDoubleClick(self, index: int, column: int) -> None:
        if not self._panel.idle():
            self._open(index)

    def _open(self, index: int) -> None:
        panel = self._panel
        if not 0 <= index < len(self._rows):
            waiting = sum(row["needs_review"] for row in self._rows)
            panel.runner.say(f"End of the list. Flagged cases left: {waiting}.")
            return

        def steps() -> Steps[Result]:
            yield from panel.logic.updateAll.steps(casesOnly=True)
            self._index = index  # Even if it cannot be opened, so that it can be excluded.
            self._show()
            return (yield from panel.logic.openCase.steps(self._folder, self._rows[index]["code"]))

        panel.label(steps(), jump=True, fit=True)

    def _judge(self, verdict: str) -> None:
        panel, index = self._panel, self._index

        def done(row: dict[str, Any]) -> None:
            self._rows[index] = row
            self._show()
            self._open(index + 1)

        panel.run(panel.logic.judgeCase.steps(self._folder, self._rows[index]["code"], verdict), done)

    def _show(self) -> None:
        self.table.show(
            [
                (
                    row["message"] or ", ".join(row.get("flags", ())).replace("_", " "),
                    row["code"],
                    widgets.number(row.get("muscle_area_cm2")),
                    row["review"],
                )
                for row in self._rows
            ]
        )
        self.table.widget.selectRow(self._index)
        self.notices.text = "\n".join(self._panel.logic.notices)

"""Pieces of a panel. Signals are always connected by their full signature, and only plain values cross into Qt."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import ctk
import qt
import slicer

from cttissue.errors import InputError
from CTTissueLib import Widget
from CTTissueLib.nodes import cellText
from CTTissueLib.worker import WORKER, Job, Steps, Worker

POLL_MS = 15
SHOWN_ROWS = 12


def section(layout: Widget, title: str, *, collapsed: bool = False) -> Widget:
    """Add a collapsible section, and give its form layout."""
    box = ctk.ctkCollapsibleButton()
    box.text = title
    layout.addWidget(box)
    form = qt.QFormLayout(box)
    box.collapsed = collapsed
    return form


def row(*widgets: Widget) -> Widget:
    """Widgets side by side."""
    layout = qt.QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def label(text: str = "") -> Widget:
    """Wrapped text that can be copied. A node's or file's name in it is never taken for markup."""
    widget = qt.QLabel(text)
    widget.textFormat = qt.Qt.PlainText
    widget.wordWrap = True
    widget.textInteractionFlags = qt.Qt.TextSelectableByMouse
    return widget


def choice(items: Sequence[tuple[str, str]] = (), widget: Widget = None) -> Widget:
    """A combo box of (title, key) pairs, or a new filling for one. It keeps its selection and emits nothing."""
    widget = qt.QComboBox() if widget is None else widget
    selected, blocked = widget.currentData, widget.blockSignals(True)
    widget.clear()
    for title, key in items:
        widget.addItem(title, key)
    widget.currentIndex = max(widget.findData(selected), 0)
    widget.blockSignals(blocked)
    return widget


def nodeSelector(*classNames: str) -> Widget:
    """A selector of the scene's nodes of exactly these classes."""
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = list(classNames)
    selector.showChildNodeTypes = False
    selector.addEnabled = selector.removeEnabled = False
    return selector


def pathEdit(*, folder: bool, nameFilters: Sequence[str] = ()) -> Widget:
    """A path with a browse button."""
    edit = ctk.ctkPathLineEdit()
    edit.filters = ctk.ctkPathLineEdit.Dirs if folder else ctk.ctkPathLineEdit.Files
    edit.nameFilters = list(nameFilters)
    edit.sizeAdjustPolicy = ctk.ctkPathLineEdit.AdjustToMinimumContentsLength
    return edit


def number(value: float | None, decimals: int = 1) -> str:
    """A measure as a panel shows it."""
    return "unknown" if value is None else f"{value:.{decimals}f}"


class Table:
    """A read-only table that is as tall as its rows, up to a limit."""

    def __init__(self, *headings: str) -> None:
        self.widget = qt.QTableWidget(0, len(headings))
        self.widget.setHorizontalHeaderLabels(list(headings))
        self.widget.editTriggers = qt.QAbstractItemView.NoEditTriggers
        self.widget.selectionBehavior = qt.QAbstractItemView.SelectRows
        self.widget.selectionMode = qt.QAbstractItemView.SingleSelection
        self.widget.horizontalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff
        self.widget.wordWrap = False
        self.widget.verticalHeader().hide()
        self.widget.verticalHeader().defaultSectionSize = self._rowHeight = self.widget.fontMetrics().height() + 7
        self.widget.horizontalHeader().setFixedHeight(self._rowHeight)
        self.widget.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        self.show([])

    def show(self, rows: Sequence[Sequence[Any]], colours: Sequence[Sequence[int]] = ()) -> None:
        """Replace the rows. Each may have a colour, which is shown beside its first cell."""
        table = self.widget
        table.rowCount = len(rows)
        for index, values in enumerate(rows):
            for column, value in enumerate(values):
                item = qt.QTableWidgetItem(cellText(value))
                if colours and column == 0:
                    item.setData(qt.Qt.DecorationRole, qt.QColor(*colours[index]))
                table.setItem(index, column, item)
        for column in range(1, table.columnCount):
            table.resizeColumnToContents(column)
        table.setFixedHeight((min(len(rows), SHOWN_ROWS) + 1) * self._rowHeight + 2 * table.frameWidth)
        table.visible = bool(rows)


class Runner:
    """Runs one job at a time from a timer, with a progress bar, a Cancel button and a line for the outcome."""

    def __init__(self, onChange: Callable[[], None], worker: Worker = WORKER) -> None:
        self._withBar = False
        self.job: Job | None = None
        self.bar, self.cancelButton, self.message = qt.QProgressBar(), qt.QPushButton("Cancel"), label()
        self.cancelButton.connect("clicked()", self._onCancel)
        self._onChange, self._worker = onChange, worker
        self._timer = qt.QTimer()
        self._timer.interval = POLL_MS
        self._timer.connect("timeout()", self._poll)
        self._stop()

    def addTo(self, form: Widget) -> None:
        """Add the widgets to a form layout. A runner that is not added works unseen."""
        self._withBar = True
        form.addRow(row(self.bar, self.cancelButton))
        form.addRow(self.message)

    def start(self, steps: Steps, onDone: Callable[[Any], None] | None = None) -> None:
        """Start a job in place of any other. ``onDone`` gets its result."""
        self.cancel()
        self.job, self._onDone = self._worker.submit(steps), onDone
        self.bar.value = 0
        self.bar.visible = self.cancelButton.visible = self._withBar
        self.say("")
        self._timer.start()
        self._onChange()

    def cancel(self) -> None:
        """Drop the job, if there is one."""
        if self.job:
            self.job.cancel()
            self._stop()
            self._onChange()

    def say(self, text: str, *, error: bool = False) -> None:
        """Show a message in place of the last one."""
        self.message.text, self.message.visible, self.failed = text, bool(text), error
        self.message.styleSheet = "color: #d9453a" if error else ""

    def report(self, error: Exception) -> None:
        """Show why something failed. The details of a fault go to Slicer's log."""
        if not isinstance(error, InputError):
            logging.error("CTTissue failed", exc_info=error)
        lines = str(error).strip().splitlines() or [repr(error)]
        self.say(str(error) if isinstance(error, InputError) else f"{lines[-1]} (Details are in the log.)", error=True)

    def _poll(self) -> None:
        job, until = self.job, time.monotonic() + 0.002
        while job and not job.poll() and time.monotonic() < until:
            pass  # Steps that need not wait follow each other at once.
        if job is None or job is not self.job:
            return
        if not job.done:
            if self._withBar:
                self.bar.value = round(100 * job.progress[0])
                self.say(f"{job.progress[1]}…")
            return
        self._stop()
        try:
            if job.error:
                self.report(job.error)
            elif self._onDone:
                self._onDone(job.result)
        finally:
            self._onChange()

    def _onCancel(self) -> None:
        self.cancel()
        self.say("Cancelled.")

    def _stop(self) -> None:
        self.job = None
        self._timer.stop()
        self.say("")
        self.bar.visible = self.cancelButton.visible = False

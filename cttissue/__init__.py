"""Measure tissue on CT. Each command is one function here, imported on first use so that start-up stays quick."""

import importlib
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "InputError": "errors",
    "train_l3": "l3.training",
    "train_tissues": "tissues.training",
    "Volume": "imaging.volume",
    "WindowClassifier": "windows.classifier",
    "classify_windows": "reports.windows",
    "demo": "reports.demo",
    "evaluate_window": "windows.evaluation",
    "learn_windows": "windows.training",
    "train_window": "windows.training",
    "evaluate_l3": "reports.evaluation",
    "evaluate_tissues": "reports.evaluation",
    "label_tissues": "reports.tissues",
    "retrain": "learning.corrections",
    "least_certain_slice": "learning.corrections",
    "run_batch": "cohort.batch",
    "list_cases": "cohort.review",
    "open_case": "cohort.review",
    "save_review": "cohort.review",
    "measure_l3": "reports.l3",
    "paper_experiments": "reports.experiments",
    "find_scans": "imaging.finding",
    "list_series": "imaging.dicom.loading",
    "read_labels": "imaging.labels",
    "read_scan": "imaging.reading",
    "volume_from_array": "imaging.reading",
    "write_labels": "imaging.writing",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cttissue' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cttissue.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

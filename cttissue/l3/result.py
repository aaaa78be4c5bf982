"""What is known after one scan has been measured, and its form in ``result.json``."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import COMPOSITION
from cttissue.imaging.volume import ScanInfo
from cttissue.l3.cutoffs import SMD, Verdict
from cttissue.l3.measures import Measures
from cttissue.l3.patient import Patient

if TYPE_CHECKING:
    from cttissue.l3.level import Spine


@dataclass(frozen=True, eq=False)
class L3Result:
    """The measures of one slice, or the finding that the level is not in the scan. Unknown is None."""

    level: str | None
    """None for a chosen slice that lies outside T12 to L5."""
    confidence: float | None
    """In the level, from 0 to 1. None where the user chose the slice."""
    patient: Patient
    info: ScanInfo
    model: str
    spine: "Spine | None"
    flags: tuple[str, ...]
    cutoffs: tuple[Verdict, ...]
    slice: int | None = None
    position_mm: float | None = None
    labels: NDArray[np.uint8] | None = None
    """(rows, columns), for the measured slice."""
    corrected: bool = False
    """The labels are the user's."""
    measures: Measures = Measures()  # noqa: RUF009 (it is frozen)
    enhanced: bool | None = None
    aorta_hu: float | None = None

    @property
    def status(self) -> str:
        """``ok`` or ``level_not_in_scan``."""
        return "level_not_in_scan" if self.slice is None else "ok"

    def to_json(self) -> dict[str, Any]:
        """The contents of ``result.json``. It has the same keys whatever the status."""
        patient = {name: getattr(self.patient, name) for name in (*self.patient.sources, "bmi_kg_m2")}
        return {
            "status": self.status,
            "level": self.level,
            "slice": self.slice,
            "position_mm": None if self.position_mm is None else round(self.position_mm, 3),
            "confidence": None if self.confidence is None else round(float(self.confidence), 3),
            **asdict(self.measures),
            "flags": list(self.flags),
            "corrected": self.corrected,
            **patient,
            **{f"{name.split('_')[0]}_source": source for name, source in self.patient.sources.items()},
            "enhanced": self.enhanced,
            "aorta_hu": self.aorta_hu,
            **{name: getattr(self.info, name) for name in ("kvp", "kernel", "thickness_mm", "study_date", "resampled")},
            "version": __version__,
            "model": self.model,
            "cutoffs": {
                verdict.cutoff.key: {
                    "answer": verdict.answer,
                    "measure": verdict.cutoff.measure,
                    "threshold": verdict.threshold,
                    "citation": verdict.cutoff.citation,
                    **({"enhanced": self.enhanced} if verdict.cutoff.measure == SMD else {}),
                }
                for verdict in self.cutoffs
            },
            "levels": {name: round(float(k), 1) for name, k in self.spine.slices.items()} if self.spine else {},
            "hu_ranges": {label.name: list(label.hu_range or ()) for label in COMPOSITION},
        }


def table_row(result: dict[str, Any]) -> dict[str, Any]:
    """The contents of a ``result.json`` as one flat row, with a column for each cut-off's answer."""
    row = {name: value for name, value in result.items() if not isinstance(value, dict)}
    return row | {key: verdict["answer"] for key, verdict in result.get("cutoffs", {}).items()}

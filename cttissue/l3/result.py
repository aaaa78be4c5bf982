"""What is known after one scan has been measured, and its form in ``result.json``."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cttissue import __version__
from cttissue.classes import COMPOSITION
from cttissue.imaging.volume import ScanInfo
from cttissue.l3.cutoffs import SMD, SMI, Verdict
from cttissue.l3.flags import FLAGS
from cttissue.l3.measures import MAIN_MEASURES, Measures
from cttissue.l3.patient import Patient

if TYPE_CHECKING:
    from cttissue.l3.level import Spine


@dataclass(frozen=True, eq=False)
class L3Result:
    """The measures of one slice, or the finding that the level is not in the scan. Unknown is None."""

    level: str | None
    """None for a chosen slice that lies outside T12 to L5."""
    confidence: float | None
    """In the level, from 0 to 1. None where the user chose the slice, or no lumbar spine was found."""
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
    added_areas_cm2: dict[str, float] = field(default_factory=dict)
    """Of the classes that corrections have added to the model. They also count for the class under them."""
    enhanced: bool | None = None
    aorta_hu: float | None = None
    automatic: "L3Result | None" = None
    """Where the user gave the slice or the labels: the model's own answer, for studies of agreement."""

    @property
    def status(self) -> str:
        """``ok`` or ``level_not_in_scan``."""
        return "level_not_in_scan" if self.slice is None else "ok"

    def cutoffs_in_words(self) -> str:
        """The cut-offs that are passed, and how many could not be applied."""
        answers = [verdict.answer for verdict in self.cutoffs]
        if "withheld" in answers:
            return "Cut-offs are withheld: they hold for adults at L3."
        passed = ", ".join(verdict.cutoff.title for verdict in self.cutoffs if verdict.answer == "yes")
        unknown = answers.count("unknown")
        parts = [passed, f"{answers.count('no')} not met" * ("no" in answers), f"{unknown} unknown" * bool(unknown)]
        return f"Cut-offs: {'; '.join(filter(None, parts))}." + " They need sex, height and weight." * bool(unknown)

    def __str__(self) -> str:
        lines = [f"Series: {self.info.series}"] if self.info.series else []
        if self.slice is None:
            found = ", ".join(self.spine.slices) if self.spine else ""
            lines.append(f"{self.level} is not in the scan, so nothing was measured. Levels found: {found or 'none'}.")
        else:
            confidence = "" if self.confidence is None else f", confidence {self.confidence:.2f}"
            lines.append(
                f"{self.level or 'Outside T12-L5'}: slice {self.slice}, z = {self.position_mm:.1f} mm{confidence}"
            )
            for name, title in (MAIN_MEASURES | {SMI: "SMI, cm²/m²"}).items():
                value = getattr(self.measures, name)
                # Windows consoles in some code pages have no ².
                lines.append(f"{title.replace('²', '2'):<24}{'unknown' if value is None else f'{value:.1f}':>8}")
            lines.append(self.cutoffs_in_words())
        return "\n".join([*lines, *(f"Flag {flag}: {FLAGS[flag]}" for flag in self.flags)])

    def to_json(self) -> dict[str, Any]:
        """The contents of ``result.json``. It has the same keys whatever the status."""
        patient = {name: getattr(self.patient, name) for name in (*self.patient.sources, "bmi_kg_m2")}
        automatic = self.automatic or self
        return {
            "status": self.status,
            "level": self.level,
            "slice": self.slice,
            "position_mm": self.position_mm,
            "confidence": None if self.confidence is None else round(float(self.confidence), 3),
            **asdict(self.measures),
            **{f"added_{name}_cm2": area for name, area in self.added_areas_cm2.items()},
            "flags": list(self.flags),
            "corrected": self.corrected,
            **patient,
            **{f"{name.split('_')[0]}_source": source for name, source in self.patient.sources.items()},
            "enhanced": self.enhanced,
            "aorta_hu": self.aorta_hu,
            **{
                name: getattr(self.info, name)
                for name in ("series", "kvp", "kernel", "thickness_mm", "study_date", "resampled")
            },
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
            "automatic": {"slice": automatic.slice, "position_mm": automatic.position_mm}
            | {name: getattr(automatic.measures, name) for name in MAIN_MEASURES},
            "levels": {name: round(float(k), 1) for name, k in self.spine.slices.items()} if self.spine else {},
            "hu_ranges": {label.name: list(label.hu_range or ()) for label in COMPOSITION},
        }


def table_row(result: dict[str, Any]) -> dict[str, Any]:
    """The contents of a ``result.json`` as one flat row, with a column for each cut-off's answer."""
    row = {name: value for name, value in result.items() if not isinstance(value, dict)}
    return row | {key: verdict["answer"] for key, verdict in result.get("cutoffs", {}).items()}

"""``review.json``: what a user has decided about a case. A batch run reads it and never writes it."""

import base64
import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.files import whole_file

FILE = "review.json"
ACCEPTED, EXCLUDED = VERDICTS = "accepted", "excluded"


@dataclass(frozen=True)
class Decisions:
    """One small file, so that a step of the review is saved whole or not at all."""

    verdict: str | None = None
    slice: int | None = None
    """The slice that was chosen, corrected or accepted."""
    labels: dict[str, str] = field(default_factory=dict)
    """Packed labels by slice. Those of a slice that the user has moved on from stay, and return with it."""

    def labels_on(self, k: int | None, shape: tuple[int, ...]) -> NDArray[np.uint8] | None:
        """The labels that were corrected or accepted on slice ``k``."""
        if str(k) not in self.labels:
            return None
        pixels = zlib.decompressobj().decompress(base64.b64decode(self.labels[str(k)]), shape[0] * shape[1] + 1)
        return np.frombuffer(pixels, np.uint8).reshape(shape).copy()

    def with_labels(self, k: int, labels: NDArray[np.uint8]) -> "Decisions":
        """These decisions, with slice ``k`` chosen and labelled so."""
        packed = base64.b64encode(zlib.compress(labels.astype(np.uint8).tobytes())).decode()
        return Decisions(self.verdict, k, self.labels | {str(k): packed})

    def write(self, folder: Path) -> None:
        """Save into a case's folder."""
        with whole_file(folder / FILE) as scratch:
            scratch.write_text(json.dumps(asdict(self), indent=1) + "\n", "utf-8")


def read_decisions(folder: Path) -> Decisions:
    """A case's decisions; empty ones if it was never reviewed."""
    try:
        decisions = Decisions(**json.loads((folder / FILE).read_bytes()))
        if decisions.verdict not in (None, *VERDICTS):
            raise ValueError(f"the verdict is neither {ACCEPTED} nor {EXCLUDED}")
    except FileNotFoundError:
        return Decisions()
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read {folder / FILE} ({error}). Restore it, or delete it and review again."
        ) from error
    return decisions

"""``classify_windows``: files and folders of figures in, a row for each panel out."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image

from cttissue.errors import InputError
from cttissue.files import PathLike, check_writable, whole_file
from cttissue.learning.modelfile import ModelSource
from cttissue.progress import Progress, silent
from cttissue.reports.tables import write_csv
from cttissue.reports.window_picture import draw_panels
from cttissue.threads import in_threads
from cttissue.windows.classifier import NOT_CT, WindowClassifier
from cttissue.windows.pictures import SUFFIXES, TooLargeError, read_picture

DRAWING_SUFFIX = ".seen.png"


@dataclass(frozen=True)
class WindowRow:
    """One panel, or one file that gave none. The box is in pixels from the top left of the upright picture."""

    file: str
    panel: int | None = None
    window: str | None = None
    confidence: float | None = None
    left: int | None = None
    top: int | None = None
    right: int | None = None
    bottom: int | None = None
    status: str = "ok"
    """``ok``, ``not_ct``, ``unreadable`` or ``too_large``."""
    message: str = ""


def classify_windows(
    figures: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    model: ModelSource = None,
    draw: PathLike | None = None,
    progress: Progress = silent,
) -> list[WindowRow]:
    """Tell the window of each panel of these files, and of the pictures at any depth in these folders.

    The rows are also written to the CSV file ``output``. ``draw`` is a folder for a picture of what was seen in each
    figure. A file that cannot be read gets a row that says why.
    """
    paths = find_figures([figures] if isinstance(figures, str | os.PathLike) else figures)
    if output is not None and check_writable(output).suffix.lower() in SUFFIXES:
        raise InputError(f"The table would be written to {output}, which names a picture. Give a name ending in .csv.")
    if draw is not None:
        check_writable(Path(draw) / DRAWING_SUFFIX)
    classifier = WindowClassifier(model)

    def work(numbered: tuple[int, Path]) -> list[WindowRow]:
        number, path = numbered  # the number keeps apart the drawings of files with the same name
        drawing = None if draw is None else Path(draw) / f"{number:04}-{path.stem}{DRAWING_SUFFIX}"
        return _classify(path, classifier, drawing)

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):  # our own limit is lower
        rows = [row for found in in_threads(work, list(enumerate(paths, 1)), progress, "Figures") for row in found]
    if output is not None:
        write_csv(output, map(asdict, rows))
    return rows


def find_figures(sources: Iterable[PathLike]) -> list[Path]:
    """Each file once. In a folder, hidden files and our own drawings are passed over."""
    paths = []
    for source in map(Path, sources):
        if not source.exists():
            raise InputError(f"There is no file or folder {source}. Check the path.")
        if not source.is_dir():
            paths.append(source)
            continue
        for path in sorted(source.rglob("*")):
            hidden = any(name.startswith(".") for name in path.relative_to(source).parts)
            if path.suffix.lower() in SUFFIXES and not (hidden or path.name.endswith(DRAWING_SUFFIX) or path.is_dir()):
                paths.append(path)
    if not paths:
        raise InputError(f"No figure was found. Give files, or a folder with names ending in {', '.join(SUFFIXES)}.")
    return list(dict.fromkeys(paths))


def _classify(path: Path, classifier: WindowClassifier, drawing: Path | None) -> list[WindowRow]:
    try:
        picture = read_picture(path)
        panels = classifier.panels(picture)
    except InputError as error:
        status = "too_large" if isinstance(error, TooLargeError) else "unreadable"
        return [WindowRow(str(path), status=status, message=str(error))]
    if drawing:
        with whole_file(drawing) as scratch:
            draw_panels(picture, panels).save(scratch, compress_level=1)
    frames = picture.info["frames"]
    note = f"Only the first of {frames} pages or frames was read." if frames > 1 else ""
    rows = []
    for number, panel in enumerate(panels, 1):
        status, why = (NOT_CT, "This does not look like a CT slice.") if panel.window == NOT_CT else ("ok", "")
        answer = panel.window, round(panel.confidence, 3)
        rows.append(WindowRow(str(path), number, *answer, *panel.box, status, f"{why} {note}".strip()))
    return rows

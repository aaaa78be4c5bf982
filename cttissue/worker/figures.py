"""Operations on figures. A figure is the path of a picture, or its pixels."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cttissue.progress import Progress
from cttissue.reports.windows import WindowRow, classify_windows
from cttissue.windows.classifier import NOT_CT, WindowClassifier
from cttissue.windows.pictures import as_picture, read_picture
from cttissue.worker.models import opened
from cttissue.worker.protocol import BOX, REGION

Figure = str | NDArray


def classify_files(progress: Progress, path: str, model: str) -> list[dict[str, Any]]:
    """A row for each panel of a file, or of the files in a folder."""
    return [asdict(row) for row in classify_windows(path, model=opened(model, "window"), progress=progress)]


def look(progress: Progress, figure: Figure, name: str, model: str) -> dict[str, Any]:
    """One figure's rows, its grey levels, and labels that mark each panel's box and soft-tissue region."""
    picture = _picture(figure)
    panels = WindowClassifier(opened(model, "window")).panels(picture)
    labels, width = np.zeros(picture.size[::-1], np.uint8), max(min(picture.size) // 100, 2)
    inside, rows = np.s_[width:-width, width:-width], []
    for number, panel in enumerate(panels, 1):
        labels[panel.box.slices] = BOX.value
        labels[panel.box.slices][inside] = REGION.value * panel.region[inside]
        status = NOT_CT if panel.window == NOT_CT else "ok"
        rows.append(asdict(WindowRow(name, number, panel.window, round(panel.confidence, 3), *panel.box, status)))
    return {"rows": rows, "grey": np.asarray(picture.convert("L")), "labels": labels}


def learn(progress: Progress, model: str, answers: list[tuple[Figure, list[int], str]], output: str) -> None:
    """Learn the right window of each box in a figure, and save the new model under its folder's name."""
    from cttissue.windows.training import learn_windows

    pairs = [(_picture(figure).crop((*box,)), window) for figure, box, window in answers]  # type: ignore[arg-type]
    learnt = learn_windows(opened(model, "window"), pairs, progress=progress)
    replace(learnt, name=Path(output).parent.name).save(output)


def sample(progress: Progress) -> NDArray[np.uint8]:
    """A synthetic figure: one slice of the phantom in the soft-tissue window and in the bone window."""
    from cttissue.imaging.phantom import torso_phantom

    hu = torso_phantom((20, 1, 1)).volume.hu[10]
    windows = [np.interp(hu, limits, (0, 255)) for limits in ((-160, 240), (-500, 1500))]
    return np.hstack([np.pad(panel, 6, constant_values=255) for panel in windows]).astype(np.uint8)


def _picture(figure: Figure) -> Image.Image:
    return read_picture(Path(figure)) if isinstance(figure, str) else as_picture(figure)

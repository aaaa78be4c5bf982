"""Operations on model files. Like every operation, each takes the progress function first."""

import functools
from pathlib import Path

from cttissue.classes import LabelClass
from cttissue.learning.modelfile import Job, Model, load_model
from cttissue.progress import Progress


def classes(progress: Progress, job: Job, model: str | None) -> tuple[LabelClass, ...]:
    """A model's classes; none without a model."""
    return opened(model, job).classes if model else ()


def opened(source: str, job: Job) -> Model:
    """A model, read again only if its file has changed."""
    return _read(source, job, Path(source).stat().st_mtime_ns if Path(source).is_file() else 0)


@functools.lru_cache(maxsize=3)
def _read(source: str, job: Job, version: int) -> Model:
    return load_model(source, job)

"""Model files: one zip with a JSON manifest and the arrays of an ordered list of stages. No pickle."""

import hashlib
import io
import json
import operator
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.files import PathLike, whole_file

FORMAT = 1
MAX_UNPACKED_BYTES = 1_000_000_000
SHIPPED = Path(__file__).parents[1] / "models"

Job = Literal["tissues", "l3", "window"]


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of a model. The class that runs this type of stage checks its contents."""

    type: str
    """``network``, ``forest``, ``svm``, or the ``rows`` that corrections have taught."""
    role: str
    """What the job uses it for."""
    settings: dict[str, Any]
    arrays: dict[str, NDArray]


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that one job has learnt."""

    job: Job
    name: str
    classes: tuple[LabelClass, ...]
    stages: tuple[Stage, ...]
    summary: dict[str, Any] = field(default_factory=dict)
    """How it was trained. It holds no paths or identifiers."""

    def stage(self, role: str) -> Stage | None:
        """The first stage with this role."""
        return next((stage for stage in self.stages if stage.role == role), None)

    @property
    def identity(self) -> str:
        """The name and the digest, to record beside each result."""
        return f"{self.name}-{self.digest}"

    @cached_property
    def digest(self) -> str:
        """Eight digits that change with the contents."""
        digest = hashlib.sha256(json.dumps(self._manifest(), sort_keys=True).encode())
        for stage in self.stages:
            for name in sorted(stage.arrays):
                digest.update(stage.arrays[name].tobytes())
        return digest.hexdigest()[:8]

    def save(self, path: PathLike) -> None:
        """Write the model file. The same model always gives the same bytes."""
        members = {"manifest.json": json.dumps(self._manifest(), indent=1).encode()}
        for index, stage in enumerate(self.stages):
            for name, array in stage.arrays.items():
                np.save(buffer := io.BytesIO(), array, allow_pickle=False)
                members[f"{index}/{name}.npy"] = buffer.getvalue()
        with whole_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    def _manifest(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "job": self.job,
            "name": self.name,
            "classes": [asdict(label) for label in self.classes],
            "summary": self.summary,
            "stages": [
                {"type": stage.type, "role": stage.role, "settings": stage.settings, "arrays": sorted(stage.arrays)}
                for stage in self.stages
            ],
        }


ModelSource = Model | PathLike | None
"""A model, the path of its file, or None or ``"default"`` for the shipped one."""


@contextmanager
def refusing_damage(name: object) -> Iterator[None]:
    """Report whatever goes wrong while a model's contents are taken apart as damage to the model."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, json, numpy and onnxruntime each have errors of their own
        raise InputError(
            f"{name} is damaged or is not a CTTissue model ({error}). Copy it again, or train it again."
        ) from error


def load_model(source: ModelSource, job: Job) -> Model:
    """Read a model, and refuse one that is damaged, newer than this program or made for another job."""
    if isinstance(source, Model):
        model = source
    else:
        path = SHIPPED / f"{job}.cttissue" if source is None or source == "default" else Path(source)
        if not path.is_file():
            raise InputError(f"There is no model file {path}. Check the path, or leave it out for the shipped model.")
        with refusing_damage(path), zipfile.ZipFile(path) as archive:
            model = _read(archive)
    if model.job != job:
        raise InputError(f"The model {model.name} is for `{model.job}`, not `{job}`. Choose a model for `{job}`.")
    return model


def _read(archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 10**9} GB")
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{archive.filename} has model format {manifest['format']}, newer than the format {FORMAT} "
            "that this CTTissue reads. Update CTTissue."
        )
    classes = tuple(_label_class(**label) for label in manifest["classes"])
    if len({label.value for label in classes}) < len(classes):
        raise ValueError("two classes have the same label value")
    stages = tuple(
        Stage(
            stage["type"],
            stage["role"],
            dict(stage["settings"]),
            {name: np.load(io.BytesIO(archive.read(f"{index}/{name}.npy"))) for name in stage["arrays"]},
        )
        for index, stage in enumerate(manifest["stages"])
    )
    return Model(manifest["job"], str(manifest["name"]), classes, stages, dict(manifest["summary"]))


def _label_class(
    value: int, name: str, title: str, colour: list, category: list, type: list, region: list, hu_range: list
) -> LabelClass:
    def pair(items: list, kind: Any) -> Any:
        first, second = map(kind, items)
        return first, second

    red, green, blue = bytes(list(colour))
    if not 0 < operator.index(value) < UNLABELLED:
        raise ValueError(f"a class has the label value {value}")
    optional = (pair(items, kind) if items else None for items, kind in ((region, str), (hu_range, int)))
    return LabelClass(value, str(name), str(title), (red, green, blue), pair(category, str), pair(type, str), *optional)

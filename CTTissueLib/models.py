"""The user's named models: a folder each, with a numbered file for each version."""

import re
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cttissue.errors import InputError
from cttissue.files import PathLike, whole_file
from CTTissueLib import installation

SHIPPED, STROKES_ALONE = "default", "none"
KEPT_VERSIONS = 20
VERSIONS = "[0-9]" * 6 + ".cttissue"
NAME = re.compile(r"\w([\w .-]{0,58}\w)?")


@dataclass(frozen=True)
class ModelLibrary:
    """The models in one folder. No version is ever changed, nor is the shipped model or a file from elsewhere."""

    folder: Path

    @classmethod
    def of(cls, job: str) -> "ModelLibrary":
        """This user's models for ``tissues``, ``l3`` or ``window``."""
        return cls(installation.packages_folder().parent / "models" / job)

    def names(self) -> list[str]:
        """The models' names, sorted."""
        return sorted({version.parent.name for version in self.folder.glob(f"*/{VERSIONS}")})

    def file(self, model: PathLike) -> PathLike | None:
        """What the worker loads for a name or a path; None for ``STROKES_ALONE``."""
        if model == STROKES_ALONE:
            return None
        if model in self.names():
            return self._versions(model)[-1]
        if model != SHIPPED and not Path(model).is_file():
            raise InputError(f"There is no model {model} on this computer. Open its file, or choose another model.")
        return model if model == SHIPPED else Path(model).absolute()

    def nextVersion(self, name: str) -> Path:
        """Where a model's next version goes. The oldest make room."""
        if not NAME.fullmatch(name) or name in (SHIPPED, STROKES_ALONE):
            raise InputError(f"A model cannot be called {name!r}. Use up to 60 letters, digits, spaces and hyphens.")
        for old in self._versions(name)[: 1 - KEPT_VERSIONS]:
            old.unlink()
        return self.folder / name / f"{self.version(name) + 1:06}.cttissue"

    def freeName(self, wanted: str = "My model") -> str:
        """``wanted``, made fit for a folder and numbered if it is taken."""
        wanted = " ".join(re.findall(r"\w[\w-]*\w|\w", wanted[:50])) or "My model"
        taken = {name.casefold() for name in (*self.names(), SHIPPED, STROKES_ALONE)}
        names = (wanted if number == 1 else f"{wanted} {number}" for number in count(1))
        return next(name for name in names if name.casefold() not in taken)

    def successor(self, model: PathLike) -> str:
        """The name that a model has once it is retrained: its own if it is the user's, or else a new one."""
        return str(model) if model in self.names() else self.freeName()

    def add(self, file: PathLike) -> str:
        """Take in a copy of a model file, and give its name here."""
        name = self.freeName(Path(file).stem)
        _copy(file, self.nextVersion(name))
        return name

    def export(self, name: str, file: PathLike) -> None:
        """Save a copy to share. It holds no coordinates, paths or identifiers."""
        _copy(self._owned(name)[-1], file)

    def rename(self, name: str, newName: str) -> None:
        """Rename a model with all its versions."""
        self._owned(name)
        if (target := self.nextVersion(newName).parent).exists():
            raise InputError(f"There is already a model {newName}. Choose another name.")
        (self.folder / name).rename(target)

    def revert(self, name: str) -> str:
        """Undo the last retraining, and give the model to go on with: the shipped one if no version is left."""
        self._owned(name)[-1].unlink()
        if self._versions(name):
            return name
        shutil.rmtree(self.folder / name)
        return SHIPPED

    def version(self, name: str) -> int:
        """The number of the latest version; 0 if there is none."""
        return max((int(version.stem) for version in self._versions(name)), default=0)

    def versionCount(self, name: str) -> int:
        """How many versions are kept."""
        return len(self._versions(name))

    def _versions(self, name: str) -> list[Path]:
        return sorted((self.folder / name).glob(VERSIONS))

    def _owned(self, name: str) -> list[Path]:
        if name not in self.names():
            raise InputError(f"{name} is not one of your models. Choose one that you have retrained or opened.")
        return self._versions(name)


def _copy(source: PathLike, target: PathLike) -> None:
    with whole_file(target) as scratch:
        shutil.copyfile(source, scratch)

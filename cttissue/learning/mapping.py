"""Scoring on other people's data: a mapping says which of their files and label values are which of our classes."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cttissue.classes import UNLABELLED, LabelClass
from cttissue.errors import InputError
from cttissue.files import PathLike
from cttissue.imaging.labels import read_labels
from cttissue.imaging.reading import read_scan
from cttissue.imaging.volume import Volume
from cttissue.learning.cases import CLASSES, Case, Kind

SHIPPED = Path(__file__).parent / "mappings"
SECTIONS = {"tissues": "tissues", "composition": "l3"}
ANY_HU = (-32768, 32767)
ANY_VALUE = tuple(LabelClass(value, str(value), "", (0, 0, 0)) for value in range(1, UNLABELLED))


@dataclass(frozen=True)
class Rule:
    """Voxels of a file that hold ``theirs``, within a range of HU, get our label value ``ours``."""

    file: str
    theirs: int
    ours: int
    hu_range: tuple[int, int]


@dataclass(frozen=True)
class MappedCase(Case):
    """A case whose labels of one kind come from rules. What no rule names is not scored."""

    scan_name: str
    rules: tuple[Rule, ...]

    def volume(self) -> Volume:
        return read_scan(self.folder / self.scan_name)

    def label_file(self, kind: Kind) -> Path | None:
        return next((path for rule in self.rules if (path := self.folder / rule.file).is_file()), None)

    def labels(self, kind: Kind, volume: Volume) -> NDArray[np.uint8] | None:
        labels = np.full(volume.hu.shape, UNLABELLED, np.uint8)
        for file in dict.fromkeys(rule.file for rule in self.rules if (self.folder / rule.file).is_file()):
            theirs = read_labels(self.folder / file, volume, ANY_VALUE)
            for rule in (rule for rule in self.rules if rule.file == file):
                low, high = rule.hu_range
                for ours, given, hu in zip(labels, theirs, volume.hu, strict=True):
                    ours[(given == rule.theirs) & (hu >= low) & (hu <= high)] = rule.ours
        return labels if self.label_file(kind) else None


def mapped_cases(folder: PathLike, mapping: PathLike, kind: Kind) -> list[Case]:
    """The cases in a folder, read through a mapping file or the name of a shipped one."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.toml")}
    path = shipped.get(str(mapping).lower(), Path(mapping))
    try:
        contents = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        scan_name = str(contents.get("scan", "ct.nii.gz"))
        rules = tuple(
            rule
            for file, values in contents[SECTIONS[kind]].items()
            for theirs, meaning in values.items()
            for rule in _rules(file, int(theirs), meaning, kind)
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(
            f"Cannot use the mapping {path}: {cause}. Give {' or '.join(shipped)}, or a file with a section "
            f'[{SECTIONS[kind]}."FILE"] and lines such as 1 = "muscle". The classes are background, '
            f"{', '.join(label.name for label in CLASSES[kind])}."
        ) from error
    folders = [Path(folder), *sorted(Path(folder).glob("*"))]
    if not (cases := [folder for folder in folders if (folder / scan_name).exists()]):
        raise InputError(f"{folder} holds no folder with {scan_name}. Check the path, and `scan` in {path}.")
    return [MappedCase(case, case.name, scan_name, rules) for case in cases]


def _rules(file: str, theirs: int, meaning: str | dict[str, list[int]], kind: Kind) -> list[Rule]:
    classes = {label.name: (label.value, label.hu_range or ANY_HU) for label in CLASSES[kind]}
    classes["background"] = 0, ANY_HU
    ranges = {meaning: list(classes[meaning][1])} if isinstance(meaning, str) else meaning
    rules = [Rule(file, theirs, classes[name][0], (int(low), int(high))) for name, (low, high) in ranges.items()]
    # At L3, what lies outside the ranges is known not to count.
    return [Rule(file, theirs, 0, ANY_HU), *rules] if kind == "composition" else rules

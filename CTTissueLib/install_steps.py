"""The installer's child process: ``STOP_FILE pip ARGUMENTS...`` or ``STOP_FILE check FOLDER REQUIREMENTS...``."""

import csv
import importlib
import os
import re
import runpy
import sys
import threading
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path


def find_problems(folder: str, requirements: list[str]) -> Iterator[str]:
    """Name each required package that is absent, has lost files (as to a virus scanner) or does not import."""
    sys.path.insert(0, folder)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for distribution in metadata.distributions(path=[folder]):
        if lost := [file for file in _files(distribution) if not Path(folder, file).exists()]:
            yield f"The package {distribution.name} has lost {len(lost)} of its files, such as {lost[0]}."
    for name in (re.split(r"[^\w.-]", requirement)[0] for requirement in requirements):
        files = [file for found in metadata.distributions(name=name, path=[folder]) for file in _files(found)]
        if not files:
            yield f"The package {name} is missing from {folder}."
        for package in (file.split("/")[0] for file in files if re.fullmatch(r"\w+/__init__\.py", file)):
            print(f"importing {package}")  # names the culprit if the import crashes Python
            try:
                importlib.import_module(package)
            except Exception as error:
                yield f"The package {name} does not load: {' '.join(str(error).split())}."


def _files(distribution: metadata.Distribution) -> list[str]:
    """What a package needs in the folder. From Python 3.12, ``Distribution.files`` hides the missing ones."""
    record = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    return [file for file, *_ in record if not file.startswith("..") and not file.endswith(".pyc")]


def _exit_when_told(stop: Path) -> None:
    while not stop.exists():
        time.sleep(0.1)
    os._exit(1)


if __name__ == "__main__":
    stop_file, step, *arguments = sys.argv[1:]
    threading.Thread(target=_exit_when_told, args=[Path(stop_file)], daemon=True).start()
    if step == "pip":
        sys.argv[1:] = arguments
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    else:
        problems = list(find_problems(arguments[0], arguments[1:]))
        print(*(f"problem: {problem}\n" for problem in problems), sep="", end="")
        sys.exit(bool(problems))

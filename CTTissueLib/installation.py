"""The worker's packages, kept in a private folder so that Slicer's own are never touched.

Standard library only, and no Qt. The slow steps run in child processes (``install_steps.py``) and are polled,
because Python threads starve while Slicer's event loop idles.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cttissue.errors import InputError
from cttissue.files import PathLike

ROOT = Path(__file__).resolve().parents[1]
"""The checkout, or Slicer's module folder of the installed extension."""

ABANDONED_AFTER_S = 24 * 3600
PIP_FAILURES = {
    "No space left": "The disk is full. Free 2 GB, or set CTTISSUE_HOME to a folder on another disk.",
    "Long Path": "A path is too long for Windows. Set CTTISSUE_HOME to a short one, such as C:\\CTTissue.",
    "Retrying (Retry": "The package index cannot be reached. Check the connection and the HTTPS_PROXY variable, "
    "or install from a folder of wheels.",
}


def requirements() -> list[str]:
    """What the core depends on, from the one list in pyproject.toml."""
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]


def packages_folder() -> Path:
    """Where the packages go. The path is short, for Windows, and changes with Python and the requirements."""
    usual = Path(os.environ["LOCALAPPDATA"], "CTTissue") if sys.platform == "win32" else Path.home() / ".cttissue"
    key = hashlib.sha256(repr((sysconfig.get_platform(), sorted(requirements()))).encode()).hexdigest()[:8]
    return Path(os.environ.get("CTTISSUE_HOME") or usual).absolute() / f"py3{sys.version_info.minor}-{key}"


def is_ready() -> bool:
    """Whether the packages are installed. The folder gets its name only once it is whole and has been checked."""
    return packages_folder().is_dir()


def start(arguments: Sequence[PathLike], **options: Any) -> subprocess.Popen:
    """Start this Python with no console window, and without the script's folder on its path."""
    no_window = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    return subprocess.Popen([sys.executable, "-P", *map(str, arguments)], creationflags=no_window, **options)


class _Step:
    """One step of ``install_steps.py`` under way, with its temporary files and its log in ``scratch``."""

    def __init__(self, scratch: Path, *arguments: PathLike) -> None:
        self._log = scratch / "log.txt"
        self._stop = scratch / "stop"
        environment = os.environ | {"TMPDIR": str(scratch), "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
        with self._log.open("wb") as log:
            command = [Path(__file__).with_name("install_steps.py"), self._stop, *arguments]
            self.process = start(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)

    def lines(self) -> list[str]:
        return self._log.read_text("utf-8", "replace").strip().splitlines()

    def problems(self) -> list[str]:
        """What a finished check has found."""
        if self.process.returncode == 0:
            return []
        found = [line.removeprefix("problem: ") for line in self.lines() if line.startswith("problem: ")]
        return found or [f"Python stopped with status {self.process.returncode}: {''.join(self.lines()[-1:])}."]

    def stop(self) -> None:
        """End the step. In Slicer the child is only a launcher, and killing it would leave Python running."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._stop.touch()
            self.process.wait(timeout=5)
        self.process.kill()
        self.process.wait()


class Installation:
    """An install that is under way: from the package index, or from the folder ``wheels`` alone.

    It needs no administrator. A failed or cancelled one leaves things as they were, and can be started again.
    """

    def __init__(self, wheels: PathLike | None = None) -> None:
        if wheels is not None and not any(Path(wheels).glob("*.whl")):
            raise InputError(f"There are no .whl files in {wheels}. Choose the folder that holds the wheels.")
        self.fraction, self.doing = 0.0, "Starting"
        self._folder = packages_folder()
        self._offline = wheels is not None
        self._checking = False
        try:
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            for old in self._folder.parent.glob(".partial-*"):
                if time.time() - old.stat().st_mtime > ABANDONED_AFTER_S:
                    shutil.rmtree(old, ignore_errors=True)
            self._scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=self._folder.parent))
        except OSError as error:
            raise InputError(
                f"Cannot write to {self._folder.parent}: {error.strerror}. Set CTTISSUE_HOME to a folder of your own."
            ) from error
        source = ["--no-index", "--find-links", Path(wheels).absolute().as_uri()] if wheels is not None else []
        options = ["--only-binary=:all:", "--no-user", "--no-warn-conflicts", "--no-input", "--progress-bar=off"]
        self._step: _Step | None = _Step(
            self._scratch, "pip", "install", "--target", self._scratch / "new", *options, *source, *requirements()
        )

    def poll(self) -> bool:
        """Update ``fraction`` and ``doing`` without waiting. True once installed; raises InputError on failure."""
        if self._step is None:
            if self.fraction < 1:
                raise InputError("The installation was stopped. Start it again.")
            return True
        status = self._step.process.poll()
        if status is None:
            if not self._checking:
                self._follow_pip(self._step.lines())
            return False
        if status == 0 and not self._checking:
            self._checking, self.fraction, self.doing = True, 0.9, "Checking the packages"
            self._step = _Step(self._scratch, "check", self._scratch / "new", *requirements())
            return False
        try:
            if status != 0:
                cause = " ".join(self._step.problems()) if self._checking else self._pip_failure(self._step.lines())
                raise InputError(f"The packages could not be installed. {cause}")
            self._move_into_place()
        finally:
            self.cancel()
        self.fraction, self.doing = 1.0, "Installed"
        return True

    def cancel(self) -> None:
        """Stop, and remove what is half done."""
        if self._step is not None:
            self._step.stop()
            self._step = None
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _follow_pip(self, lines: list[str]) -> None:
        fetched = [line.split()[1] for line in lines if line.startswith(("Collecting ", "Processing "))]
        if any(line.startswith("Installing collected") for line in lines):
            self.fraction, self.doing = 0.7, "Unpacking the packages"
        elif fetched:
            # pip does not know the total beforehand. Each requirement brings about one more package with it.
            self.fraction = 0.7 * min(len(fetched) / (2 * len(requirements())), 1)
            self.doing = f"Fetching {Path(fetched[-1]).name}"

    def _pip_failure(self, lines: list[str]) -> str:
        remedy = next((text for sign, text in PIP_FAILURES.items() if any(sign in line for line in lines)), "")
        if self._offline and not remedy:
            remedy = f"Gather the wheels again, for {sysconfig.get_platform()} and Python 3.{sys.version_info.minor}."
        errors = [line for line in lines if line.startswith("ERROR")] or lines[-3:]
        return "\n".join([remedy or "Try again, or install from a folder of wheels.", *errors])

    def _move_into_place(self) -> None:
        try:
            if self._folder.exists():
                self._folder.rename(self._scratch / "old")
            (self._scratch / "new").rename(self._folder)
        except OSError as error:
            raise InputError(
                f"Cannot replace {self._folder}: {error.strerror}. Close every other Slicer and install again."
            ) from error


def check() -> list[str]:
    """What is wrong with the installation, each with its remedy; empty if nothing is. Takes some seconds."""
    problems = [
        f"The extension lacks its {job} model. Uninstall the extension and install it again."
        for job in ("tissues", "l3", "window")
        if not (ROOT / "cttissue" / "models" / f"{job}.cttissue").is_file()
    ]
    if not is_ready():
        return [*problems, f"The packages are not installed in {packages_folder()}. Install them."]
    with tempfile.TemporaryDirectory() as scratch:
        step = _Step(Path(scratch), "check", packages_folder(), *requirements())
        step.process.wait()
        return problems + [f"{problem} Install the packages again." for problem in step.problems()]

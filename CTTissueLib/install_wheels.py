"""Gather the worker's packages for a Slicer that has no internet, on a machine of any kind that has."""

import argparse
import email
import subprocess
import sys
import zipfile
from pathlib import Path

from pip._vendor.packaging.requirements import Requirement
from pip._vendor.packaging.utils import canonicalize_name

from CTTissueLib import installation

SLICER_PYTHON = "3.12"

# Slicer is built for x86_64 only, on Apple silicon too. The tags are those of the oldest systems that it runs on.
PLATFORM_TAGS = {
    "windows": ["win_amd64"],
    "macos": ["macosx_14_0_x86_64"],
    "linux": [*(f"manylinux_2_{minor}_x86_64" for minor in range(28, 4, -1)), "manylinux2014_x86_64"],
}
MARKERS = {
    "windows": {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"},
    "macos": {"os_name": "posix", "sys_platform": "darwin", "platform_system": "Darwin", "platform_machine": "x86_64"},
    "linux": {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"},
}


def gather_wheels(requirements: list[str], platform: str, folder: Path, python: str = SLICER_PYTHON) -> None:
    """Download ``requirements``, and all that they need on ``platform``, into ``folder``."""
    download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", f"--python-version={python}"]
    download += [f"--dest={folder}", *(f"--platform={tag}" for tag in PLATFORM_TAGS[platform])]
    target = MARKERS[platform] | {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    wanted = list(requirements)
    # pip judges a condition such as "only on Windows" by the machine that it runs on, so it leaves those out.
    while True:
        subprocess.run([*download, *wanted], check=True)
        wheels = list(folder.glob("*.whl"))
        present = {canonicalize_name(wheel.name.split("-")[0]) for wheel in wheels}
        missing = {
            f"{need.name}{need.specifier}"
            for need in map(Requirement, [*requirements, *(line for wheel in wheels for line in _needs(wheel))])
            if need.marker and need.marker.evaluate(target) and canonicalize_name(need.name) not in present
        }
        if not missing:
            return
        wanted += sorted(missing)


def _needs(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        name = min((name for name in archive.namelist() if name.endswith(".dist-info/METADATA")), key=len)
        return email.message_from_string(archive.read(name).decode()).get_all("Requires-Dist", [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORM_TAGS, help="the system that Slicer runs on")
    parser.add_argument("folder", type=Path, help="where the wheels go")
    parser.add_argument("--python", default=SLICER_PYTHON, help="Slicer's Python (default: %(default)s)")
    options = parser.parse_args()
    try:
        gather_wheels(installation.requirements(), options.platform, options.folder, options.python)
    except subprocess.CalledProcessError:
        sys.exit(f"The wheels in {options.folder} are incomplete. Mend what pip reports above, and run this again.")
    print(f"Copy {options.folder} to the other machine, and give it to 'From wheels' under Installation.")

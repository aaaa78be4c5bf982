"""Build the zip that Slicer's Extensions Manager takes under "Install from file". Standard library only."""

import argparse
import json
import re
import runpy
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "CTTissue"
SLICER_VERSION = "5.12"
MODULES = ("TissueClassifier", "L3Composition", "WindowClassifier")
PACKAGES = ("CTTissueLib", "cttissue")


def shipped_files() -> dict[str, Path]:
    """Each file of the extension by its path in Slicer's module folder, where all modules are merged."""
    files = {name: ROOT / name for name in ("LICENSE", "pyproject.toml")}
    for folder in (*MODULES, *PACKAGES):
        for file in (ROOT / folder).rglob("*"):
            path = file.relative_to(ROOT / folder if folder in MODULES else ROOT)
            left_out = any(part.startswith(".") or part in ("__pycache__", "CMakeLists.txt") for part in path.parts)
            if file.is_file() and not left_out:
                files[path.as_posix()] = file
    return files


def description() -> str:
    """The text of the ``.s4ext`` file, from CMakeLists.txt and the catalogue entry."""
    cmake = dict(re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)$', (ROOT / "CMakeLists.txt").read_text("utf-8"), re.M))
    entry = json.loads((ROOT / "extension" / f"{NAME}.json").read_text("utf-8"))
    fields = {"scm": "git", "scmurl": entry["scm_url"], "scmrevision": _version(), "category": entry["category"]}
    for key in ("depends", "homepage", "contributors", "iconurl", "screenshoturls", "description"):
        fields[key] = cmake[key.upper()]
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def build_archive(folder: str | Path, slicer_version: str = SLICER_VERSION, macos_revision: str | None = None) -> Path:
    """Write the archive into ``folder`` and return its path. The same files always give the same bytes.

    One archive serves Windows and Linux. On macOS it must name Slicer's exact revision, ``slicer.app.revision``.
    """
    release = re.fullmatch(r"(\d+\.\d+)(\.\d+)?", slicer_version)
    if not release:
        raise ValueError(f"{slicer_version!r} is not a version of Slicer. Write it like {SLICER_VERSION}.")
    if macos_revision is not None and not str(macos_revision).isdigit():
        raise ValueError(f"{macos_revision!r} is not a revision of Slicer. Give the number in slicer.app.revision.")
    slicer = f"Slicer-{release[1]}"
    stem = f"{NAME}-{_version()}-{slicer}" + (f"-macos-{macos_revision}" if macos_revision else "")
    top = f"{NAME}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}" if macos_revision else NAME

    members = {f"{top}/share/{slicer}/{NAME}.s4ext": description().encode()}
    for path, file in sorted(shipped_files().items()):
        members[f"{top}/lib/{slicer}/qt-scripted-modules/{path}"] = file.read_bytes()
    Path(folder).mkdir(parents=True, exist_ok=True)
    partial = Path(folder) / f"{stem}.partial"
    with zipfile.ZipFile(partial, "w") as archive:
        for path, content in members.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100644 << 16  # a plain file that every user of the machine can read
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return partial.replace(partial.with_suffix(".zip"))


def _version() -> str:
    return runpy.run_path(str(ROOT / "cttissue" / "__init__.py"))["__version__"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default=ROOT / "dist", metavar="DIR", help="default: dist")
    parser.add_argument("--slicer", default=SLICER_VERSION, metavar="VERSION", help="default: %(default)s")
    parser.add_argument("--macos-revision", metavar="N", help="build for macOS: the number in slicer.app.revision")
    options = parser.parse_args()
    try:
        print(build_archive(options.output, options.slicer, options.macos_revision))
    except ValueError as error:
        parser.error(str(error))

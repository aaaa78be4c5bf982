"""The extension archive, the CMake files and the wheel all hold the same files."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from CTTissueLib.installation import requirements
from extension.archive import MODULES, ROOT, build_archive, shipped_files
from extension.icons import draw_icon, icon_files

MODULE_FOLDER = "CTTissue/lib/Slicer-5.12/qt-scripted-modules/"

# In place of Slicer's build tree: it records what each call would install.
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    file(APPEND ${CMAKE_BINARY_DIR}/installed.txt "${file}\\n")
  endforeach()
endfunction()
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with zipfile.ZipFile(build_archive(tmp_path_factory.mktemp("dist"))) as opened:
        yield opened


def module_files(archive):
    return [name.removeprefix(MODULE_FOLDER) for name in archive.namelist() if name.startswith(MODULE_FOLDER)]


def test_the_archive_has_the_layout_that_slicer_installs(archive):
    files = module_files(archive)
    assert len(archive.namelist()) == len(files) + 1
    fields = dict(
        line.split(" ", 1) for line in archive.read("CTTissue/share/Slicer-5.12/CTTissue.s4ext").decode().splitlines()
    )
    assert fields["category"] == "Segmentation" and fields["depends"] == "NA" and "L3" in fields["description"]
    # Slicer runs every script at the top of the module folder as a module.
    assert {file for file in files if file.endswith(".py") and "/" not in file} == {f"{name}.py" for name in MODULES}
    assert {f"Resources/Icons/{name}.png" for name in MODULES} <= set(files)
    assert not [file for file in files if "__pycache__" in file]


def test_macos_and_other_versions(tmp_path):
    path = build_archive(tmp_path, "5.10.0", macos_revision="34045")
    assert path.name.endswith("-Slicer-5.10-macos-34045.zip") and list(tmp_path.iterdir()) == [path]
    top = "CTTissue/Slicer.app/Contents/Extensions-34045/CTTissue"
    with zipfile.ZipFile(path) as archive:
        assert f"{top}/share/Slicer-5.10/CTTissue.s4ext" in archive.namelist()
        assert f"{top}/lib/Slicer-5.10/qt-scripted-modules/cttissue/__init__.py" in archive.namelist()
    with pytest.raises(ValueError, match="not a version"):
        build_archive(tmp_path, "latest")
    with pytest.raises(ValueError, match="not a revision"):
        build_archive(tmp_path, macos_revision="5.12.3")


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_installs_the_files_of_the_archive(archive, tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    assert sorted((tmp_path / "build" / "installed.txt").read_text().splitlines()) == sorted(module_files(archive))


def test_the_unpacked_installer_needs_only_the_standard_library(archive, tmp_path):
    archive.extractall(tmp_path)
    code = "from CTTissueLib.installation import requirements; print(requirements())"
    printed = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path / MODULE_FOLDER, text=True)
    assert printed.strip() == str(requirements())


def test_the_wheel_holds_the_whole_core_and_runs_outside_the_checkout(tmp_path):
    shutil.copytree(ROOT / "cttissue", tmp_path / "source" / "cttissue", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path / "source", check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {name for name in shipped_files() if name.startswith("cttissue/")}
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    command = [sys.executable, "-m", "cttissue", "--help"]
    assert "usage: cttissue" in subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)


def test_the_committed_icons_are_the_drawn_ones():
    for file, module in icon_files().items():
        with Image.open(file) as icon:
            assert icon.size == (128, 128)
            assert np.abs(np.asarray(icon, int) - np.asarray(draw_icon(module))).mean() < 1

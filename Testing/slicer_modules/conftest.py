"""The three modules, loaded from the unpacked extension archive into the stand-in application, with a real worker."""

import importlib
import sys
import zipfile
from types import SimpleNamespace

import pytest

from extension.archive import MODULES, build_archive


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Slicer's module folder, as the Extensions Manager would leave it."""
    folder = tmp_path_factory.mktemp("extension")
    with zipfile.ZipFile(build_archive(folder)) as archive:
        archive.extractall(folder)
    return next(folder.glob("*/lib/*/qt-scripted-modules"))


@pytest.fixture(scope="session")
def application():
    from Testing.slicer_stand_ins.application import Application

    return Application()


@pytest.fixture(scope="session")
def loaded(application, installed):
    """The modules and ``CTTissueLib``'s files by name. Other tests keep the checkout's ``CTTissueLib``."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path])
        for name in [name for name in sys.modules if name.startswith("CTTissueLib")]:
            patch.delitem(sys.modules, name)
        found = {name: application.load(installed / f"{name}.py") for name in MODULES}
        for file in installed.glob("CTTissueLib/[!_]*.py"):
            found[file.stem] = sys.modules.get(f"CTTissueLib.{file.stem}")
        for name in [name for name in sys.modules if name.startswith("CTTissueLib")]:
            del sys.modules[name]
    importlib.invalidate_caches()
    yield SimpleNamespace(**found)
    found["worker"].WORKER.stop()
    found["worker"].BATCH_WORKER.stop()


@pytest.fixture
def lib(loaded, application, installed, tmp_path, monkeypatch):
    """``loaded``, with an empty scene and no models of the user's. The worker uses this interpreter's packages."""
    import slicer

    from Testing.slicer_stand_ins.strict_qt import slot_errors

    monkeypatch.setenv("CTTISSUE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(installed.parent / "numba"))
    loaded.installation.packages_folder().mkdir(parents=True)
    slicer.mrmlScene.Clear()
    for record in slot_errors, application.answers, application.asked:
        record.clear()
    yield loaded
    assert not slot_errors
    assert not application.answers


@pytest.fixture(scope="session")
def phantom():
    from cttissue.imaging.phantom import torso_phantom

    return torso_phantom((6, 2.5, 2.5))


@pytest.fixture
def volume(lib, phantom):
    from Testing.slicer_stand_ins.user import add_volume

    return add_volume(phantom.volume)

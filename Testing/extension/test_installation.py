"""The installer, with real pip and tiny wheels made here. Nothing is downloaded."""

import time
import zipfile

import pytest

from cttissue.errors import InputError
from CTTissueLib import installation
from CTTissueLib.install_wheels import gather_wheels


def make_wheel(folder, name, *, code="", needs=(), tag="py3-none-any"):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}/__init__.py": code,
        f"{name}/table.bin": "data",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        + "".join(f"Requires-Dist: {need}\n" for need in needs),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-1.0-{tag}.whl", "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A folder of wheels, for an extension that requires `first`, which needs `second`."""
    root, folder = tmp_path / "extension", tmp_path / "Räder und #wheels"
    (root / "cttissue" / "models").mkdir(parents=True)
    for job in ("tissues", "l3", "window"):
        (root / "cttissue" / "models" / f"{job}.cttissue").touch()
    (root / "pyproject.toml").write_text('[project]\ndependencies = ["First>=1"]')
    folder.mkdir()
    make_wheel(folder, "first", code="import second", needs=["second"])
    make_wheel(folder, "second")
    monkeypatch.setattr(installation, "ROOT", root)
    monkeypatch.setenv("CTTISSUE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


def finish(install):
    fractions = []
    while not install.poll():
        fractions.append(install.fraction)
        time.sleep(0.02)
    return [*fractions, install.fraction]


def left_behind():
    return [path.name for path in installation.packages_folder().parent.iterdir()]


def test_check_names_each_kind_of_damage_and_installing_again_mends_it(wheels):
    assert "not installed" in installation.check()[0]
    fractions = finish(installation.Installation(wheels))
    assert fractions == sorted(fractions) and fractions[0] < 0.5 and fractions[-1] == 1
    assert installation.is_ready() and installation.check() == []

    folder = installation.packages_folder()
    (folder / "second" / "table.bin").unlink()
    (folder / "first" / "__init__.py").write_text("raise OSError('DLL load failed')")
    (installation.ROOT / "cttissue" / "models" / "l3.cttissue").unlink()
    model, lost, broken = installation.check()
    assert "l3 model" in model and "second/table.bin" in lost and "First does not load: DLL load failed" in broken
    (folder / "first" / "__init__.py").write_text("import os; os._exit(9)")
    assert "status 9: importing first" in installation.check()[-1]

    finish(installation.Installation(wheels))
    assert installation.check() == [model] and left_behind() == [folder.name]


def test_a_missing_wheel_is_named_and_nothing_is_left(wheels):
    next(wheels.glob("second*")).unlink()
    with pytest.raises(InputError, match=r"(?s)Gather the wheels again.*second"):
        finish(installation.Installation(wheels))
    assert left_behind() == []


def test_packages_that_do_not_load_are_never_called_ready(wheels):
    make_wheel(wheels, "second", code="raise ImportError('wrong processor')")
    with pytest.raises(InputError, match="wrong processor"):
        finish(installation.Installation(wheels))
    assert not installation.is_ready()


def test_cancel_stops_the_child_itself_and_leaves_nothing(wheels):
    make_wheel(wheels, "second", code="import time; time.sleep(600)")
    install = installation.Installation(wheels)
    while install.doing != "Checking the packages":
        assert not install.poll()
        time.sleep(0.02)
    process = install._step.process
    install.cancel()
    assert process.returncode == 1  # its own exit: a kill would not reach past Slicer's launcher
    assert left_behind() == []
    with pytest.raises(InputError, match="stopped"):
        install.poll()


def test_refusals_come_before_any_work(wheels, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"no \.whl files"):
        installation.Installation(tmp_path)
    monkeypatch.setenv("CTTISSUE_HOME", str(installation.ROOT / "pyproject.toml"))
    with pytest.raises(InputError, match="Cannot write"):
        installation.Installation(wheels)


def test_new_requirements_get_a_new_folder(wheels):
    installation.packages_folder().mkdir(parents=True)
    assert installation.is_ready()
    (installation.ROOT / "pyproject.toml").write_text('[project]\ndependencies = ["First>=2"]')
    assert not installation.is_ready()


def test_wheels_are_gathered_for_the_other_platform_with_what_only_it_needs(wheels, tmp_path, monkeypatch):
    needs = ["native", "console; platform_system == 'Windows'", "plots; extra == 'plot'"]
    make_wheel(wheels, "second", needs=needs)
    for name, tag in [("console", "py3-none-any"), ("native", "cp312-cp312-win_amd64"), ("native", "py3-none-linux")]:
        make_wheel(wheels, name, tag=tag)
    monkeypatch.setenv("PIP_FIND_LINKS", wheels.as_uri())
    gather_wheels(installation.requirements(), "windows", tmp_path / "gathered")
    assert sorted(wheel.stem for wheel in (tmp_path / "gathered").iterdir()) == [
        "console-1.0-py3-none-any",
        "first-1.0-py3-none-any",
        "native-1.0-cp312-cp312-win_amd64",
        "second-1.0-py3-none-any",
    ]

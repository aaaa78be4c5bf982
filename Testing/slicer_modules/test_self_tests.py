import subprocess
import sys
import unittest

import pytest

from extension.archive import MODULES, ROOT


@pytest.mark.parametrize("name", MODULES)
def test_each_modules_own_test_case_passes(lib, name):
    module = getattr(lib, name)
    assert module.description.title and module.description.categories
    getattr(module, f"{name}Test")().runTest()
    found = unittest.TestLoader().loadTestsFromModule(module)  # As under CTest.
    assert [type(test).__name__ for suite in found for test in suite] == [f"{name}Test"]


@pytest.mark.parametrize("layout", ["installed", "checkout"])
def test_starting_slicer_imports_nothing_heavy_and_starts_no_process(installed, layout, tmp_path):
    files = [installed / f"{name}.py" if layout == "installed" else ROOT / name / f"{name}.py" for name in MODULES]
    script = """
import sys
sys.path.append(sys.argv[1])
from Testing.slicer_stand_ins.application import Application
application, before = Application(), set(sys.modules)
sys.path.remove(sys.argv[1])
for file in sys.argv[2:]:
    application.load(file)
from CTTissueLib.worker import WORKER
import cttissue
print(WORKER.process, cttissue.__path__[0], *{name.split(".")[0] for name in set(sys.modules) - before}, sep="\\n")
"""
    run = subprocess.run([sys.executable, "-c", script, ROOT, *files], capture_output=True, text=True, cwd=tmp_path)
    process, core, *imported = run.stdout.splitlines() or [run.stderr] * 2
    assert process == "None"
    assert core == str((installed if layout == "installed" else ROOT) / "cttissue")
    assert set(imported) - sys.stdlib_module_names <= {*MODULES, "CTTissueLib", "cttissue", "numpy"}

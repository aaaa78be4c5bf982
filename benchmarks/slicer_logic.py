"""Apply, Retrain and L3 through the modules' logic classes, on the real MRML, with a 512×512×300 phantom.

Run it from the checkout on a quiet machine: ``python benchmarks/slicer_logic.py``. It needs the ``test`` extra.
Jobs are polled as a panel polls them, so the longest step is the longest time for which Slicer would not respond.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import Volume

ROOT = Path(__file__).resolve().parents[1]
PIXEL_MM, LENGTH_MM = 0.75, 390


def phantom(slices: int, seed: int = 0) -> Volume:
    """The torso on 512×512 pixels."""
    spacing_mm = LENGTH_MM / slices, PIXEL_MM, PIXEL_MM
    hu = torso_phantom(spacing_mm, seed=seed).volume.hu[:slices, :512, :512]
    hu = np.pad(hu, [(0, 0), *((0, 512 - size) for size in hu.shape[1:])], constant_values=-1000)
    return Volume.from_array(hu, np.diag([*spacing_mm[::-1], 1]))


def timed(title: str | None, steps: Any, first_change: Callable[[], object] | None = None) -> Any:
    """Run a job, and print how long it took, when ``first_change`` first changed, and its longest step."""
    from CTTissueLib.worker import WORKER

    job, before = WORKER.submit(steps), first_change and first_change()
    start, longest, changed = time.perf_counter(), 0.0, ""
    while not job.done:
        time.sleep(0.015)
        step = time.perf_counter()
        job.poll()
        longest = max(longest, time.perf_counter() - step)
        if first_change and not changed and first_change() != before:
            changed = f"; slice in view after {time.perf_counter() - start:.2f} s"
    if title:
        print(f"{title:<38}{time.perf_counter() - start:6.2f} s (longest step {longest:.2f} s{changed})", flush=True)
    return job.wait()


def run(slices: int) -> None:
    """Time each job, after a small scan has started the worker and compiled its kernels."""
    sys.path.append(str(ROOT))
    from Testing.slicer_stand_ins.application import Application
    from Testing.slicer_stand_ins.user import add_volume, mask, paint

    application = Application()
    tissues, l3 = (
        getattr(application.load(ROOT / name / f"{name}.py"), f"{name}Logic")()
        for name in ("TissueClassifier", "L3Composition")
    )
    from CTTissueLib import installation, views
    from CTTissueLib.edits import settingsOf

    installation.packages_folder().mkdir()

    def correct(logic: Any, result: Any, k: int, names: tuple[str, str], title: str | None) -> None:
        stroke = mask(result.output, names[0], result.volume)
        stroke[:k] = stroke[k + 1 :] = stroke[:, :, stroke.shape[2] // 5 :] = False
        paint(application, result.volume, result.output, names[1], stroke)
        timed(title and f"{title}: numbers after an edit", logic.update.steps(result.volume, result.output))
        steps = logic.retrain.steps(result.volume, result.output, first=k)
        timed(title and f"{title}: Retrain", steps, lambda: settingsOf(result.output)["written"])

    small = timed("First Apply, with start-up", tissues.apply.steps(add_volume(torso_phantom((12, 3, 3)).volume)))
    correct(tissues, small, 15, ("fat", "organ"), None)
    volume = add_volume(phantom(slices))
    print("On {} x {} x {} voxels".format(*volume.GetImageData().GetDimensions()))
    result = timed("Tissues: Apply", tissues.apply.steps(volume))
    correct(tissues, result, slices // 2, ("fat", "organ"), "Tissues")
    timed("Tissues: least certain slice", tissues.leastCertainSlice.steps(volume, result.output))
    timed("Tissues: Show 3D", views.toggleSurfaces(result.output))
    result = timed("L3: Apply, on a new scan", l3.measure.steps(add_volume(phantom(slices, seed=1))))
    correct(l3, result, result.values["slice"], ("sat", "imat"), "L3")
    timed("L3: a vertebra up", l3.step.steps(result.volume, result.output, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=300)
    with tempfile.TemporaryDirectory() as os.environ["CTTISSUE_HOME"]:
        run(parser.parse_args().slices)

"""Every logic call but installing, on the real MRML. Size 1 is a 512×512×300 phantom, 20 figures and a batch of 4.

Run it from the checkout on a quiet machine: ``python benchmarks/slicer_logic.py --sizes 0.1 1 10``. It needs the
``test`` extra. Size 10 takes some minutes and much memory, and leaves out Show 3D, which takes over 14 GB. Jobs are
polled as a panel polls them, so the longest step is the longest time for which Slicer would not respond.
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
import psutil
from PIL import Image

from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import Volume
from cttissue.imaging.writing import write_scan

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))

import slicer  # noqa: E402

from Testing.slicer_stand_ins.application import Application  # noqa: E402
from Testing.slicer_stand_ins.user import add_volume, mask, paint  # noqa: E402

PIXEL_MM, LENGTH_MM, SLICES = 0.75, 390, 300


def phantom(size: float) -> Volume:
    """The torso on 512×512 pixels. Past the usual size, its slices are repeated and thinner."""
    slices = round(SLICES * min(size, 1))
    hu = torso_phantom((LENGTH_MM / slices, PIXEL_MM, PIXEL_MM)).volume.hu[:slices, :512, :512]
    hu = np.pad(hu, [(0, 0), *((0, 512 - each) for each in hu.shape[1:])], constant_values=-1000)
    hu = hu.repeat(max(round(size), 1), axis=0)
    return Volume.from_array(hu, np.diag([PIXEL_MM, PIXEL_MM, LENGTH_MM / len(hu), 1]))


def cpu_s() -> float:
    """The CPU time of this process and its workers."""
    return sum(sum(each.cpu_times()[:4]) for each in [psutil.Process(), *psutil.Process().children(recursive=True)])


class Session:
    """The three logic classes in a stand-in application."""

    def __init__(self, folder: Path) -> None:
        self.application, self.folder, self.quiet = Application(), folder, False
        self.tissues, self.l3, self.windows = (
            getattr(self.application.load(ROOT / name / f"{name}.py"), f"{name}Logic")()
            for name in ("TissueClassifier", "L3Composition", "WindowClassifier")
        )
        self.lib = sys.modules["CTTissueLib"]
        self.lib.installation.packages_folder().mkdir()

    def timed(self, title: str, steps: Any, first_change: Callable[[], object] = lambda: None) -> Any:
        """Run a job or a function, and print its times, and when ``first_change`` first changed."""
        job, before = self.lib.worker.WORKER.submit(_once(steps) if callable(steps) else steps), first_change()
        start, cpu, longest, longest_cpu, changed = time.perf_counter(), cpu_s(), 0.0, 0.0, ""
        while not job.done:
            step, step_cpu = time.perf_counter(), time.thread_time()
            job.poll()
            longest = max(longest, time.perf_counter() - step)
            longest_cpu = max(longest_cpu, time.thread_time() - step_cpu)
            if not changed and first_change() != before:
                changed = f"   slice in view after {time.perf_counter() - start:.2f} s"
            time.sleep(0 if job.done else 0.005)
        seconds = time.perf_counter() - start, cpu_s() - cpu, longest, longest_cpu
        if not self.quiet:
            print(f"{title:<36}" + "".join(f"{each:9.2f}" for each in seconds) + changed, flush=True)
        return job.wait()

    def correct(self, title: str, logic: Any, result: Any, k: int, names: tuple[str, str]) -> None:
        """Paint part of one class as another on slice ``k``, and go through the calls that follow an edit."""
        nodes = result.volume, result.output
        stroke = mask(result.output, names[0], result.volume)[k]
        stroke[:, stroke.shape[1] // 5 :] = False
        where = (k, *stroke.nonzero())
        self.timed(f"{title}: a stroke, with the editor", lambda: paint(self.application, *nodes, names[1], where))
        self.timed(f"{title}: update", logic.update.steps(*nodes))
        written = lambda: self.lib.edits.settingsOf(result.output)["written"]  # noqa: E731
        self.timed(f"{title}: retrain", logic.retrain.steps(*nodes, first=k), written)
        self.timed(f"{title}: confirmSlice", logic.confirmSlice.steps(*nodes, k))
        self.timed(f"{title}: leastCertainSlice", logic.leastCertainSlice.steps(*nodes))

    def run_tissues(self, volume: Any) -> None:
        """The tissue module's calls, and those on models and tables."""
        logic, file = self.tissues, self.folder / "shared.cttissue"
        result = self.timed("Tissues: apply", logic.apply.steps(volume))
        slices = volume.GetImageData().GetDimensions()[2]
        self.correct("Tissues", logic, result, slices // 2, ("fat", "organ"))
        if slices < 10 * SLICES:
            self.timed("Tissues: Show 3D", self.lib.surfaces.toggle(result.output))
        self.lib.nodes.remove(result.output)
        labelmap = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
        self.timed("Tissues: apply again, to a labelmap", logic.apply.steps(volume, labelmap))
        editable = self.timed("Tissues: editable", logic.editable.steps(volume, labelmap))
        for node in labelmap, editable.output:
            self.lib.nodes.remove(node)
        self.timed("saveTable", logic.saveTable.steps(result.values, self.folder / "table.csv"))
        self.timed("models.export", lambda: logic.models.export("My model", file))
        name = self.timed("openModel", logic.openModel.steps(file))
        self.timed("renameModel", lambda: logic.renameModel(name, "Renamed"))
        self.timed("revertModel, twice", lambda: [logic.revertModel(each) for each in ("Renamed", "My model")])

    def run_l3(self, volume: Any) -> None:
        """The L3 module's calls, on a scan that the worker has not seen."""
        slicer.util.arrayFromVolume(volume)[0, 0, 0] += 1
        result = self.timed("L3: measure", self.l3.measure.steps(volume))
        self.correct("L3", self.l3, result, result.values["slice"], ("sat", "imat"))
        self.timed("L3: step", self.l3.step.steps(volume, result.output, 1))
        self.timed("L3: updateAll", self.l3.updateAll.steps())
        self.timed("L3: rows", self.l3.rows)
        self.l3.revertModel("My model")

    def run_batch(self, size: float) -> None:
        """A batch of small phantoms, and its review."""
        scans, results = self.folder / f"scans {size}", self.folder / f"results {size}"
        for seed in range(count := max(round(4 * size), 1)):
            write_scan(torso_phantom((6, 2, 2), seed=seed).volume, scans / f"{seed}.nii.gz")
        self.timed(f"runBatch, {count} scans", self.l3.batchSteps(scans, results))
        code = self.timed("L3: cases", self.l3.cases.steps(results, flaggedOnly=False))[0]["code"]
        self.timed("L3: openCase", self.l3.openCase.steps(results, code))
        self.timed("L3: judgeCase", self.l3.judgeCase.steps(results, code, "accepted"))

    def run_windows(self, size: float) -> None:
        """The window module's calls."""
        logic, figures = self.windows, self.folder / f"figures {size}"
        sample = self.timed("Windows: addSample", logic.addSample.steps())
        self.timed("Windows: classify a node", logic.classify.steps(sample))
        figures.mkdir()
        for number in range(count := max(round(20 * size), 1)):
            Image.fromarray(slicer.util.arrayFromVolume(sample)[0]).save(figures / f"{number}.png")
        self.timed(f"Windows: classify {count} files", logic.classify.steps(figures))
        self.timed("Windows: showFile", logic.showFile.steps(figures / "0.png"))
        self.timed("Windows: correct", lambda: logic.correct(0, "brain"))
        self.timed("Windows: learn", logic.learn.steps())


def _once(function: Callable[[], Any]) -> Any:
    return function()
    yield


def main(sizes: list[float], parts: list[str], folder: Path) -> None:
    """Time each call, after the phantom has started the worker and compiled its kernels."""
    session = Session(folder)
    print(f"{'Seconds':<36}{'wall':>9}{'CPU':>9}{'step':>9}{'its CPU':>9}")
    volume = session.timed("addPhantom, with start-up", session.tissues.addPhantom.steps())
    result = session.timed("First apply", session.tissues.apply.steps(volume))
    session.quiet = True
    session.correct("", session.tissues, result, 60, ("fat", "organ"))
    result = session.l3.measure(volume)
    session.correct("", session.l3, result, result.values["slice"], ("sat", "imat"))
    for logic in session.tissues, session.l3:
        logic.revertModel("My model")
    session.quiet = False
    for size in sizes:
        slicer.mrmlScene.Clear()
        volume = add_volume(phantom(size))
        print("\nSize {}: {} x {} x {} voxels".format(size, *volume.GetImageData().GetDimensions()))
        for part in parts:
            getattr(session, f"run_{part}")(volume if part in ("tissues", "l3") else size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=float, nargs="+", default=[0.1, 1])
    parser.add_argument("--parts", nargs="+", choices=(every := ["tissues", "l3", "batch", "windows"]), default=every)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["CTTISSUE_HOME"]:
        main(options.sizes, options.parts, Path(os.environ["CTTISSUE_HOME"]))

"""Time every command as a whole process, and every Python function in a warm one, on inputs of several sizes.

    python -m benchmarks.sweep [--sizes 0.1 1 10] [--only batch read_scan ...] [--scans 2]

Size 1 is a phantom of 512 × 512 × 100, a cohort of 2 such scans, 2 cases with 5 labelled slices, and 100 figures of
which 10 are labelled. Files come from the system's cache. Memory is sampled over all processes; a function's is what
it adds to the warm process, which leaves out some tens of MB that it reuses.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from functools import cache, partial
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import numpy as np
import psutil
import SimpleITK as sitk
from pydicom import dcmread, examples, uid

import cttissue as ct
from cttissue.classes import COMPOSITION, TISSUES, UNLABELLED
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_scan
from cttissue.learning.metrics import text_table
from cttissue.learning.modelfile import load_model
from cttissue.reports.pictures import slice_picture

SLICES, SCANS, CASES, FIGURES, LABELLED = 100, 2, 2, 100, 10
SLICE_MM, FIELD_MM = 3.96, 384
WINDOWS_HU = {"soft_tissue": (-160, 240), "bone": (-500, 1300), "lung": (-1350, 150)}
SAMPLE_S = 0.025
COMMANDS = (
    "--help",
    "demo -o out/demo",
    "series dicom",
    "tissues ct.nii.gz -o out/tissues.nii.gz",
    "l3 ct.nii.gz -o out/l3",
    "l3 dicom -o out/l3",
    "batch cohort --jobs 1 -o out/batch",
    "batch cohort --jobs 2 -o out/batch",
    "window figures -o out/windows.csv",
    "train tissues cases --base default -o out/model",
    "train l3 cases --base default -o out/model",
    "train window figures --base default -o out/model",
    "evaluate tissues cases -o out/scores",
    "evaluate l3 cases -o out/scores",
    "evaluate window figures -o out/scores",
)
FUNCTIONS: dict[str, Callable[[SimpleNamespace], object]] = {
    "read_scan, .nii.gz": lambda _: ct.read_scan("ct.nii.gz"),
    "read_scan's peer SimpleITK, .nii.gz": lambda _: sitk.ReadImage("ct.nii.gz"),
    "read_scan, DICOM": lambda _: ct.read_scan("dicom"),
    "read_scan's peer SimpleITK, DICOM": lambda _: sitk.ReadImage(
        sitk.ImageSeriesReader.GetGDCMSeriesFileNames("dicom")
    ),
    "list_series": lambda _: ct.list_series("dicom"),
    "find_scans": lambda _: ct.find_scans("cohort"),
    "volume_from_array": lambda given: ct.volume_from_array(given.volume.hu, given.volume.affine),
    "write_labels": lambda given: ct.write_labels(given.labels, given.volume, "out/labels.seg.nrrd", TISSUES),
    "read_labels": lambda given: ct.read_labels("labels.nii.gz", given.volume, TISSUES),
    "label_tissues, no files": lambda given: ct.label_tissues(given.volume).table,
    "measure_l3, no files": lambda given: ct.measure_l3(given.volume),
    "retrain": lambda given: ct.retrain("default", Scan(given.volume), given.edits),
    "least_certain_slice": lambda given: ct.least_certain_slice(load_model(None, "tissues"), Scan(given.volume)),
    "run_batch": lambda _: ct.run_batch("cohort", "batch"),
    "run_batch, finished": lambda _: ct.run_batch("cohort", "batch"),
    "run_batch, then list_cases": lambda _: ct.list_cases("batch"),
    "run_batch, then open_case": lambda _: ct.open_case("batch", "S00001"),
    "run_batch, then save_review": lambda _: ct.save_review("batch", "S00001", verdict="accepted"),
    "classify_windows": lambda _: ct.classify_windows("figures"),
    "learn_windows": lambda given: ct.learn_windows(None, given.panels),
    "train_tissues": lambda _: ct.train_tissues("cases", "out/model", base="default"),
    "train_l3": lambda _: ct.train_l3("cases", "out/model", base="default"),
    "train_window": lambda _: ct.train_window("figures", "out/model", base="default"),
    "evaluate_tissues": lambda _: ct.evaluate_tissues("cases"),
    "evaluate_l3": lambda _: ct.evaluate_l3("cases"),
    "evaluate_window": lambda _: ct.evaluate_window("figures"),
    "demo": lambda _: ct.demo("out/demo"),
}
phantom = cache(partial(torso_phantom, noise_hu=0))


def torso(side: int, slices: int, seed: int = 0) -> SimpleNamespace:
    """A noisy ``volume`` of so many voxels, with its tissue ``labels``, its ``l3`` slice and the ``composition``."""
    drawn = phantom((SLICE_MM, FIELD_MM / side, FIELD_MM / side))
    heights = np.arange(slices) * SLICES // slices
    margins = (0, 0), (0, side - drawn.tissues.shape[1]), (0, 0)
    hu = np.pad(drawn.volume.hu, margins, "edge")[heights]
    noise = np.random.default_rng(seed).normal(0, 12, (17, side, side)).astype(np.int16)
    for k in range(slices):
        hu[k] += noise[k % len(noise)]
    volume = ct.Volume.from_array(hu, np.diag([FIELD_MM / side] * 2 + [SLICE_MM * SLICES / slices, 1]))
    labels, l3 = np.pad(drawn.tissues, margins)[heights], round(drawn.levels["L3"] * slices / SLICES)
    return SimpleNamespace(
        volume=volume, labels=labels, l3=l3, composition=np.pad(drawn.composition, margins)[heights[l3]]
    )


def only(k: int | slice, planes: np.ndarray, volume: ct.Volume) -> np.ndarray:
    """Labels of these slices alone."""
    labels = np.full(volume.hu.shape, UNLABELLED, np.uint8)
    labels[k] = planes
    return labels


def write_both(volume: ct.Volume, folder: Path) -> None:
    """The scan as ``ct.nii.gz``, and as uncompressed ``dicom`` with a real scanner's header."""
    write_scan(volume, folder / "ct.nii.gz")
    (folder / "dicom").mkdir()
    image = dcmread(examples.get_path("ct"))
    image.Rows, image.Columns = volume.hu.shape[1:]
    image.PixelSpacing = list(volume.spacing_mm[1:])
    for k, plane in enumerate(volume.hu):
        image.SOPInstanceUID, image.InstanceNumber = uid.generate_uid(), k + 1
        image.ImagePositionPatient = [0, 0, round(k * volume.spacing_mm[0], 4)]
        image.PixelData = (plane + 1024).tobytes()
        image.save_as(folder / "dicom" / f"{k}.dcm")


def make_inputs(size: float, scans: int = SCANS) -> SimpleNamespace:
    """Write the files of one size into the current folder, and return what the functions take in memory."""

    def numbers(usual: int) -> range:
        return range(max(round(usual * size), 1))

    side = 512 if size >= 1 else 256
    given = torso(side, round(SLICES * size * (512 / side) ** 2))
    write_both(given.volume, Path())
    ct.write_labels(given.labels, given.volume, "labels.nii.gz", TISSUES)
    given.edits = only(given.l3, np.where(given.labels[given.l3] == 4, 5, UNLABELLED), given.volume)

    write_both(torso(side, SLICES).volume, Path("one"))
    Path("cohort").mkdir()
    for number in numbers(scans):
        if number % 2:
            os.link("one/ct.nii.gz", f"cohort/{number}.nii.gz")
        else:
            shutil.copytree("one/dicom", f"cohort/{number}", copy_function=os.link)

    for number in numbers(CASES):
        case, folder = torso(256, SLICES // 2, number), Path("cases", str(number))
        write_scan(case.volume, folder / "ct.nii.gz")
        tissues = only(np.s_[5::10], case.labels[5::10], case.volume)
        ct.write_labels(tissues, case.volume, folder / "tissues.nii.gz", TISSUES)
        composition = only(case.l3, case.composition, case.volume)
        ct.write_labels(composition, case.volume, folder / "composition.nii.gz", COMPOSITION)
        (folder / "levels.json").write_text(f'{{"slice": {{"L3": {case.l3}}}}}')

    Path("figures").mkdir()
    given.panels, hu = [], given.volume.hu
    for number in numbers(FIGURES):
        name = list(WINDOWS_HU)[number % len(WINDOWS_HU)]
        picture = slice_picture(hu[number * 7 % len(hu)], (1, 1), (512, 512), window_hu=WINDOWS_HU[name])
        picture.save(f"figures/{number}.jpg")
        given.panels += [(picture, name)] * (number in numbers(LABELLED))
    rows = (f"{number}.jpg,{name}\n" for number, (_, name) in enumerate(given.panels))
    Path("figures/labels.csv").write_text("file,window\n" + "".join(rows))
    return given


def command(line: str, _: SimpleNamespace) -> None:
    """Run a command. A batch gets one thread a worker, so that its two rows compare."""
    limit = {"CTTISSUE_THREADS": "1"} if "--jobs" in line else {}
    arguments = [sys.executable, "-m", "cttissue", *line.split()]
    done = subprocess.run(arguments, env=os.environ | limit, capture_output=True, text=True, check=False)
    if done.returncode or (limit and any(row["status"] != "ok" for row in ct.list_cases("out/batch"))):
        sys.exit(f"`cttissue {line}` failed, so there is no figure.\n{done.stdout}{done.stderr}")


def memory_bytes() -> int:
    """What this process and all below it hold."""
    total = 0
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def measure(work: Callable[[], object]) -> str:
    """The wall time, the CPU time and the most memory added."""
    ended, before = Event(), memory_bytes()

    def watch() -> tuple[int, float]:
        peak = before
        while not ended.wait(SAMPLE_S):
            peak = max(peak, memory_bytes())
        return peak, time.thread_time()

    with ThreadPoolExecutor(1) as pool:
        watcher, start, start_cpu = pool.submit(watch), time.perf_counter(), sum(os.times()[:4])
        try:
            work()
        finally:
            ended.set()
        seconds, cpu = time.perf_counter() - start, sum(os.times()[:4]) - start_cpu
    peak, watching = watcher.result()
    return f"{seconds:6.2f} {max(cpu - watching, 0):6.2f} {(peak - before) / 1e6:5.0f}"


def column(size: float, scans: int, jobs: dict[str, Callable[[SimpleNamespace], object]]) -> Iterator[str]:
    """Do the jobs on new inputs of one size."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        given = make_inputs(size, scans)
        for name, job in jobs.items():
            yield (figures := measure(partial(job, given)))
            print(f"size {size:g}: {figures}  {name}", file=sys.stderr)
            shutil.rmtree("out", ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=float, nargs="+", default=[0.1, 1, 10])
    parser.add_argument("--only", nargs="+", default=[""], metavar="START", help="of a command's or function's name")
    parser.add_argument("--scans", type=int, default=SCANS, help="in the cohort of size 1")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(ct.__file__).parents[1])  # the commands run in other folders
    every = {f"cttissue {line.partition(' -o ')[0]}": partial(command, line) for line in COMMANDS} | FUNCTIONS
    jobs = {name: job for name, job in every.items() if name.removeprefix("cttissue ").startswith(tuple(options.only))}
    print("Warming up", file=sys.stderr)
    [*column(0.1, 1, {name: job for name, job in jobs.items() if name in FUNCTIONS} or jobs)]
    columns = {f"size {size:g}: s, CPU s, MB": [*column(size, options.scans, jobs)] for size in options.sizes}
    rows = [{"": name} | {title: cells[n] for title, cells in columns.items()} for n, name in enumerate(jobs)]
    print(text_table(rows))


if __name__ == "__main__":
    main()

"""The speed and memory of ``cttissue batch`` on 512×512×150 phantoms, half as DICOM and half as ``.nii.gz``.

Run it on a quiet machine: ``python benchmarks/cohort.py``. ``--scans 20 200`` adds a large cohort, and takes minutes.
The scans are hard links to two originals, so they come from the file cache and not from a disk.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import SimpleITK as sitk

from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import Volume
from cttissue.imaging.writing import write_scan

SPACING_MM = 2.64, 0.75, 0.75


def write_originals(folder: Path) -> None:
    """One scan in both forms."""
    hu = torso_phantom(SPACING_MM).volume.hu[:150]
    hu = np.pad(hu, [(0, 0), *((0, 512 - size) for size in hu.shape[1:])], constant_values=-1000)
    write_scan(Volume.from_array(hu, np.diag([*SPACING_MM[::-1], 1])), folder / "scan.nii.gz")
    (folder / "dicom").mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k, pixels in enumerate(hu):
        image = sitk.GetImageFromArray(pixels)
        image.SetSpacing(SPACING_MM[1:])
        tags = {"0008|0060": "CT", "0010|0020": "1", "0020|000d": "2.25.1", "0020|000e": "2.25.2"}
        for tag, value in (tags | {"0020|0032": f"0\\0\\{k * SPACING_MM[0]:.2f}"}).items():
            image.SetMetaData(tag, value)
        writer.SetFileName(str(folder / "dicom" / f"{k}.dcm"))
        writer.Execute(image)


def link_cohort(originals: Path, count: int) -> Path:
    """A folder of ``count`` scans."""
    folder = Path(tempfile.mkdtemp(dir=originals))
    for number in range(count):
        if number % 2:
            os.link(originals / "scan.nii.gz", folder / f"{number}.nii.gz")
        else:
            shutil.copytree(originals / "dicom", folder / str(number), copy_function=os.link)
    return folder


def run(cohort: Path, output: Path, jobs: int) -> tuple[float, float]:
    """The seconds that the whole command takes with one thread a worker, and the peak GB of all its processes."""
    command = [sys.executable, "-m", "cttissue", "batch", str(cohort), "-o", str(output), "--jobs", str(jobs)]
    start, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    process = psutil.Popen(command, env=os.environ | {"CTTISSUE_THREADS": "1"}, stdout=quiet, stderr=quiet)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
        time.sleep(0.1)
    seconds = time.perf_counter() - start
    with (output / "results.csv").open(encoding="utf-8-sig") as file:
        if [row["status"] for row in csv.DictReader(file)] != ["ok"] * len([*cohort.iterdir()]):
            sys.exit("Not every scan was measured, so there is no figure.")
    return seconds, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, nargs="+", default=[20], help="the sizes of the cohorts (default: 20)")
    sizes = parser.parse_args().scans
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_originals(root)
        run(link_cohort(root, 2), root / "compiled", 1)  # numba compiles once for each installation
        for count in sizes:
            cohort, output = link_cohort(root, count), root / f"results-{count}"
            seconds, peak_gb = run(cohort, output, 2)
            print(
                f"{count} scans, two workers: {seconds:.1f} s, {count / seconds * 3600:.0f} an hour, {peak_gb:.2f} GB"
            )
            print(f"{count} scans, rechecked: {run(cohort, output, 2)[0]:.1f} s", flush=True)
            if count == sizes[0]:
                alone, _ = run(cohort, root / "alone", 1)
                print(f"{count} scans, one worker: {alone:.1f} s, so two are {alone / seconds:.2f} times as fast")


if __name__ == "__main__":
    main()

"""Time reading and writing scans beside SimpleITK, each in a fresh process, imports included.

python benchmarks/reading.py [--files 1200] [--slices 600]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pydicom import dcmread, examples, uid

from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.volume import Volume
from cttissue.imaging.writing import write_scan

SIZE = 512
TIMED = """
import sys, time
path = sys.argv[1]
{before}
start, start_cpu = time.perf_counter(), time.process_time()
{work}
print(f"{{time.perf_counter() - start:6.2f}} s {{time.process_time() - start_cpu:6.2f}} s of CPU", end="")
if sys.platform == "linux":
    peak_kb = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
    print("  peak", peak_kb >> 10, "MB", end="")
"""
READ = "import cttissue; volume = cttissue.read_scan(path)"
LABELS = READ + "; labels = (volume.hu > -300).view('u1'); labels += volume.hu > -30; labels += volume.hu > 150"
ITK = "import SimpleITK as sitk"


def measure(name: str, path: Path, work: str, before: str = "") -> None:
    """Run one piece of work in a new process, and print what it took."""
    code = TIMED.format(before=before, work=work)
    result = subprocess.run([sys.executable, "-c", code, path], check=True, stdout=subprocess.PIPE, text=True)
    print(f"  {name:28}{result.stdout}", flush=True)


def write_series(slices: np.ndarray, count: int, folder: Path) -> None:
    """Uncompressed files with a real scanner's header, private elements and all."""
    folder.mkdir()
    image = dcmread(examples.get_path("ct"))
    image.Rows = image.Columns = SIZE
    for k in range(count):
        image.SOPInstanceUID, image.InstanceNumber = uid.generate_uid(), k + 1
        image.ImagePositionPatient = [0, 0, k * 0.5]
        image.PixelData = (slices[k * len(slices) // count] + 1024).tobytes()
        image.save_as(folder / f"{k}.dcm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1200)
    parser.add_argument("--slices", type=int, default=600)
    options = parser.parse_args()
    torso = torso_phantom((10, 0.9, 0.9)).volume.hu[:, :SIZE, :SIZE]
    torso = np.pad(torso, [(0, 0), *((0, SIZE - size) for size in torso.shape[1:])], constant_values=-1024)

    with tempfile.TemporaryDirectory() as scratch:
        nifti, series = Path(scratch, "ct.nii.gz"), Path(scratch, "series")
        hu = torso[np.arange(options.slices) * len(torso) // options.slices]
        write_scan(Volume.from_array(hu, np.diag([-0.9, -0.9, 1, 1])), nifti)
        print(f"A {SIZE} × {SIZE} × {options.slices} .nii.gz in RAS order, {nifti.stat().st_size >> 20} MB")
        measure("read: CTTissue", nifti, READ)
        measure("read: SimpleITK", nifti, ITK + "; image = sitk.ReadImage(path)")
        for suffix in (".nii.gz", ".seg.nrrd"):
            work = f"cttissue.write_labels(labels, volume, path + '{suffix}', ())"
            measure(f"write labels: {suffix}", nifti, work, LABELS)

        write_series(torso, options.files, series)
        print(f"A DICOM series of {options.files} files")
        measure("read: CTTissue", series, READ)
        itk = ITK + "; image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(path))"
        measure("read: SimpleITK", series, itk)
        measure("find_scans, imports apart", series, "cttissue.find_scans(path)", READ)


if __name__ == "__main__":
    main()

"""Time `cttissue tissues` and `cttissue l3` from file to file, beside scikit-image features and a scikit-learn forest.

    python -m benchmarks.segmenting [SCAN] [--slices 600] [--no-peer]

SCAN, by default the phantom, is resampled to 512 × 512 × each number of slices, with a scanner's noise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from cttissue import Volume, read_scan
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_scan
from cttissue.learning.modelfile import load_model
from cttissue.learning.sampling import balanced_sample
from cttissue.learning.segmenter import Segmenter

SIZE = 512
NOISE_HU = 12
PEER_SLICES = 12
PEER_ROWS = 100_000
MEASURED = """
import sys
from cttissue.cli import main
status = main(sys.argv[1:])
if sys.platform == "linux":
    print("peak", next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) >> 10, "MB")
sys.exit(status)
"""


def enlarged(volume: Volume, slices: int) -> Volume:
    """The same anatomy in more voxels. Interpolation smooths, which would flatter us, so noise is added."""
    scale = np.divide(volume.hu.shape, (slices, SIZE, SIZE))
    wide = Scan(Volume.from_array(np.array([ndimage.zoom(hu, 1 / scale[1:], order=1) for hu in volume.hu]), np.eye(4)))
    hu, rng = np.empty((slices, SIZE, SIZE), np.int16), np.random.default_rng(0)
    for k in range(slices):
        hu[k] = wide.fine.at((k + 0.5) * scale[0] - 0.5) + NOISE_HU * rng.standard_normal((SIZE, SIZE), np.float32)
    return Volume.from_array(hu, volume.affine @ np.diag([*scale[::-1], 1]))


def command(name: str, *arguments: object, cache: Path) -> float:
    """Run one command in a new process, with its compiled code kept in ``cache``, and print what it took."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *map(str, arguments)],
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
        check=True,
    )
    seconds = time.perf_counter() - start
    print(f"  {name:36}{seconds:7.1f} s  {done.stdout.splitlines()[-1] if sys.platform == 'linux' else ''}", flush=True)
    return seconds


def peer_seconds(volume: Volume, segmenter: Segmenter) -> float:
    """Features and prediction on a slab, on all cores, scaled to the scan. Its training and files are not counted."""
    slab = range((len(volume.hu) - PEER_SLICES) // 2, (len(volume.hu) + PEER_SLICES) // 2)
    labels = segmenter.label(Scan(volume), slab).ravel()
    start = time.perf_counter()
    rows = multiscale_basic_features(volume.hu[slab].astype(np.float32)).reshape(len(labels), -1)
    seconds = time.perf_counter() - start
    chosen, _ = balanced_sample(labels, PEER_ROWS // 7, np.random.default_rng(0))
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(rows[chosen], labels[chosen])
    start = time.perf_counter()
    forest.predict(rows)
    return (seconds + time.perf_counter() - start) * len(volume.hu) / PEER_SLICES


def agreement(volume: Volume, segmenter: Segmenter) -> float:
    """The share of the body's labels that the fast path has in common with the exact one, on 20 slices."""
    scan, slices = Scan(volume), range(0, len(volume.hu), max(1, len(volume.hu) // 20))
    fast, exact = (segmenter.label(scan, slices, exact=exact) for exact in (False, True))
    return float((fast == exact)[(exact > 0) | (fast > 0)].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", nargs="?")
    parser.add_argument("--slices", type=int, nargs="+", default=[600])
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    source = read_scan(options.scan) if options.scan else torso_phantom(noise_hu=0).volume
    segmenter = Segmenter(load_model(None, "tissues"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scan, cache = folder / "ct.nii.gz", folder / "compiled"
        for count in options.slices:
            volume = enlarged(source, count)
            write_scan(volume, scan)
            print(f"{SIZE} × {SIZE} × {count}, voxels of {np.round(volume.spacing_mm[::-1], 2)} mm")
            if not cache.exists():
                command("tissues, first run, compiling", "tissues", scan, "-o", folder / "first.nii.gz", cache=cache)
            ours = command("tissues", "tissues", scan, "-o", folder / f"{count}.nii.gz", cache=cache)
            command("l3, first run", "l3", scan, "-o", folder / f"first-{count}", cache=cache)
            command("l3", "l3", scan, "-o", folder / str(count), cache=cache)
            print(f"  {'body labels equal to --exact':36}{agreement(volume, segmenter):9.2%}")
            if not options.no_peer:
                peer = peer_seconds(volume, segmenter)
                print(f"  {'scikit-image + scikit-learn':36}{peer:7.1f} s  {peer / ours:.0f} times as long")


if __name__ == "__main__":
    main()

import csv
import shutil

import pytest

from cttissue import Volume, run_batch
from cttissue.cohort import batch
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_scan
from Testing.imaging.scans import images, save


def read_results(output, name="results.csv"):
    with (output / name).open(encoding="utf-8-sig", newline="") as file:
        return {row["scan"]: row for row in csv.DictReader(file)}


def in_this_process(work, items, jobs):
    """Starting workers takes seconds, so only the tests of processes do it."""
    for item in items:
        yield [(item, work(item))]


@pytest.fixture(scope="session")
def phantom():
    return torso_phantom((5.0, 2.5, 2.5))


@pytest.fixture(scope="session")
def finished(phantom, tmp_path_factory):
    """Four scans, and a copy of the batch folder of a finished run on them."""
    root, volume = tmp_path_factory.mktemp("cohort"), phantom.volume
    save(images(volume.hu, volume.affine), root / "scans" / "Zebulon Planted" / "CT")
    write_scan(volume, root / "scans" / "=Müller.nii.gz")
    lowest, affine = round(phantom.levels["T12"]), volume.affine.copy()
    affine[:3, 3] += lowest * affine[:3, 2]
    write_scan(Volume.from_array(volume.hu[lowest:], affine), root / "scans" / "chest.nrrd")
    (root / "scans" / "broken.nii.gz").write_bytes((root / "scans" / "=Müller.nii.gz").read_bytes()[:5000])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch, "run_here", in_this_process)
        run_batch(root / "scans", root / "out")
    shutil.copytree(root, saved := tmp_path_factory.mktemp("saved") / "cohort")
    return root, saved


@pytest.fixture
def cohort(finished, monkeypatch):
    """The folders of the scans and of their finished batch, as new. Further runs stay in this process."""
    root, saved = finished
    shutil.rmtree(root)
    shutil.copytree(saved, root)
    monkeypatch.setattr(batch, "run_here", in_this_process)
    return root / "scans", root / "out"

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import psutil
import pytest
import slicer

from cttissue.classes import TISSUES, LabelClass
from cttissue.errors import InputError
from cttissue.worker.protocol import decode, encode, joined
from extension.archive import ROOT
from Testing.slicer_stand_ins.user import add_volume, mask


def test_a_message_comes_back_whole_and_leaves_no_file(tmp_path):
    array = np.arange(6, dtype=np.int16).reshape(2, 3)[:, ::-1]
    back = decode(encode({"array": array, "classes": TISSUES, "text": "é\n", "n": np.int64(3)}, tmp_path), tmp_path)
    assert np.array_equal(back.pop("array"), array) and not any(tmp_path.iterdir())
    assert back == {"classes": list(TISSUES), "text": "é\n", "n": 3}


def test_joined_classes_keep_their_values_where_they_can():
    more = [LabelClass(value, name, name, (0, 0, 0)) for value, name in [(1, "fat"), (2, "cyst"), (9, "metal")]]
    assert [(each.value, each.name) for each in joined(TISSUES, more)[5:]] == [(6, "bone"), (7, "cyst"), (9, "metal")]


def test_the_worker_refuses_reports_faults_goes_on_and_cleans_up(lib, tmp_path):
    worker = lib.worker.Worker()

    def call(operation, **arguments):
        return worker.submit(worker.call(operation, **arguments)).wait()

    (tmp_path / "bad.cttissue").write_text("no model")
    with pytest.raises(InputError, match="damaged"):
        call("models.classes", job="tissues", model=tmp_path / "bad.cttissue")
    with pytest.raises(lib.worker.WorkerError, match="TypeError"):
        call("models.classes")
    abandoned = worker.submit(worker.call("models.classes", job="tissues", model="default"))
    abandoned.poll()
    abandoned.cancel()
    assert call("models.classes", job="tissues", model=None) == []
    process = worker.process
    process.stdin.close()  # As when Slicer crashes.
    assert process.wait(30) == 0 and not worker.folder.exists()
    assert call("models.classes", job="tissues", model="default") == list(TISSUES)
    worker.stop()


def test_after_the_rehearsal_retraining_imports_and_compiles_nothing(tmp_path):
    script = """
import gc, sys, numba, numpy
from cttissue.classes import TISSUES
from cttissue.imaging.phantom import torso_phantom
from cttissue.progress import silent
from cttissue.worker import scans

def loaded():
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return len(sys.modules), sum(len(each.signatures) for each in kernels)

volume = torso_phantom((30, 2, 2)).volume
scans.load(silent, volume.hu, {}, None, volume.affine)
labels, slices = scans.label(silent, "tissues", "default", TISSUES, [5])
scans.rehearse(silent, "tissues")
before = loaded()
scans.retrain(silent, "tissues", "default", TISSUES, slices, numpy.where(labels == 2, 4, labels), sys.argv[1])
scans.label(silent, "tissues", sys.argv[1], TISSUES, slices)
assert loaded() == before
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "new.cttissue"], check=True, cwd=ROOT)


def test_apply_gives_what_the_library_gives(lib, volume, phantom):
    import cttissue

    expected = cttissue.label_tissues(phantom.volume)
    labelmap = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    logic = lib.TissueClassifier.TissueClassifierLogic()
    result = logic.apply(volume, labelmap)
    assert np.array_equal(slicer.util.arrayFromVolume(labelmap), expected.labels)
    assert result.values == expected.table and result.table.GetNumberOfRows() == 6
    assert np.array_equal(mask(logic.apply(volume).output, "bone", volume), expected.labels == 6)


def test_a_loop_over_100_volumes_leaks_no_nodes_processes_files_or_memory(lib, phantom):
    logic, worker, measures = lib.TissueClassifier.TissueClassifierLogic(), lib.worker.WORKER, []
    small = type(phantom.volume).from_array(phantom.volume.hu[30:32], phantom.volume.affine)
    for index in range(100):
        volume = add_volume(small)
        slicer.util.arrayFromVolume(volume)[0, 0, 0] -= index
        result = type(logic)().apply(volume)
        for node in result.output, volume:
            lib.nodes.remove(node)
        if index == 20:
            tracemalloc.start()
        if index in (20, 99):
            gc.collect()
            counts = slicer.mrmlScene.GetNumberOfNodes(), psutil.Process().children(), sorted(worker.folder.iterdir())
            sizes = psutil.Process().memory_info().rss, psutil.Process(worker.process.pid).memory_info().rss
            measures.append((counts, np.array([*sizes, tracemalloc.get_traced_memory()[0]])))
    tracemalloc.stop()
    assert measures[0][0] == measures[1][0]
    one_volume_a_turn = 79 * small.hu.nbytes
    assert (measures[1][1] - measures[0][1] < [one_volume_a_turn / 2, one_volume_a_turn / 2, 200_000]).all()

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from cttissue import InputError, train_l3
from cttissue.classes import COMPOSITION
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.l3.corrected import check_labels, painted_slices


@pytest.fixture(scope="module")
def l3():
    phantom = torso_phantom((29.0, 2.0, 2.0))
    k = round(phantom.levels["L3"])
    return phantom.composition[k], phantom.volume.hu[k], phantom.tissues[k] > 0


def test_every_renumbering_is_refused(l3):
    labels, hu, body = l3
    same, *others = permutations((1, 2, 3, 4))
    check_labels(np.array([0, *same], np.uint8)[labels], hu, body)
    without_sat = (1, 0, 2, 3), (1, 0, 2, 0)
    for order in *others, (1, 7, 5, 2), *without_sat:
        with pytest.raises(InputError, match="Number the classes"):
            check_labels(np.array([0, *order], np.uint8)[labels], hu, body)


def test_a_stray_stroke_is_not_a_labelled_slice(l3):
    labels = np.zeros((4, *l3[0].shape), np.uint8)
    with pytest.raises(InputError, match="empty"):
        painted_slices(labels)
    labels[0], labels[1] = 255, l3[0]
    assert painted_slices(labels) == ([1], False)
    labels[2, 50:60, 50:60] = 1
    assert painted_slices(labels) == ([1], True)


@pytest.mark.parametrize(("values", "cause"), [([0, 1, 3, 2, 4], "swapped"), ([0, 1, 0, 0, 0], "no subcutaneous")])
def test_labels_that_would_spoil_a_model_are_refused(tmp_path, values, cause):
    made = torso_phantom((6.0, 2.0, 2.0))
    slab = replace(made.volume, hu=made.volume.hu[29:30])
    write_scan(slab, tmp_path / "ct.nii")
    write_labels(np.uint8(values)[made.composition[29:30]], slab, tmp_path / "composition.nii", COMPOSITION)
    with pytest.raises(InputError, match=cause):
        train_l3(tmp_path, tmp_path / "mine", base="default")

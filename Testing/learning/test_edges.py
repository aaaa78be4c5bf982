import numpy as np

from cttissue.classes import UNLABELLED
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.learning.modelfile import load_model
from cttissue.learning.networks import edges
from cttissue.learning.segmenter import Segmenter


def test_the_forest_learns_most_from_doubt_and_nothing_from_an_organ_labelled_as_blood():
    phantom, network = torso_phantom(), Segmenter(load_model(None, "tissues")).network
    k = int((phantom.tissues == edges.ORGAN).sum((1, 2)).argmax())
    labels = np.full_like(phantom.tissues, UNLABELLED)
    labels[k] = np.where(phantom.tissues[k] == edges.ORGAN, edges.BLOOD, phantom.tissues[k])
    scan = Scan(phantom.volume)
    every, values = edges.sample_scan(scan, labels, network, "tissues", 10**9)
    some, _ = edges.sample_scan(scan, labels, network, "tissues", 1000)
    assert (values == edges.BLOOD).sum() < 0.3 * (labels == edges.BLOOD).sum()
    assert 900 < len(some) < 1100
    assert (some[:, :7].max(1) <= edges.SURE).mean() > 1.5 * (every[:, :7].max(1) <= edges.SURE).mean()

import json

import numpy as np
import pytest
import torch

import cttissue
from cttissue.classes import COMPOSITION, TISSUES, UNLABELLED
from cttissue.features.network import Network
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.l3 import level_training
from cttissue.learning import compartments
from cttissue.learning.cases import find_cases, folds
from cttissue.learning.networks import folds as by_fold
from cttissue.learning.networks import recipe, segmentation, trainer


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for seed in range(3):
        phantom, folder = torso_phantom((12, 3, 3), seed=seed), root / f"case{seed}"
        folder.mkdir()
        write_scan(phantom.volume, folder / "ct.nii.gz")
        for name, labels, classes in (
            ("tissues", phantom.tissues, TISSUES),
            ("composition", phantom.composition, COMPOSITION),
        ):
            sparse = np.full_like(labels, UNLABELLED)
            sparse[14::14] = labels[14::14]
            write_labels(sparse, phantom.volume, folder / f"{name}.nii.gz", classes)
        (folder / "levels.json").write_text(json.dumps({"slice": phantom.levels}))
    return root


def test_a_model_trained_from_scratch_labels_its_cases(cases, tmp_path):
    cttissue.train_tissues(cases, tmp_path / "mine", steps=2)
    assert cttissue.evaluate_tissues(cases, model=tmp_path / "mine").pooled["fat"]["dice"] > 0.9
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_an_l3_model_from_few_scans_keeps_the_shipped_level_finder(cases, tmp_path):
    model = cttissue.train_l3(cases, tmp_path / "mine", steps=1)
    assert model.summary["level_finder"] == "shipped"
    assert cttissue.measure_l3(torso_phantom().volume, model=tmp_path / "mine").status == "ok"


def test_one_patient_is_too_few(cases, tmp_path):
    with pytest.raises(cttissue.InputError, match="--base default"):
        cttissue.train_tissues(cases / "case0", tmp_path / "mine")


def test_no_network_of_a_fold_sees_that_fold():
    def train(network, examples, steps, **_):
        network.seen = getattr(network, "seen", b"") + bytes(examples)
        return network.seen

    networks = by_fold.train_by_fold(train, torch.nn.Identity(), [(n % 3, n) for n in range(6)], 1)
    assert [set(seen) for seen in networks.by_fold] == [{1, 2, 4, 5}, {0, 2, 3, 5}, {0, 1, 3, 4}]
    assert set(networks.final) == set(range(6))


def test_a_patients_scans_share_a_fold(data):
    cases = find_cases(data / "trunk")
    assert len({fold for case, fold in zip(cases, folds(cases), strict=True) if case.name.startswith("kits")}) == 1


def test_stopped_training_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    def loss(network, rng):
        x = torch.from_numpy(rng.normal(size=(4, 16, 2, 2))).float()
        return (network(x) - x).square().mean()

    def stop(fraction, _):
        if fraction > 0.5:
            raise KeyboardInterrupt

    def new():
        torch.manual_seed(0)
        return torch.nn.Conv2d(16, 16, 1)

    monkeypatch.setattr(trainer, "CHECKPOINT_STEPS", 50)
    whole, resumed = new(), new()
    trainer.fit(whole, loss, 300, rate=0.05)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(new(), loss, 300, rate=0.05, checkpoint=tmp_path / "state", progress=stop)
    trainer.fit(resumed, loss, 300, rate=0.05, checkpoint=tmp_path / "state")
    assert torch.equal(whole.weight, resumed.weight)
    assert torch.allclose(whole.weight[..., 0, 0], torch.eye(16), atol=0.05)


@pytest.mark.parametrize("paper", [False, True])
def test_onnx_gives_torchs_answers_at_any_size(cases, paper):
    network = segmentation.new_network(paper=paper)
    onnx = segmentation.train(network, [example for _, example in recipe.slice_examples(find_cases(cases)[:1])], 1)
    hu = np.random.default_rng(0).normal(0, 200, (1, 3, 48, 80)).astype(np.float32)
    expected = network(torch.from_numpy(hu))[:, :7].softmax(1).permute(0, 2, 3, 1).detach().numpy()
    assert np.allclose(Network(onnx)(hu)[..., :7], expected, atol=1e-4)


def test_the_level_network_trains_and_levels_out_of_order_are_refused(cases):
    examples = [example for _, example in level_training.spine_examples(find_cases(cases)[:1])]
    onnx = level_training.train(level_training.new_network(), examples, 2)
    assert np.isfinite(Network(onnx)(np.zeros((1, 5, 80, 96), np.float32))).all()
    with pytest.raises(cttissue.InputError, match="from the feet"):
        level_training.example(Scan(find_cases(cases)[0].volume()), {"L3": 5, "L4": 9})


def test_every_possible_compartment_gives_the_labels_back():
    phantom = torso_phantom((40, 3, 3))
    hu, composition = phantom.volume.hu, phantom.composition
    possible = compartments.possible_compartments(hu, phantom.tissues, composition)
    agreeing = sum((possible >> bit & 1) & (compartments.cut(bit, hu) == composition) for bit in range(4))
    assert (agreeing == np.bitwise_count(possible)).all()
    assert (possible[composition == 1] == 1 << compartments.WALL).all()


def test_bowel_content_as_light_as_fat_may_lie_outside_the_cavity_and_an_organ_may_not():
    possible = compartments.possible_compartments(np.array([-100, 60]), np.array([4, 4]), np.full(2, UNLABELLED))
    assert possible.tolist() == [1 << compartments.CAVITY | 1 << compartments.OTHER, 1 << compartments.CAVITY]

import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier

import cttissue
from cttissue.classes import COMPOSITION, TISSUES, UNLABELLED
from cttissue.cli import main
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.l3 import classifier
from cttissue.l3 import paper as l3_paper
from cttissue.l3.level import find_levels
from cttissue.learning.cases import find_cases
from cttissue.learning.compartments import NetworkCut
from cttissue.learning.corrections import least_certain_slice
from cttissue.learning.forest import Forest
from cttissue.learning.modelfile import load_model
from cttissue.learning.networks.trainer import export
from cttissue.learning.overlay import Overlay
from cttissue.learning.segmenter import Segmenter, network_stage
from cttissue.tissues import experiments, paper
from cttissue.tissues.paper import Sample


def phantom(seed):
    return torso_phantom((8, 2, 2), size=0.5, seed=seed)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for seed in range(2):
        torso, folder = phantom(seed), root / f"case{seed}"
        folder.mkdir()
        write_scan(torso.volume, folder / "ct.nii.gz")
        slices = [round(torso.levels[name]) for name in ("L3", "L1", "T10")]
        for name, classes in ("tissues", TISSUES), ("composition", COMPOSITION):
            sparse = np.full_like(torso.tissues, UNLABELLED)
            sparse[slices] = getattr(torso, name)[slices]
            write_labels(sparse, torso.volume, folder / f"{name}.nii.gz", classes)
        (folder / "levels.json").write_text(json.dumps({"slice": torso.levels}))
    return root


@pytest.fixture
def narrow_vgg(monkeypatch):
    monkeypatch.setattr(l3_paper.Vgg11, "BLOCKS", ((4,), (4,), (4, 4), (4, 4), (4, 4)))
    monkeypatch.setattr(l3_paper.Vgg11, "HIDDEN", 8)


def test_the_tissue_recipe_needs_no_torch_and_labels_another_torso(cases, tmp_path):
    code = (
        "import sys, cttissue.cli, cttissue.tissues.paper as paper; paper.PER_CLASS = 150;"
        "sys.exit(cttissue.cli.main() or 'torch' in sys.modules)"
    )
    command = ["train", "tissues", cases, "-o", tmp_path / "mine", "--recipe", "paper"]
    subprocess.run([sys.executable, "-c", code, *command], check=True)
    model, unseen = load_model(tmp_path / "mine", "tissues"), phantom(5)
    segmenter, scan, k = Segmenter(model), Scan(unseen.volume), round(unseen.levels["L2"])
    first, second = segmenter.forest.first, segmenter.forest.second
    assert len(first.roots) == len(second.roots) == 100 and second.classes.tolist() == [0, 5, 6]
    assert set(first.features) < set(paper.NAMES_2D) and paper.SPATIAL in second.features
    body = unseen.tissues[k] > 0
    assert (segmenter.label(scan, [k])[0] == unseen.tissues[k])[body].mean() > 0.85
    assert least_certain_slice(model, scan, [k]) == k


def test_the_second_forest_is_laid_over_the_first():
    def forest(name, labels):
        fitted = RandomForestClassifier(3, bootstrap=False).fit([[0], [1], [2]], labels)
        return Forest.from_sklearn(fitted, [name])

    first, second = forest("a", [2, 5, 6]), forest("b", [0, 5, 6])
    assert Overlay(first, second).predict(np.array([[0, 0], [0, 1], [1, 2], [2, 0]])).tolist() == [2, 5, 6, 6]
    with pytest.raises(ValueError, match="classes that the first lacks"):
        Overlay(second, first)


def test_the_experiments_write_a_table_and_a_plot_each(cases, tmp_path, monkeypatch):
    grow_trees = paper.grow_trees
    monkeypatch.setattr(paper, "grow_trees", lambda sample, names, trees=100: grow_trees(sample, names, trees // 10))
    assert main(["experiments", str(cases), "-o", str(tmp_path), "--per-class", "60"]) == 0
    names = ["features", "groups", "levels", "spatial", "stages", "trees"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"{n}.{end}" for n in names for end in ("csv", "png")]
    stages = list(csv.DictReader((tmp_path / "stages.csv").read_text("utf-8-sig").splitlines()))
    assert float(stages[0]["fat"]) > 0.8 and stages[1]["fat"] == "" and float(stages[1]["bone"]) > 0.5


def test_out_of_bag_error_and_weighted_dice():
    rows = np.random.default_rng(0).normal(size=(300, len(paper.NAMES))).astype(np.float32)
    sample, names = Sample(rows, np.uint8(1) + (rows[:, 0] > rows[:, -1]), np.ones(300)), paper.NAMES[:3]
    reference = RandomForestClassifier(50, criterion="entropy", max_features=3, oob_score=True, random_state=0)
    error = 1 - reference.fit(rows[:, :3], sample.labels).oob_score_
    assert experiments.out_of_bag(sample, names)[4] == {"trees": 50, "out_of_bag_error": pytest.approx(error)}

    sure = paper.grow_forest(replace(sample, labels=np.uint8(1) + (rows[:, 0] > 0)), names[:1])
    three = np.array([[-1], [1], [1]]) * np.ones(len(paper.NAMES))
    scores = experiments.dice(sure, Sample(three, np.array([1, 1, 2]), np.array([10, 5, 20])))
    assert (scores["lung"], scores["fat"], scores["bone"]) == (20 / 25, 40 / 45, None)


def test_the_sets_of_levels_are_the_papers():
    levels = {name: -10.0 * index for index, name in enumerate(experiments.VERTEBRAE)}
    sets = {
        name: experiments.level_set(levels, levels[name] + 2) for name in ("T1", "T4", "T7", "T10", "L1", "L4", "S1")
    }
    assert "".join(sets.values()) == "BABABAB" and experiments.level_set({}, 3) is None


def test_vgg11_has_torchvisions_layers():
    with torch.device("meta"):
        weights = l3_paper.Vgg11().state_dict()
    layers = [f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)] + ["classifier.0", "classifier.3", "last"]
    assert list(weights) == [f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")]
    assert sum(weight.numel() for weight in weights.values()) == 132_863_336 - 998 * 4097  # with 1000 classes


def test_imagenet_weights_are_loaded_and_other_files_refused(narrow_vgg, tmp_path):
    weights = {name.replace("last", "classifier.6"): w + 1 for name, w in l3_paper.Vgg11().state_dict().items()}
    torch.save(weights, tmp_path / "vgg11.pth")
    assert l3_paper.new_classifier(tmp_path / "vgg11.pth").features[18].weight.equal(weights["features.18.weight"])
    (tmp_path / "text.pth").write_text("no weights")
    for name in "text.pth", "absent.pth":
        with pytest.raises(cttissue.InputError, match="weights of VGG-11"):
            l3_paper.new_classifier(tmp_path / name)


def test_the_l3_recipe_gives_a_model_with_no_forest(narrow_vgg, cases, tmp_path):
    model, torso = cttissue.train_l3(cases, tmp_path / "mine", recipe="paper", steps=1), phantom(0)
    assert [stage.type for stage in model.stages] == ["network", "network"]
    assert len(l3_paper.classifier_examples(find_cases(cases))[1]) == 2
    assert cttissue.measure_l3(torso.volume, model=tmp_path / "mine", slice=11).status == "ok"
    with pytest.raises(cttissue.InputError, match="L3 alone"):
        cttissue.measure_l3(torso.volume, model=model, level="L1")


def test_the_likeliest_slice_is_l3():
    class Metal(torch.nn.Module):
        def forward(self, hu):
            chance = hu.amax((1, 2, 3)) / 3000
            return torch.stack([1 - chance, chance], 1)

    stage = replace(network_stage(export(Metal(), 1), "levels"), settings=classifier.CLASSIFIER)
    model, volume = replace(load_model(None, "l3"), stages=(stage,)), phantom(0).volume
    assert find_levels(Scan(volume), model).slices == {}
    volume.hu[4, 40:46, 40:46], volume.hu[9, 40:46, 40:46] = 2000, 2700
    spine = find_levels(Scan(volume), model)
    assert (spine.slices, spine.confidence) == ({"L3": 9}, pytest.approx(0.9))


def test_with_no_forest_the_likeliest_compartment_is_cut_by_hu():
    wall, under_skin, cavity = [0, 200, 55, 0], [0, 55, 200, 0], [0, 0, 0, 255]
    rows = np.array([[40, *wall], [-80, *wall], [-80, *under_skin], [-80, *cavity], [-40, *cavity], [40, *cavity]])
    assert NetworkCut().predict(rows).tolist() == NetworkCut().votes(rows).argmax(1).tolist() == [1, 4, 2, 3, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train tissues --recipe paper --base default", "keeps the base's"),
        ("train l3 --recipe paper-thresholds", "no recipe"),
        ("train tissues --recipe paper --steps 5", "trains no network"),
        ("train l3 --weights vgg11.pth", "--recipe paper"),
        ("train tissues --recipe paper --weights vgg11.pth", "train l3"),
        ("experiments --per-class 0", "voxels a class"),
        ("experiments", "two or more patients"),
    ],
)
def test_refusals(arguments, cause, cases, tmp_path, capsys):
    assert main([*arguments.split(), str(cases / "case0"), "-o", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

import cttissue
from cttissue.classes import COMPOSITION, TISSUES, LabelClass
from cttissue.cli import main
from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.l3.analysis import analyse_l3
from cttissue.learning.cases import find_cases
from cttissue.learning.corrections import least_certain_slice, retrain, without_corrections
from cttissue.learning.corrector import Examples
from cttissue.learning.lessons import EDIT, Lessons
from cttissue.learning.metrics import mean_of, overlaps
from cttissue.learning.modelfile import load_model
from cttissue.learning.segmenter import Segmenter
from cttissue.learning.strokes import telling_slices

SPACING = (8.0, 2.0, 2.0)
FAT, MUSCLE, ORGAN, BLOOD, BONE = 2, 3, 4, 5, 6
KIDNEY, AORTA = LabelClass(7, "kidney", "Kidney", (1, 2, 3)), LabelClass(8, "aorta", "Aorta", (3, 2, 1))


class Patient:
    def __init__(self, seed, fat_mm):
        phantom = torso_phantom(SPACING, seed=seed, fat_mm=fat_mm)
        self.volume, self.tissues, self.composition = phantom.volume, phantom.tissues, phantom.composition
        self.scan, self.k = Scan(phantom.volume), round(phantom.levels["L2"])
        self.kidneys = (self.tissues == ORGAN) & (ndimage.uniform_filter(self.volume.hu, (1, 3, 3)) > 145)

    def edits(self, plane=255):
        edits = np.full(self.tissues.shape, 255, np.uint8)
        edits[self.k] = plane
        return edits

    def strokes(self, mask, value, count=2):
        """A dab in the middle of each of the largest parts of a mask."""
        parts, _ = ndimage.label(mask[self.k])
        plane = np.full(parts.shape, 255, np.uint8)
        for part in np.argsort(-np.bincount(parts.ravel())[1:])[:count] + 1:
            depth = ndimage.distance_transform_edt(parts == part)
            y, x = np.unravel_index(depth.argmax(), depth.shape)
            plane[y - 2 : y + 3, x - 2 : x + 3] = value
        return self.edits(np.where(mask[self.k], plane, 255))

    def label(self, model, offset=0):
        return Segmenter(model).label(self.scan, [self.k + offset])[0]


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def lessons(model):
    return Lessons.from_stage(model.stage("lessons"))


@pytest.fixture(scope="module")
def first():
    return Patient(0, 20)


@pytest.fixture(scope="module")
def second():
    return Patient(1, 28)


@pytest.fixture(scope="module")
def base():
    return load_model(None, "tissues")


@pytest.fixture(scope="module")
def kidney_model(base, first):
    return retrain(base, first.scan, first.strokes(first.kidneys, KIDNEY.value), (*TISSUES, KIDNEY))


def test_two_dabs_teach_a_class_for_nearby_slices_and_the_next_scan(kidney_model, first, second):
    for patient, offset in ((first, 0), (first, 1), (second, 0)):
        assert dice(patient.label(kidney_model, offset) == KIDNEY.value, patient.kidneys[patient.k + offset]) > 0.6


def test_an_added_class_only_subdivides_what_it_was_painted_over(kidney_model, base, first, second):
    painted_over = first.label(base)[first.strokes(first.kidneys, 0)[first.k] == 0]
    before, after = second.label(base), second.label(kidney_model)
    assert set(after[after != before]) == {KIDNEY.value}
    assert set(before[after != before]) <= set(painted_over)
    assert np.array_equal(Segmenter(kidney_model, TISSUES).label(second.scan, [second.k])[0], before)


def test_a_stroke_of_the_old_label_takes_an_overshoot_back(base, first):
    left = np.arange(first.kidneys.shape[2]) > first.kidneys.shape[2] // 2
    edits = first.strokes(first.kidneys & left, KIDNEY.value, 1)
    edits[first.k] = np.where(
        first.strokes(first.kidneys & ~left, 0, 1)[first.k] == 0, first.label(base), edits[first.k]
    )
    taken = first.label(retrain(base, first.scan, edits, (*TISSUES, KIDNEY))) == KIDNEY.value
    assert dice(taken, (first.kidneys & left)[first.k]) > 0.6
    assert not (taken & first.kidneys[first.k] & ~left).any()


def test_the_file_keeps_the_base_and_gives_the_same_labels(kidney_model, base, second, tmp_path):
    kidney_model.save(tmp_path / "m")
    loaded = load_model(tmp_path / "m", "tissues")
    assert np.array_equal(second.label(loaded), second.label(kidney_model))
    assert without_corrections(loaded).identity == base.identity == load_model(None, "tissues").identity


def test_retraining_a_scan_replaces_what_it_taught(kidney_model, base, first):
    same = retrain(kidney_model, Scan(first.volume), first.strokes(first.kidneys, KIDNEY.value))
    assert same.identity == kidney_model.identity
    undone = retrain(kidney_model, first.scan, first.edits(first.label(base)))
    assert np.array_equal(first.label(undone, 1), first.label(base, 1))


def test_corrections_build_up_over_scans(kidney_model, first, second):
    vessels = (second.tissues == BLOOD) & ~second.kidneys
    edits = second.edits(np.where(vessels[second.k], AORTA.value, 255))
    model = retrain(kidney_model, second.scan, edits, [AORTA])
    labels = first.label(model, 1)
    assert model.summary["corrections"]["scans"] == 2
    assert dice(labels == KIDNEY.value, first.kidneys[first.k + 1]) > 0.6
    assert dice(labels == AORTA.value, first.tissues[first.k + 1] == BLOOD) > 0.6


def test_rows_do_not_say_where_the_scan_lay_or_whose_it_was(kidney_model, base, first):
    affine = first.volume.affine + np.outer([50, -80, 900, 0], [0, 0, 0, 1])
    other = replace(first.volume, affine=affine, own_affine=affine, info=replace(first.volume.info, series="Doe^Jane"))
    model = retrain(base, Scan(other), first.strokes(first.kidneys, KIDNEY.value), (*TISSUES, KIDNEY))
    assert model.identity == kidney_model.identity


def test_thinning_bounds_the_rows_and_keeps_their_area(kidney_model):
    one = lessons(kidney_model)
    many = Lessons.join([replace(one, scan=np.full_like(one.scan, n)) for n in range(20)])
    thin = many.thinned()
    assert len(thin.was) < 3 * len(one.was)
    assert thin.area_mm2[thin.kind >= EDIT].sum() == pytest.approx(many.area_mm2[many.kind >= EDIT].sum(), rel=0.1)


def test_strokes_overrule_the_body_mask(base, first):
    hu, block = first.volume.hu.copy(), np.s_[4:12, 4:20]
    hu[:, *block] = 400
    scan, edits = Scan(replace(first.volume, hu=hu)), first.edits()
    assert not Segmenter(base).label(scan, [first.k])[0][block].any()
    edits[first.k, 6:10, 8:14] = BONE
    labels = Segmenter(retrain(base, scan, edits)).label(scan, [first.k + 3])[0]
    assert (labels[block] == BONE).mean() > 0.8
    labels[2:14, 2:22] = 0
    assert np.array_equal(labels, first.label(base, 3))


def test_a_model_from_strokes_alone(first, second):
    edits = np.min([first.strokes(first.tissues == value, value, 4) for value in (FAT, MUSCLE, BONE)], 0)
    model = retrain(None, first.scan, edits, [TISSUES[value - 1] for value in (FAT, MUSCLE, BONE)])
    labels, truth = second.label(model), second.tissues[second.k]
    assert not any(stage.type == "network" for stage in model.stages)
    assert dice(labels == FAT, truth == FAT) > 0.8
    assert (labels[truth == MUSCLE] == MUSCLE).mean() > 0.6
    assert (labels[truth == 0] == 0).mean() > 0.9
    with pytest.raises(InputError, match="second class"):
        retrain(None, first.scan, first.strokes(first.tissues == FAT, FAT), TISSUES)


def test_an_added_class_at_l3_is_reported_and_leaves_the_muscle_area_alone(first):
    base, back = load_model(None, "l3"), LabelClass(5, "back", "Back muscles", (1, 2, 3))
    behind = (first.composition == 1) & (np.arange(first.tissues.shape[1]) > 0.65 * first.tissues.shape[1])[:, None]
    model = retrain(base, first.scan, first.edits(np.where(behind[first.k], 5, first.label(base))), [back])
    before, after = (analyse_l3(first.scan, model=each, slice=first.k) for each in (base, model))
    assert after.measures == before.measures
    assert after.to_json()["added_back_cm2"] == pytest.approx(behind[first.k].sum() * 0.04, rel=0.2)


def test_a_brush_over_pixels_outside_its_range_teaches_nothing_of_them(first):
    base = load_model(None, "l3")
    fat = (first.volume.hu[first.k] < -30) & (first.label(base) == COMPOSITION[1].value)
    model = retrain(base, first.scan, first.edits(np.where(fat, COMPOSITION[0].value, 255)))
    assert np.array_equal(first.label(model), first.label(base))


def test_the_least_certain_slice_is_the_one_unlike_any_scan(base, first):
    hu = first.volume.hu.copy()
    hu[30][first.tissues[30] > 0] = np.random.default_rng(0).normal(20, 120, hu[30].shape)[first.tissues[30] > 0]
    scan = Scan(replace(first.volume, hu=hu))
    assert least_certain_slice(base, scan, [10, 20, 30, 40]) == 30
    assert least_certain_slice(base, scan, [10, 40]) in (10, 40)


@pytest.mark.parametrize(
    ("change", "classes", "words"),
    [
        (lambda edits: edits, TISSUES, "nothing to learn"),
        (lambda edits: edits[1:], TISSUES, "as the scan"),
        (lambda edits: np.full_like(edits, 9), TISSUES, "value 9"),
        (np.zeros_like, [replace(KIDNEY, value=2)], "cannot have the value 2"),
    ],
)
def test_bad_edits_are_refused(base, first, change, classes, words):
    with pytest.raises(InputError, match=words):
        retrain(base, first.scan, change(first.edits()), classes)


@pytest.mark.parametrize(("role", "array"), [("corrections", "example_reach"), ("lessons", "was")])
def test_damaged_corrections_are_refused(kidney_model, first, role, array):
    stage = kidney_model.stage(role)
    broken = replace(stage, arrays=stage.arrays | {array: stage.arrays[array][1:]})
    model = replace(kidney_model, stages=tuple(broken if each is stage else each for each in kidney_model.stages))
    with pytest.raises(InputError, match="damaged"):
        first.label(model)
        retrain(model, first.scan, first.edits(0))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_vouching_agrees_with_all_pairwise_distances(seed):
    rng = np.random.default_rng(seed)
    rows, own = (rng.normal(size=(count, 3)).astype("f4") for count in (50, 9))
    was, now = rng.integers(0, 2, (2, 59), np.uint8)
    reach, units = rng.uniform(0, 2, 9).astype("f4"), rng.uniform(0.5, 2, 3).astype("f4")
    same = (was[9:, None] == was[:9]) & (now[9:, None] == now[:9])
    expected = (same & (cdist(rows / units, own / units) <= reach)).any(1)
    assert np.array_equal(Examples(own, was[:9], now[:9], reach, units).vouch(rows, was[9:], now[9:]), expected)


def test_a_small_stroke_is_not_lost_among_many_edited_slices():
    edits = np.full((300, 4, 4), 255, np.uint8)
    edits[:, 0], edits[137, 2, 2] = 1, 2
    assert 137 in telling_slices(edits) and len(telling_slices(edits)) < 20


def write_case(folder, patient, name, labels, classes=TISSUES):
    (folder / "a").mkdir(parents=True)
    write_scan(patient.volume, folder / "a" / "ct.nii.gz")
    write_labels(labels, patient.volume, folder / "a" / name, classes)


@pytest.mark.parametrize("name", ["tissues.nii.gz", "tissues.seg.nrrd"])
def test_the_command_finds_the_one_corrected_slice_of_a_whole_result(base, first, second, tmp_path, name):
    labels = Segmenter(base).label(first.scan)
    labels[first.k][first.kidneys[first.k]] = KIDNEY.value
    write_case(tmp_path, first, name, labels, (*TISSUES, KIDNEY))
    if name.endswith(".gz"):
        (tmp_path / "classes.json").write_text(json.dumps({"7": "Kidney"}), encoding="utf-8-sig")
    assert main(["train", "tissues", str(tmp_path), "--base", "default", "-o", str(tmp_path / "mine.cttissue")]) == 0
    model = load_model(tmp_path / "mine.cttissue", "tissues")
    assert (model.name, model.classes[-1].name) == ("mine", "kidney")
    assert dice(second.label(model) == KIDNEY.value, second.kidneys[second.k]) > 0.6


def test_the_empty_slices_of_an_l3_result_are_not_corrections(first, second, tmp_path):
    base, labels = load_model(None, "l3"), np.zeros_like(first.tissues)
    labels[first.k] = first.label(base)
    write_case(tmp_path, first, "composition.nii.gz", labels, COMPOSITION)
    model = cttissue.train_l3(tmp_path, tmp_path / "m", base="default")
    assert np.array_equal(second.label(model, 3), second.label(base, 3))
    assert model.stage("levels")


def test_bad_cases_are_refused(first, tmp_path):
    strokes = first.strokes(first.kidneys, BLOOD)
    write_case(tmp_path, first, "tissues.nii.gz", np.where(strokes == 255, 0, strokes))
    for listed, words in (("{}", "value 255"), ('{"3": "Spleen"}', "free one"), ("[7]", "Write it as")):
        (tmp_path / "classes.json").write_text(listed)
        with pytest.raises(InputError, match=words):
            cttissue.train_tissues(tmp_path, tmp_path / "m", base="default")
    assert not (tmp_path / "m").exists()


def test_real_corrections_cost_another_patient_under_a_hundredth(data, base):
    cases = {case.name: case for case in find_cases(data / "trunk")}
    taught, other = (Scan(cases[name].volume()) for name in ("c3l-00189", "hcc-011"))
    model = retrain(base, taught, cases["c3l-00189"].labels("tissues", taught.volume))
    truth = cases["hcc-011"].labels("tissues", other.volume)[[2, 22]]
    before, after = (
        mean_of(o.scores()["dice"] for o in overlaps(truth, Segmenter(each).label(other, [2, 22]), TISSUES).values())
        for each in (base, model)
    )
    assert after > before - 0.01


def test_more_dabs_on_a_noisy_liver_find_more_of_it(data):
    case = find_cases(data / "trunk" / "ccth-a01")[0]
    scan, label = Scan(case.volume()), LabelClass(7, "liver", "Liver", (0, 0, 0))
    liver = sitk.GetArrayFromImage(sitk.ReadImage(case.folder / "organs.nii.gz")) == 1
    edits, found = np.full(liver.shape, 255, np.uint8), []
    for slices in ([198], [180, 186, 192, 204, 210]):
        for k in slices:
            depth = ndimage.distance_transform_edt(liver[k])
            row, column = np.unravel_index(depth.argmax(), depth.shape)
            edits[k, row - 3 : row + 4, column - 3 : column + 4] = label.value
        answer = Segmenter(retrain("default", scan, edits, [label])).label(scan, [189, 201])
        found.append((answer[liver[[189, 201]]] == label.value).mean())
    assert found[1] > max(found[0], 0.7), found

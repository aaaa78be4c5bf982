import shutil

import pytest
import skimage.data

from cttissue import InputError, WindowClassifier, classify_windows, learn_windows, train_window


def windows(model, *pictures):
    classifier = WindowClassifier(model)
    return [classifier.panels(picture)[0].window for picture in pictures]


@pytest.mark.parametrize(
    ("recipe", "other"), [(None, "soft_tissue"), ("paper", "not_bone"), ("paper-thresholds", "not_bone")]
)
def test_each_recipe_learns_without_the_held_out_figures(recipe, other, labelled, shown, tmp_path):
    model = train_window(labelled, tmp_path / "own.cttissue", recipe=recipe)
    assert len(model.summary["figures"]) == 24
    new = shown("bone", 0.33).rotate(5), shown("soft_tissue", 0.33).rotate(5), skimage.data.coffee()
    assert windows(tmp_path / "own.cttissue", *new) == ["bone", other, "not_ct"]


def test_corrections_add_up_can_be_taken_back_and_leave_the_rest(shown):
    soft, bone, photograph = shown("soft_tissue"), shown("bone"), skimage.data.camera()
    first = learn_windows(None, [(soft, "brain")])
    second = learn_windows(first, [(photograph, "Lung")])
    assert windows(second, soft, photograph, bone) == ["brain", "lung", "bone"]
    assert windows(learn_windows(second, [(soft, "not CT")]), soft, photograph, bone) == ["not_ct", "lung", "bone"]


def test_a_corrected_table_trains_on_top_of_the_shipped_model(shown, tmp_path):
    for window in ("bone", "soft_tissue"):
        shown(window).save(tmp_path / f"{window}.png")
    table = tmp_path / "answers.csv"
    classify_windows(tmp_path, table)
    as_a_spreadsheet_saves_it = table.read_text("utf-8").replace(",soft_tissue,", ", Brain ,").replace(",", ";")
    table.write_text(as_a_spreadsheet_saves_it, "utf-8")
    model = train_window(table, tmp_path / "own.cttissue", base="default")
    assert [row.window for row in classify_windows(tmp_path, model=model)] == ["bone", "brain"]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("", {}, "columns `file` and `window`"),
        ("file,window\na.png,liver", {}, "row 2: 'liver' is not a window"),
        ("file,window\nb.png,bone", {}, "There is no file"),
        ("file,window\nlabels.csv,bone", {"base": "default"}, "not a PNG"),
        ("file,window,left,top,right,bottom\na.png,bone,0,0,9,", {}, "not a box"),
        ("file,window,left,top,right,bottom\na.png,bone,0,0,9999,50", {"base": "default"}, "ends outside"),
        ("file,window\na.png,bone", {}, "fewer than two windows"),
        ("file,window\na.png,bone", {"recipe": "paper"}, "5 articles"),
        ("file,window\na.png,bone", {"recipe": "paper", "base": "default"}, "either the base or the recipe"),
        ("file,window\na.png,bone", {"recipe": "best"}, "no recipe"),
    ],
)
def test_bad_input_is_refused_with_its_cause(table, options, cause, labelled, tmp_path):
    shutil.copy(labelled / "train" / "0bone.png", tmp_path / "a.png")
    (tmp_path / "labels.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        train_window(tmp_path, tmp_path / "own.cttissue", **options)
    assert not (tmp_path / "own.cttissue").exists()


def test_held_out_figures_cannot_be_trained_on(labelled, tmp_path):
    with pytest.raises(InputError, match="scoring only"):
        train_window(labelled / "check", tmp_path / "own.cttissue")

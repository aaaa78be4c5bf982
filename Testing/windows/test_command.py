import csv
import io

import pytest
from PIL import Image

from cttissue.cli import main


def test_bad_files_get_a_row_and_the_rest_go_on(shown, tmp_path, capsys):
    folder = tmp_path / "figures é"
    (folder / "more").mkdir(parents=True)
    shown("bone").save(folder / "more" / "a.JPG")
    shown("bone").save(folder / "a.tif", save_all=True, append_images=[shown("lung")])
    Image.new("L", (99, 99)).save(folder / "blank.png")
    (folder / "cut.jpg").write_bytes((folder / "more" / "a.JPG").read_bytes()[:900])
    Image.new("1", (9500, 9500)).save(folder / "huge.png")
    for name in ("empty.png", "._hidden.png", "notes.txt"):
        (folder / name).touch()

    assert main(["window", str(folder), "-o", str(tmp_path / "table.csv"), "--draw", str(folder)]) == 0
    table = (tmp_path / "table.csv").read_text("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(table)))
    assert [(row["window"], row["status"]) for row in rows] == [
        ("bone", "ok"),
        ("not_ct", "not_ct"),
        ("", "unreadable"),
        ("", "unreadable"),
        ("", "too_large"),
        ("bone", "ok"),
    ]
    assert "first of 2 pages" in rows[0]["message"] and "80 million pixels" in rows[4]["message"]
    drawings = sorted(path.name for path in folder.glob("*.seen.png"))
    assert drawings == ["0001-a.seen.png", "0002-blank.seen.png", "0006-a.seen.png"]
    assert "cut.jpg" in capsys.readouterr().err

    assert main(["window", str(folder)]) == 0
    assert capsys.readouterr().out == table


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["absent.png"], "no file or folder"), (["empty"], "No figure"), (["a.png", "-o", "a.png"], "names a picture")],
)
def test_refusals(arguments, cause, shown, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    shown("bone").save("a.png")
    assert main(["window", *arguments]) == 2
    assert cause in capsys.readouterr().err

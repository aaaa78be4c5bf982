import csv

from cttissue.reports.tables import write_csv


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    rows = [{"scan": "=1+1", "hu": -95.5, "flags": ["a", "b"]}, {"scan": " @Zoë,\n", "hu": None, "-x": "-2"}]
    write_csv(tmp_path / "table.csv", rows, ["hu"])
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["hu", "scan", "flags", "'-x"],
            ["-95.5", "'=1+1", "a; b", ""],
            ["", "' @Zoë,\n", "", "'-2"],
        ]

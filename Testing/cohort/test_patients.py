"""The patients table, as people type and save it."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cttissue.cohort.cells import read_date, read_options
from cttissue.cohort.patients import match_patients
from cttissue.errors import InputError
from cttissue.imaging.finding import FoundScan, find_scans
from cttissue.imaging.writing import write_scan

FOLDER = Path("/data/cohort")
SCANS = [
    FoundScan(name, FOLDER / name, (), *identity)
    for name, *identity in [
        ("Müller/ct.nii.gz",),
        ("P7.nii.gz",),
        ("dicom/a", "00123", "2020-03-04", "0555"),
        ("dicom/b", "00123", "2020-04-03", "0556"),
        ("dicom/c", "456", "2021-12-25", None),
    ]
]
WOMAN = {"sex": "F", "age_years": 61, "height_cm": 165.5, "weight_kg": 70.2}


@pytest.fixture
def match(tmp_path):
    def run(text, scans=SCANS):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return match_patients(tmp_path / "table.csv", FOLDER, scans, run.remarks.append)

    run.remarks = []
    return run


@pytest.mark.parametrize(
    "text",
    [
        "scan,sex,age,height_cm,weight_kg\nMüller/ct.nii.gz,F,61,165.5,70.2",
        "\ufeffScan;Gender;Age (years);Height (m);Weight (kg)\r\nMüller\\ct.nii.gz;female;61;1,655;70,2\r\n;;;;\r\n",
        "Sarcopenia study, spring\n\n,Scan , Sex,Age at CT,Height [cm],Body weight\n,./müller/,f,61.0, 165.5 ,70.2 kg",
        'sep=;\nFile;PatientSex;PatientAge;PatientSize;PatientWeight\n"cohort/Mu\u0308ller/ct";Woman;061Y;1.655;70.2',
        "Patient ID\tSEX\tAge in months\tHeight in mm\tWeight, kg\tWeight loss\nMÜLLER\tF\t732\t1655\t70.2\t4",
        "scan,Sex (M/F),Age (at scan),Height (centimetres),Weight (kilos at CT)\nMüller,F,61,165.5,70.2",
        'scan,sex,age,Height (cm),weight\n/data/cohort/Müller/ct.nii.gz,F,61,"1,655",70.2\nTotal,,,,',
    ],
)
def test_each_spelling_gives_the_same_patient(match, text):
    assert match(text) == {"Müller/ct.nii.gz": WOMAN}


def test_xlsx_with_a_title_a_cover_sheet_real_dates_and_lost_zeros(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet()
    for row in [["Cohort"], [], ["MRN", "CT date", "Series", "Slice"], [123, datetime(2020, 4, 3, 9, 30), 4, 51.0]]:
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    assert match_patients(tmp_path / "table.xlsx", FOLDER, SCANS, print) == {"dicom/b": {"series": "4", "slice": 51}}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("id,date,sex\n123,20200304,M", "dicom/a"),
        ("id,date,sex\n123,43924,M", "dicom/b"),
        ("id,date,sex\n123,4 Mar 2020,M", "dicom/a"),
        ("id,date,sex\n123,03/04/2020,M\n9,25/12/2021,", "dicom/b"),
        ("id,date,sex\n123,03/04/2020,M\n9,12/25/2021,", "dicom/a"),
        ("id,Accession No.,sex\n123.0,556,M", "dicom/b"),
        ("id,sex\np7,M\n7,F", "P7.nii.gz"),
    ],
)
def test_a_patients_scans_are_told_apart(match, text, name):
    assert match(text) == {name: {"sex": "M"}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,sex\n123,M", r"row 2 \(123\): it fits 2 scans"),
        ("id,date\n123,03/04/2020", "YYYY-MM-DD"),
        ("id,date\n123,March 2020", "date `March 2020` cannot be read"),
        ("id,sex\n456,M\n456,F", "row 3 .* duplicate of row 2"),
        ("id,height\n456,69", "height `69` could be in cm, feet or inches"),
        ("id,height,weight\n456,170,165", "kg or pounds"),
        ("id,height (in),weight\n456,69,110", "kg or pounds"),
        ("id,height,weight\n,cm,lb\n456,180,120", "kg or pounds"),
        ("id,weight,unit\n456,120,lbs", "kg or pounds"),
        ("id,weight (stone)\n456,11", "is in `stone`"),
        ("id,sex,slice\n456,1,3\nP7,M,L3", "(?s)sex `1` is not clear.*slice `L3`"),
        ("id,height\n456,1,75", "row 2 has more cells"),
        ("id,weight,Weight (lb)\n456,70,154", "mean the same"),
        ("name,sex\nDoe,M", "no column `scan`"),
        ("id,date\n456,2021-12-26", "No row"),
    ],
)
def test_what_could_give_wrong_values_is_refused(match, text, cause):
    with pytest.raises(InputError, match=cause):
        match(text)


def test_a_slice_thickness_is_no_choice_of_slice(match):
    for heading in "Slice (mm)", "slice_mm":
        assert match(f"id,{heading},sex\n456,5,M") == {"dicom/c": {"sex": "M"}}


def test_a_files_patient_id_may_be_any_folder_above_it(match):
    scans = [FoundScan(name, FOLDER / name, ()) for name in ("nifti/P1/2/ct.nii", "nifti/P2/1/ct.nii")]
    assert match("Pat ID,sex\nP2,F\n2,M", scans) == {"nifti/P2/1/ct.nii": {"sex": "F"}}


def test_lost_zeros_never_choose_between_two_patients(match):
    scans = [FoundScan(name, FOLDER / name, (), name) for name in ("007", "7")]
    assert match("id,sex\n007,F", scans) == {"007": {"sex": "F"}}
    with pytest.raises(InputError, match="fits 2 scans"):
        match("id,sex\n7,F", scans)


def test_what_only_leaves_values_out_is_named(match):
    assert match("id,sex,weight,Größe\n456,M,80,1\n456,M,80,1\n999,F,n/a,1").keys() == {"dicom/c"}
    unmatched, repeated, without, unused, kilograms = match.remarks
    assert "row 4 (999)" in unmatched and "row 3 (456)" in repeated and "P7.nii.gz" in without
    assert "Größe" in unused and "taken as kg" in kilograms


def test_files_that_are_no_table(tmp_path):
    (tmp_path / "old.xlsx").write_bytes(b"\xd0\xcf\x11\xe0")
    for name in "old.xlsx", "absent.csv":
        with pytest.raises(InputError, match="Cannot read"):
            match_patients(tmp_path / name, FOLDER, SCANS, print)


def test_imperial_units():
    options = read_options({"height": "5'9\"", "weight": "154"}, {"height": "", "weight": "lbs"})
    assert options == pytest.approx({"height_cm": 175.26, "weight_kg": 69.853})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dates(datetime(1970, 1, 1).date(), datetime(2040, 1, 1).date()))
def test_a_date_survives_each_way_of_writing_it(day):
    for form in "%Y-%m-%d", "%Y%m%d", "%Y/%m/%d 00:00:00", "%d-%b-%Y":
        assert read_date(day.strftime(form)) == (day.isoformat(),) * 2
    assert read_date(day.strftime("%d.%m.%Y"))[0] == read_date(day.strftime("%m/%d/%Y"))[1] == day.isoformat()


def test_a_mask_beside_a_scan_does_not_make_its_row_ambiguous(match, phantom, tmp_path):
    write_scan(phantom.volume, tmp_path / "P1" / "ct.nii")
    write_scan(replace(phantom.volume, hu=phantom.tissues.astype("int16")), tmp_path / "P1" / "organs.nii")
    assert match("ID,sex\nP1,F", find_scans(tmp_path)) == {"P1/ct.nii": {"sex": "F"}}
    write_scan(phantom.volume, tmp_path / "P1" / "later.nii")
    with pytest.raises(InputError, match="fits 2 scans"):
        match("ID,sex\nP1,F", find_scans(tmp_path))


def test_like_worksheets_are_refused_unless_all_but_one_are_hidden(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    for sheet, weight in (book.active, 80), (book.create_sheet(), 70):
        sheet.append(["ID", "Weight (kg)"])
        sheet.append(["P7", weight])
    book.save(path)
    with pytest.raises(InputError, match="several worksheets"):
        match_patients(path, FOLDER, SCANS, print)
    book.worksheets[0].sheet_state, book.active = "hidden", 1
    book.save(path)
    assert match_patients(path, FOLDER, SCANS, print) == {"P7.nii.gz": {"weight_kg": 70}}


def test_a_name_in_a_windows_code_page_is_refused_with_the_cause(tmp_path):
    (tmp_path / "table.csv").write_bytes("ID;sex\nP7;M\nMüller;F".encode("cp1252"))
    with pytest.raises(InputError, match=r"row 3 .* CSV UTF-8"):
        match_patients(tmp_path / "table.csv", FOLDER, SCANS, print)

"""The report of a large cohort, in headless Chromium."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from cttissue.cohort.report import methods_paragraph, write_report
from cttissue.cohort.results import doubtful_first

COUNT = 5000
MARKUP = "</script><img id=injected src=x>"


def cohort():
    random = np.random.default_rng(1)
    rows = []
    for number in range(1, COUNT + 1):
        row = {"scan": f"Jane Doe/{number}", "code": f"S{number:05}", "review": None, "needs_review": number % 100 == 0}
        if number == 7:
            rows.append(row | {"status": "refused", "message": "Cannot use Jane Doe/7."})
            continue
        muscle = round(random.normal(140, 25), 1)
        measures = {
            "muscle_area_cm2": muscle,
            "smi_cm2_m2": round(muscle / 2.9, 1) if number % 2 else None,
            "muscle_mean_hu": round(random.normal(38, 9), 1),
            **{
                f"{fat}_area_cm2": round(random.gamma(4, mean / 4), 1)
                for fat, mean in [("sat", 190), ("vat", 130), ("imat", 12)]
            },
        }
        flags = ["low_confidence"] if row["needs_review"] else ["contrast"]
        facts = {"status": "ok", "level": "L3", "version": "1.2", "model": MARKUP, "study_date": "1999-12-31"}
        facts |= {"sex": "FM"[number % 2], "flags": flags, "confidence": 0.99 - row["needs_review"] * number / 10000}
        rows.append(row | facts | measures)
    return rows


@pytest.fixture(scope="module")
def rows():
    return cohort()


@pytest.fixture(scope="module")
def report(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "report_files").mkdir()
    Image.new("RGB", (140, 70)).save(folder / "report_files" / "S05000.jpg")
    write_report(folder / "report.html", doubtful_first(rows))
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in "headless", "disable-gpu", "disable-background-networking", "disable-component-update", "disable-sync":
        options.add_argument(f"--{flag}")
    options.add_argument("--window-size=1600,1000")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")  # as on a machine with no network
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, report):
    browser.get(report.as_uri())
    yield browser
    assert [entry for entry in browser.get_log("browser") if entry["source"] == "javascript"] == []


def column(page, index):
    return page.execute_script(
        f"return [...document.querySelectorAll('#cases tr')].map(r => r.cells[{index}].innerText)"
    )


def find(page, selector):
    return page.find_element("css selector", selector)


def test_it_names_no_patient_and_no_host(report):
    text = report.read_text("utf-8")
    assert not [secret for secret in ("Doe", "1999-12", "http") if secret in text]


def test_the_doubtful_come_first_with_their_picture_and_the_page_stays_small(page):
    assert column(page, 0) == [f"S{number:05}" for number in range(5000, 0, -100)]
    WebDriverWait(page, 30).until(lambda _: find(page, "#cases img").get_property("naturalWidth") == 140)
    assert page.execute_script("return document.querySelectorAll('*').length") < 2000
    find(page, "#next").click()
    assert column(page, 0)[:2] == ["S00007", "S00001"] and find(page, "#range").text == "51 to 100 of 5000"


def test_sorting_is_by_number_with_the_unknown_last(page, rows):
    values = sorted(row["smi_cm2_m2"] for row in rows if row.get("smi_cm2_m2"))
    for expected in values[:50], values[:-51:-1]:
        find(page, "th:nth-child(6) button").click()
        assert [float(text) for text in column(page, 5)] == expected


def test_the_list_and_the_plots_follow_the_filters(page, rows):
    Select(find(page, "#flag")).select_by_value("low_confidence")
    low, median, high = np.percentile([row["muscle_area_cm2"] for row in rows if row["needs_review"]], [25, 50, 75])
    assert f"n = 50, median {median:.1f}\nIQR {low:.1f} to {high:.1f}" in find(page, "figcaption").text
    bars = page.execute_script(
        "return [...document.querySelector('svg').querySelectorAll('title')].map(t => t.textContent)"
    )
    assert sum(int(bar.split(": ")[1]) for bar in bars) == 50
    find(page, "#code").send_keys("s012")
    assert column(page, 0) == ["S01200"]
    Select(find(page, "#show")).select_by_visible_text("not measured")
    assert column(page, 0) == []
    find(page, "[type=reset]").click()
    WebDriverWait(page, 30).until(lambda _: find(page, "#range").text == "1 to 50 of 5000")


def test_a_models_name_stays_text(page):
    assert MARKUP in find(page, "#methods").get_property("textContent")
    assert not page.find_elements("id", "injected")


def test_the_methods_count_what_was_done(rows):
    methods = methods_paragraph([rows[0] | {"corrected": True, "review": "accepted", "kvp": 120.0}, *rows[1:200]])
    assert "Of 200 scans, 199 were measured (left out: unusable files, 1)" in methods
    assert "corrected in 1, and 1 were marked as accepted; 2 with an automatic quality flag" in methods
    assert "skeletal muscle (-29 to 150 HU)" in methods and "120 kVp (recorded for 1)" in methods

"""The Airflow UI and the Lab page in a real browser. Needs Chromium and its driver."""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from driving import eventually

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def browser(lab):
    driver = shutil.which("chromedriver")
    assert driver, "Install chromium and chromium-driver."
    options = webdriver.ChromeOptions()
    only_the_lab = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"
    for flag in (
        "--headless",
        "--no-sandbox",
        "--window-size=1400,1100",
        "--disable-background-networking",
        only_the_lab,
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.implicitly_wait(30)
        chrome.get(lab.cluster.url)
        chrome.find_element(By.NAME, "username").send_keys("admin")
        chrome.find_element(By.NAME, "password").send_keys(lab.cluster.settings.password)
        chrome.find_element(By.CSS_SELECTOR, "button[type=submit]").click()
        chrome.find_element(By.CSS_SELECTOR, "a[href$='/dags']")
        yield chrome


def shows(browser, text, name):
    """Waits for the text. With SCREENSHOTS set to a folder, also keeps a picture."""
    try:
        return eventually(lambda: text in (body := browser.find_element(By.TAG_NAME, "body").text) and body, 60)
    finally:
        if folder := os.environ.get("SCREENSHOTS"):
            browser.save_screenshot(Path(folder, f"{name}.png"))


def open_lab_page(browser, lab):
    browser.get(lab.cluster.url)
    browser.find_element(By.CSS_SELECTOR, "a[href$='/plugin/lab']").click()
    browser.switch_to.frame(browser.find_element(By.TAG_NAME, "iframe"))


def test_the_empty_lab_page_says_what_to_try(lab, browser, blank):
    for path in (lab.data / "alerts.jsonl", lab.project.shared / "last-drill.json"):
        path.unlink(missing_ok=True)
    open_lab_page(browser, lab)
    page = shows(browser, "No drill yet", "lab-empty")
    assert "No days are loaded" in page
    assert "No alerts" in page


def test_the_ui_shows_the_runs_and_a_tasks_log(lab, browser, blank):
    lab.seed("green", "2022-02", rows=5000)
    (run,) = lab.trigger("green_daily", "2022-02-11").runs
    browser.get(f"{lab.cluster.url}/dags/green_daily/runs")
    assert "Success" in shows(browser, run.run_id, "runs")
    browser.get(f"{lab.cluster.url}/dags/green_daily/runs/{run.run_id}/tasks/load")
    shows(browser, "rows_loaded", "log")


def test_the_full_lab_page_shows_gaps_origins_alerts_and_differing_rows_as_text(lab, browser, blank, subjects):
    lab.seed("green", "2022-10", last_month="2022-12")
    for first, last in (("2022-10-01", "2022-10-12"), ("2022-10-15", "2022-10-31"), ("2022-12-01", "2022-12-09")):
        assert lab.backfill("green_daily", first, last)
    for month in ("2022-10", "2022-12"):
        assert lab.trigger("green_monthly", month)
    assert not lab.trigger("green_daily", "2019-05-05")
    assert not lab.drill("plain_insert", date="2024-01-15", only="crash-after")
    open_lab_page(browser, lab)
    page = shows(browser, "FAIL: plain_insert", "lab-full")
    for part in (
        "2 days missing",
        "1 month missing",
        "Manhattan",
        "2022-10-15 to 2022-10-31 synthetic",
        "extra 2024-01-15 5",
        "write, try 1: INSERT subject.sales → FAULT: killed before Airflow heard",
    ):
        assert part in page

    assert not lab.trigger("green_daily", conf={"day": MARKUP})
    lab.sql("UPDATE monthly_borough SET borough = %s WHERE borough = 'Bronx'", [MARKUP])
    eventually(lambda: "onerror" in (lab.data / "alerts.jsonl").read_text())
    open_lab_page(browser, lab)
    assert shows(browser, MARKUP, "lab-markup").count(MARKUP) == 3
    assert (
        browser.execute_script("return document.images.length + performance.getEntriesByType('resource').length") == 0
    )

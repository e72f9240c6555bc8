"""The page in headless Chromium."""

import os
import shutil
from importlib.util import find_spec

import pytest

from tests.report.samples import hostile_folder

pytestmark = pytest.mark.slow


@pytest.fixture
def check_in_browser():
    chromium = shutil.which("chromium")
    if not (chromium and find_spec("playwright")):
        lack = pytest.fail if os.environ.get("DR_DASK_NEED_SERVERS") else pytest.skip
        lack("needs chromium and the browser-test extra")
    from playwright.sync_api import sync_playwright

    def check(report):
        with sync_playwright() as playwright:
            no_hosts = ["--host-resolver-rules=MAP * ~NOTFOUND"]
            page = playwright.chromium.launch(executable_path=chromium, args=no_hosts).new_page(offline=True)
            trouble, requests = [], []
            page.on("console", lambda message: trouble.append(message.text))
            page.on("pageerror", lambda error: trouble.append(error))
            page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(report.as_uri())
            assert trouble == []
            assert requests == [report.as_uri()]
            assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == (
                page.locator("img").count()
            )
            assert page.locator("svg").count() == 4 and page.locator(".headline").is_visible()
            for width in (1280, 390):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") == width

    return check


def test_the_demo_opens_cleanly(dr, check_in_browser, tmp_path):
    dr("demo", "--out", tmp_path)
    check_in_browser(tmp_path / "report.html")


def test_hostile_names_open_cleanly(dr, check_in_browser, tmp_path):
    dr(
        "run",
        hostile_folder(tmp_path / "in"),
        "--out",
        tmp_path / "out",
        "--methods",
        "none,pca",
        "--dims",
        2,
    )
    check_in_browser(tmp_path / "out/report.html")

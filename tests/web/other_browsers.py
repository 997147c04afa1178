"""The page and the reports in Firefox and WebKit. Only `make test-browsers` runs this file.

Playwright drives only its own builds of them, so Selenium drives the system's.
"""

import json
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

import dactylo
from tests.browser import OVERFLOW, PHONE, program
from tests.helpers import grey, spelled, write_dataset, write_video
from tests.text.helpers import labelled, write_csv
from tests.web.page import COMPOSED, PAUSE, frames_of, held, steps_of

CAMERA = """navigator.mediaDevices.getUserMedia = async () => {
  const canvas = document.createElement("canvas"), context = canvas.getContext("2d");
  setInterval(() => context.fillRect(0, 0, 9, 9), 200);
  return canvas.captureStream();
}"""


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def open_on_phone(self, host, url):
        """Open a page in a frame, as no window can be so narrow."""
        size = " ".join(f"{side}={pixels}" for side, pixels in PHONE.items())
        (host.folder / "phone.html").write_text(f'<meta charset=utf-8><iframe {size} src="{url}">')
        self.open(f"{host.url}/phone.html?{url}")
        self.driver.switch_to.frame(0)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def expect(self, selector, text, part="textContent"):
        try:
            wait = WebDriverWait(self.driver, 60)
            wait.until(lambda _: text in self.find(selector).get_property(part))
        finally:
            assert text in self.find(selector).get_property(part)

    def choose(self, mode):
        self.find(f"label:has([value={mode}])").click()

    def show(self, *parts):
        self.driver.execute_script("return show(arguments[0])", json.loads(steps_of(*parts)))

    def overflow(self):
        return self.driver.execute_script(f"return ({OVERFLOW})()")


@pytest.fixture(scope="module", params=["firefox", "webkit"])
def browser(request):
    if request.param == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = program("firefox-esr", "firefox")
        options.set_preference("dom.storageManager.prompt.testing", True)
        driver = webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))
    else:
        service = webdriver.WebKitGTKService(program("WebKitWebDriver"))
        options = webdriver.WebKitGTKOptions()
        options.binary_location = str(next(Path("/usr/lib").glob("*/webkit2gtk-*/MiniBrowser")))
        options.add_argument("--automation")
        options.add_argument("--features=+AllowWebGLInWorkers")  # as in Safari
        driver = webdriver.WebKitGTK(options, service)
    with driver:
        driver.set_script_timeout(120)
        yield Browser(driver)


def test_every_mode_works(browser, url):
    browser.open(f"{url}#mode=read&word=by")  # which starts nothing, so the stand-ins are in time
    browser.expect("#progress", "list")
    browser.find("#play").click()
    browser.find("#answer").send_keys("by", Keys.ENTER)
    browser.expect("#result", "That's it")

    browser.driver.execute_script(f"{COMPOSED.read_text()}\n{CAMERA}")
    browser.choose("spell")
    browser.expect("#reader", "builtin")
    browser.find("#text").send_keys("A drill.", *[Keys.LEFT] * 6)
    browser.show(PAUSE[:6], frames_of("black"), PAUSE)
    browser.expect("#settled", "A black")
    browser.expect("#text", "A black drill.", "value")
    browser.expect("#alternatives", "“black”")
    browser.find("#restore").click()
    browser.expect("#text", "A drill.", "value")
    browser.find("#enlarge").click()
    browser.expect("#large", "A drill.")
    browser.find("#large button").click()

    browser.choose("practice")
    browser.show(frames_of("buy"), PAUSE)
    browser.expect("#verdict", "an extra u")

    browser.choose("adapt")
    browser.find("#only").send_keys("l")
    browser.find("#record").click()
    browser.show(held("l", 4))
    browser.expect("#count", "saved in")
    browser.expect("#takes", "1 ✕")


def test_the_site_s_own_tracker_reads_a_camera_and_a_video(browser, site, tmp_path):
    browser.open(f"{site}#mode=read")
    browser.expect("#progress", "right")
    browser.driver.execute_script(CAMERA)
    browser.choose("spell")
    browser.expect("#status", "No hand is in view")
    if isinstance(browser.driver, webdriver.WebKitGTK):
        return  # it gives WebGL to one worker only, and a file needs a second
    browser.find("#file").send_keys(str(write_video(tmp_path / "a.webm", grey(3), codec="libvpx")))
    browser.expect("#notice", "a.webm: no hand was found")


def test_every_mode_fits_a_phone(browser, host, site):
    browser.open_on_phone(host, f"{site}#mode=read&word={'w' * 40}")
    browser.expect("#progress", "list")
    browser.driver.execute_script(f"{COMPOSED.read_text()}\n{CAMERA}")
    for mode in "read", "spell", "practice", "adapt":
        browser.choose(mode)
        assert browser.overflow() == []


@pytest.fixture(scope="module")
def reports(topics, tmp_path_factory):
    folder, out = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("reports")
    clips = write_dataset(folder / "clips", [("cot", 1, spelled("cat")), ("by", 2, spelled("by"))])
    table = write_csv(folder / "t.csv", labelled(60, seed=3), header=["Remark", "kind"])
    for name, model, data, one in [
        ("spelling", "builtin", clips, clips),
        ("text", topics, table, "the otter and the saw"),
    ]:
        dactylo.evaluate(model, data, report=out / f"{name}.html")
        dactylo.inspect_attention(model, one, report=out / f"{name}-attention.html")
    shutil.copy(topics / "report.html", out / "training.html")
    return sorted(out.iterdir())


def test_every_report_runs_and_fits_a_phone(browser, host, reports):
    listener = "<script>errors = []; onerror = (message) => errors.push(message)</script>"
    for report in reports:
        html = report.read_text("utf-8").replace("<head>", f"<head>{listener}", 1)
        (host.folder / report.name).write_text(html, "utf-8")
        browser.open_on_phone(host, report.name)
        assert (browser.driver.execute_script("return errors"), browser.overflow()) == ([], [])

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import dactylo
from dactylo.spelling.data.cache import ClipCache
from tests import traces
from tests.browser import Watched
from tests.text.helpers import labelled, write_csv

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    """Keeps the tests' clips out of the user's cache."""
    folder, at = tmp_path_factory.getbasetemp() / "clips", ClipCache.at
    monkeypatch.setattr(ClipCache, "at", lambda given, *more: at(given or folder, *more))


@pytest.fixture(autouse=True, scope="session")
def shared_traces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.onnx.export", traces.export)
        yield


@pytest.fixture(scope="session")
def real():
    """The folder of real fingerspelling, which is kept beside the project."""
    folder = Path(__file__).parents[2] / "shared" / "data" / "spelling"
    if not folder.is_dir():
        pytest.skip("the real data in ../shared is not here")
    return folder


@pytest.fixture(scope="module")
def chromium():
    """Starts the system's Chromium with some flags, and gives a page that is being watched."""
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("Chromium is not on the PATH, and CHROMIUM does not name it")
    browsers = {}
    with sync_playwright() as playwright:

        def page(*flags, **context):
            if flags not in browsers:
                browsers[flags] = playwright.chromium.launch(executable_path=program, args=flags)
            return Watched(browsers[flags].new_page(**context))

        yield page


@pytest.fixture(scope="session")
def reader():
    return dactylo.load("builtin")


@pytest.fixture(scope="session")
def real_texts(real):
    return real.with_name("text")


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    """A model folder for three classes, whose table had the columns `Remark` and `kind`."""
    folder = tmp_path_factory.mktemp("topics")
    table = write_csv(folder / "t.csv", labelled(300), header=["Remark", "kind"])
    dactylo.train_text(table, out=folder / "model", backbone="scratch", epochs=8)
    return folder / "model"

import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import sync_playwright

import dactylo
from dactylo.spelling.data.cache import ClipCache
from tests import traces
from tests.browser import Watched, program
from tests.servers import Server
from tests.shortcuts import spare_the_collector, without_charts, without_tracing
from tests.text.helpers import labelled, write_csv

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")

SLOW_FIXTURES = {"chromium", "npm", "real", "serving", "topics"}
"""A test that uses one of these is marked `slow`, so `make check` leaves it out."""

LONGEST_FILES = [
    "api/test_train_text.py",
    "web/test_page.py",
    "api/test_kaggle.py",
    "web/test_learning.py",
    "web/test_library.py",
    "api/test_compare.py",
    "server/test_routes.py",
    "web/test_site.py",
    "training/test_distributed.py",
    "api/test_train.py",
    "report/test_text.py",
    "spelling/video/test_tracker.py",
    "training/test_recovery.py",
    "api/test_routing.py",
    "training/test_devices.py",
    "test_migrations.py",
    "api/test_few_labels.py",
    "test_limits.py",
    "api/test_distill.py",
    "api/test_export.py",
]
"""These start first, in this order, so that no worker is left alone with one at the end."""


def pytest_configure(config):
    config.option.loadscopereorder = False  # or xdist starts the files with the most tests first


def pytest_collection_finish():
    spare_the_collector()


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    """Keeps the tests' clips out of the user's cache."""
    folder, at = tmp_path_factory.getbasetemp() / "clips", ClipCache.at
    monkeypatch.setattr(ClipCache, "at", lambda given, *more: at(given or folder, *more))


@pytest.fixture(scope="session")
def common_folder(request, tmp_path_factory):
    """The folder of the whole run. Each of xdist's workers has its own inside it."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if hasattr(request.config, "workerinput") else base


@pytest.fixture(autouse=True, scope="session")
def shared_traces(common_folder):
    """Gives the traces' folder, for a test to pass to the processes that it starts."""
    (folder := common_folder / "traces").mkdir(exist_ok=True)
    with traces.shared_traces(folder):
        yield folder


@pytest.fixture
def real_exporter():
    """Uses `torch.onnx.export` itself. Each family has one such test, of a shape of its own."""
    with traces.real_exporter():
        yield


@pytest.fixture
def blank_charts():
    with without_charts():
        yield


@pytest.fixture
def untraced():
    """For a test of learning: its models stay in torch, and its reports have no charts."""
    with without_tracing(), without_charts():
        yield


@pytest.fixture
def few_scored_clips(monkeypatch):
    """A tiny run would spend as long on scoring its training clips as on learning them."""
    monkeypatch.setattr("dactylo.spelling.train.task._TRAINING_METRIC_CLIPS", 8)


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
    # The headless shell opens a page in a quarter of the time, as it builds no window around it.
    path = os.environ.get("CHROMIUM") or program("chromium-headless-shell", "chromium")
    browsers = {}
    with sync_playwright() as playwright:

        def page(*flags, **context):
            flags += ("--enable-unsafe-swiftshader",)  # WebGL for the tracker, without a GPU
            flags += ("--disable-gpu-compositing",)  # which would draw every page through that
            if flags not in browsers:
                browsers[flags] = playwright.chromium.launch(executable_path=path, args=flags)
            return Watched(browsers[flags].new_page(**context))

        yield page


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    servers = []

    def start(*arguments):
        servers.append(Server(tmp_path_factory.mktemp("server"), *arguments))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def server(serving, topics):
    return serving(topics)


@pytest.fixture(scope="session")
def reader():
    return dactylo.load("builtin")


@pytest.fixture(scope="session")
def real_texts(real):
    return real.with_name("text")


@pytest.fixture(scope="session")
def topics(common_folder):
    """A model folder for three classes, whose table had the columns `Remark` and `kind`."""
    (folder := common_folder / "topics").mkdir(exist_ok=True)
    with FileLock(common_folder / "topics.lock"):  # the first worker trains it for all
        if not (folder / "model").exists():
            table = write_csv(folder / "t.csv", labelled(300), header=["Remark", "kind"])
            dactylo.train_text(table, out=folder / "model", backbone="scratch", epochs=8)
    return folder / "model"

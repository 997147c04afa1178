from functools import cache
from unittest.mock import patch

import pytest

import dactylo
from dactylo.web import packages
from tests.browser import program
from tests.servers import StaticHost
from tests.web.page import SITE, STILL_CAMERA


@pytest.fixture(scope="session")
def npm():
    """Each package is fetched once, however many sites are exported."""
    program("npm")
    real_fetch = packages.fetch
    known = {
        each.name: each for each in vars(packages).values() if isinstance(each, packages.Package)
    }
    files_of = cache(lambda name: real_fetch([known[name]]))

    def fetch(wanted):
        return {path: content for each in wanted for path, content in files_of(each.name).items()}

    return lambda: patch.object(packages, "fetch", fetch)


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """A static host. Its root has an empty page, as a developer's own site would."""
    with StaticHost(tmp_path_factory.mktemp("www")) as host:
        (host.folder / "index.html").write_text('<!doctype html><link rel=icon href="data:,">')
        yield host


@pytest.fixture(scope="session")
def publish(npm, host):
    """Exports a site to a path on the host, and gives its address."""

    def publish(model, path, **options):
        with npm():
            dactylo.export(model, format="web", out=host.folder / path, **options)
        return f"{host.url}/{path}/"

    return publish


@pytest.fixture(scope="session")
def site(publish, topics):
    """The address of a site that has the built-in model and a text model."""
    return publish("builtin", SITE, with_model=topics)


@pytest.fixture(params=["server", "site"])
def url(request):
    """The live page's address, with each backend."""
    served = request.getfixturevalue(request.param)
    return getattr(served, "url", served)


@pytest.fixture(scope="module")
def library(chromium, site):
    """A page in the site's folder, from which its modules can be imported."""
    page = chromium().page
    page.goto(f"{site}dactylo.js")
    return page


@pytest.fixture(scope="module")
def modules(chromium, server):
    """A page from which the live page's modules can be imported."""
    page = chromium(*STILL_CAMERA).page
    page.goto(f"{server.url}/docs")
    return page

import hashlib
import os
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import platformdirs
import pytest

from dactylo import DactyloError
from dactylo.spelling.video import weights

pytestmark = pytest.mark.slow

RULES = {
    "constraint": "pins.txt",
    "requirement": "more.txt",
    "requirements-from-script": "absent.py",
    "global-option": "--quiet",
    "require-hashes": "1",
    "require-virtualenv": "1",
    "only-deps": "1",
    "no-binary": ":all:",
    "platform": "win_amd64",
    "implementation": "pp",
    "abi": "cp39",
    "dest": "elsewhere",
}


def write_wheel(folder, tag="cp311-cp311-manylinux_2_28_x86_64"):
    """A stand-in for the wheel, whose models hold its tag."""
    folder.mkdir(exist_ok=True)
    path, info = folder / f"mediapipe-0.10.21-{tag}.whl", "mediapipe-0.10.21.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0")
        for member in weights._MEMBERS.values():
            wheel.writestr(member, tag)
    return path


@pytest.fixture(autouse=True)
def own_pip(tmp_path, monkeypatch):
    """An empty cache, and a pip that has no index and none of this machine's settings."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("PIP_", "PYTHONPATH")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.fixture
def index(monkeypatch):
    """Points pip at an index on this machine, which answers with the status in its path."""

    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(int(self.path.split("/")[1]))

    def use(status):
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:secret@127.0.0.1:{port}/{status}")

    with HTTPServer(("127.0.0.1", 0), Index) as server:
        port = server.server_port
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield use
        server.shutdown()


def failure():
    with pytest.raises(DactyloError, match=r"`hand_model`\.$") as raised:
        weights.hand_model()
    assert not list(platformdirs.user_cache_path("dactylo").iterdir())
    (line,) = str(raised.value).splitlines()
    return line


@pytest.mark.parametrize("where", ["environment", "pip.conf"])
def test_the_user_s_sources_count_but_not_their_rules(tmp_path, monkeypatch, where):
    wheel = write_wheel(tmp_path / "wheels")
    write_wheel(tmp_path / "wheels", "cp311-cp311-win_amd64")
    monkeypatch.setattr(weights, "_WHEEL_SHA256", hashlib.sha256(wheel.read_bytes()).hexdigest())
    (tmp_path / "pins.txt").write_text("mediapipe==0.10.33")
    (tmp_path / "more.txt").write_text("absent")
    (tmp_path / "pip.py").write_text("raise SystemExit(1)")
    settings = RULES | {"find-links": "wheels"}
    if where == "environment":
        monkeypatch.setenv("PIP_GROUP", "absent")
        for name, value in settings.items():
            monkeypatch.setenv(f"PIP_{name.upper().replace('-', '_')}", value)
    else:
        (tmp_path / where).write_text("\n".join(["[global]", *map("=".join, settings.items())]))
        monkeypatch.setenv("PIP_CONFIG_FILE", where)
    with zipfile.ZipFile(weights.hand_model()) as bundle:
        assert b"manylinux" in bundle.read(weights.PALM_MODEL)


def test_an_altered_wheel_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(write_wheel(tmp_path).parent))
    assert "wrong checksum" in failure()


@pytest.mark.parametrize(("status", "cause"), [(401, "401"), (404, "PIP_FIND_LINKS")])
def test_an_index_s_answer_is_named_without_its_password(index, monkeypatch, status, cause):
    monkeypatch.setenv("PIP_QUIET", "3")
    index(status)
    message = failure()
    assert cause in message.replace(os.environ["PIP_INDEX_URL"].partition("@")[2], "")
    assert "secret" not in message


def test_a_proxy_that_is_down_is_named(index, monkeypatch):
    index(404)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_PROXY", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "Check the connection" in failure()


def test_a_broken_setting_is_named(monkeypatch):
    monkeypatch.setenv("PIP_TIMEOUT", "soon")
    assert "'soon'" in failure()

"""Backbones and `hf://` models, from a mock hub on loopback."""

import base64
import hashlib
import json
import logging
import shutil
import socket
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

import huggingface_hub
import pytest
from huggingface_hub import constants

import dactylo
from dactylo import DactyloError
from dactylo.text.models.registry import load_backbone
from tests.helpers import refusal, run, spelled
from tests.text.helpers import labelled, tiny_backbone, write_csv

pytestmark = pytest.mark.slow

NAME = "someone/tiny"
HANGS_UP, SILENT = (0, {}), (1, {})
UNAVAILABLE, LIMITED = (503, {}), (429, {"RateLimit": '"resolvers";r=0;t=200'})
UNKNOWN = (401, {"X-Error-Message": "Invalid username or password."})
GATED = {"X-Error-Code": "GatedRepo"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        file = hub.folder / name
        hub.asked.append(name)
        status, headers, body = 200, {"X-Repo-Commit": hub.commit}, b""
        if hub.fault and hub.faulty(f"{self.command} {self.path}"):
            if hub.fault == SILENT:
                hub.closing.wait()
            if hub.fault in (SILENT, HANGS_UP):
                return
            status, headers = hub.fault
        elif revision not in {"", "main", hub.commit}:
            status, headers["X-Error-Code"] = 404, "RevisionNotFound"
        elif file.is_file():
            body = file.read_bytes()
            headers["ETag"] = hashlib.sha256(hub.commit.encode() + body).hexdigest()
        else:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        self.answer(status, headers, body)

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        reply = {"url": f"{self.server.url}/{NAME}", "commitOid": self.server.commit}
        reply["commitUrl"] = f"{reply['url']}/commit/{self.server.commit}"
        if "/preupload/" in self.path:
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            reply = {"files": [file | mode for file in json.loads(sent)["files"]]}
        elif "/commit/" in self.path:
            for file in [json.loads(line)["value"] for line in sent.splitlines()][1:]:
                (path := self.server.folder / file["path"]).parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_bytes(base64.b64decode(file["content"]))
        self.answer(200, {}, json.dumps(reply).encode())

    def answer(self, status, headers, body):
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_CONNECT = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.commit, self.fault, self.closing = folder, "a" * 40, None, Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked = []

    def fail(self, fault, on=""):
        self.fault, self.faulty = fault, lambda request: all(w in request for w in on.split())


def point_at(monkeypatch, url):
    """What setting HF_ENDPOINT does before the client is imported."""
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("tiny"), "bert")


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.WARNING, "dactylo")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("a request was tried again"))
    with Hub(checkpoint) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        point_at(monkeypatch, server.url)
        yield server
        server.closing.set()
        server.shutdown()
    huggingface_hub.close_session()


def refused(name=NAME):
    with pytest.raises(DactyloError) as error:
        load_backbone(name)
    return str(error.value)


def described(backbone):
    return backbone.name, backbone.architecture, backbone.tokenizer.to_str(), backbone.window


@pytest.mark.parametrize(
    ("fault", "token", "told"),
    [
        (UNKNOWN, "", "no model of that name. If it is private, set HF_TOKEN"),
        ((404, {"X-Error-Code": "RepoNotFound"}), "good", "no model of that name"),
        ((404, {"X-Error-Code": "EntryNotFound"}), "", "has no config.json"),
        ((401, GATED), "", "it is gated. Ask for access"),
        ((403, GATED), "good", "it is gated. Ask for access"),
        ((401, {"X-Error-Message": "The token is expired"}), "old", "refuses your token"),
        ((403, {"X-Error-Message": "Out of scope."}), "narrow", "refuses it (403: Out of scope)"),
        ((403, {}), "", "a proxy or firewall blocks the Hugging Face hub (403)"),
        ((200, {}), "", "is no Hugging Face hub"),
        (LIMITED, "", "rate limit"),
        (UNAVAILABLE, "", "server error (503)"),
        (HANGS_UP, "", "cannot be reached"),
    ],
)
def test_the_cause_is_named(hub, monkeypatch, fault, token, told):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.fail(fault)
    assert told in refused()


def test_a_path_that_is_no_folder_gets_the_short_names(hub):
    assert "The short names are: " in refused("./models/gone/")


def test_a_proxy_that_opens_no_tunnel_is_named(hub, monkeypatch):
    monkeypatch.setenv("https_proxy", hub.url)
    monkeypatch.setenv("no_proxy", "")
    point_at(monkeypatch, hub.url.replace("http", "https"))
    huggingface_hub.close_session()  # which has read the proxies
    hub.fail((403, {}), "CONNECT")
    assert "a proxy or firewall blocks the Hugging Face hub (403 Forbidden)" in refused()


def test_no_network_gets_one_message(hub, monkeypatch, tmp_path):
    table = write_csv(tmp_path / "t.csv", labelled(30))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(monkeypatch, f"http://127.0.0.1:{closed.getsockname()[1]}")
        message = refusal("train", "text", table, "--out", tmp_path / "m", notes=-1)
    assert "all-MiniLM-L6-v2: the Hugging Face hub cannot be reached" in message
    assert message.endswith("give --backbone a local folder or 'scratch'.")


def test_a_cached_copy_stands_in_whenever_the_hub_fails(hub, monkeypatch, caplog):
    fetched = described(load_backbone(NAME))
    assert not caplog.messages
    for fault, told in (UNAVAILABLE, "503"), (LIMITED, "rate limit"), (UNKNOWN, "no model"):
        hub.fail(fault)
        assert described(load_backbone(NAME)) == fetched
        assert caplog.messages[-1].startswith(f"Using the cached copy of {NAME}, as ")
        assert told in caplog.messages[-1]


def test_offline_mode_uses_the_cache_or_is_named(hub, monkeypatch, caplog):
    load_backbone(NAME)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_backbone(NAME).name == NAME
    assert "HF_HUB_OFFLINE" in caplog.messages[-1]
    assert "HF_HUB_OFFLINE" in refused("someone/else")


@pytest.mark.parametrize(
    ("fault", "on", "told"),
    [
        (UNAVAILABLE, "tokenizer_config.json", "server error"),
        (LIMITED, "GET model.safetensors", "rate limit"),
        (HANGS_UP, "model.safetensors", "cannot be reached"),
    ],
)
def test_a_download_that_breaks_off_is_named_and_can_be_finished(hub, fault, on, told):
    hub.fail(fault, on)
    assert told in refused()
    hub.fail(UNAVAILABLE)
    assert "(503), and its cached copy is incomplete" in refused()
    hub.fail(None)
    assert load_backbone(NAME).name == NAME


def test_a_hub_that_falls_silent_is_given_up_on(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    hub.fail(SILENT, "/api/")
    assert "cannot be reached (timed out)" in refused()


def test_a_broken_update_leaves_the_earlier_copy_in_use(hub, caplog):
    fetched = described(load_backbone(NAME))
    hub.commit = "b" * 40
    hub.fail(UNAVAILABLE, "model.safetensors")
    assert described(load_backbone(NAME)) == fetched
    assert "Using the cached copy" in caplog.messages[-1]


def test_a_mirror_that_has_only_files_is_enough(hub, caplog):
    hub.fail(UNAVAILABLE, "/api/")
    assert load_backbone(NAME).name == NAME
    assert "cached copy" not in caplog.text


def test_a_backbone_never_fetches_kernels_to_run(tmp_path):
    backbone = load_backbone(str(tiny_backbone(tmp_path, "bert")))
    assert not backbone.encoder.model.use_kernels


@pytest.fixture
def published(hub, topics, tmp_path):
    """The hub, with a whole text model in its repository."""
    hub.folder = shutil.copytree(topics, tmp_path / "repository")
    return hub


def test_a_slim_folder_is_uploaded_and_loaded_by_name(hub, topics, tmp_path, monkeypatch):
    hub.folder = tmp_path / "repository"
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    dactylo.ensemble([topics, topics], out=tmp_path / "pair")
    dactylo.export(tmp_path / "pair", out=tmp_path / "slim", slim=True)
    huggingface_hub.upload_folder(repo_id=NAME, folder_path=tmp_path / "slim")  # `hf upload`
    assert huggingface_hub.ModelCard.load(NAME).data.library_name == "dactylo"
    model = dactylo.load(f"hf://{NAME}")
    assert model.classify("a pear") == dactylo.load(tmp_path / "pair").classify("a pear")
    assert model.folder.name == "tiny"


def test_every_command_takes_a_model_on_the_hub(published, tmp_path):
    model, table = f"hf://{NAME}", write_csv(tmp_path / "t.csv", labelled(30, seed=5))
    for command in (
        ["classify", model, "--text", "a pear"],
        ["evaluate", model, table],
        ["inspect", model],
        ["ensemble", model, model, "--out", tmp_path / "pair"],
        ["export", model, "--slim", "--out", tmp_path / "slim"],
    ):
        assert run(*command).exit_code == 0, command
    assert "report.html" not in published.asked
    assert f"{model} is a text model" in refusal("transcribe", table, "--model", model)
    assert dactylo.inspect(Path(model)).parameters  # it has its weights


def test_a_fingerspelling_model_is_loaded_by_name(hub, tmp_path):
    hub.folder = dactylo.export("builtin", out=tmp_path / "slim", slim=True).path
    assert dactylo.load(f"hf://{NAME}@{hub.commit}").transcribe(spelled("black")).text == "black"


def test_a_model_comes_from_the_cache_once_it_is_whole(published, caplog):
    published.fail(UNAVAILABLE, "tokenizer.json")
    assert "server error" in refusal("inspect", f"hf://{NAME}")
    published.fail(UNAVAILABLE)
    assert "cached copy is incomplete" in refusal("inspect", f"hf://{NAME}")
    published.fail(None)
    fetched = dactylo.load(f"hf://{NAME}").classify("a pear")
    published.fail(UNAVAILABLE)
    assert dactylo.load(f"hf://{NAME}").classify("a pear") == fetched
    assert "server error" in refusal("inspect", f"hf://{NAME}@v2")  # never another revision


@pytest.mark.parametrize(
    ("address", "told"),
    [(NAME, "has no dactylo.json"), (f"{NAME}@v9", "no revision 'v9'"), ("tiny", "OWNER/NAME")],
)
def test_a_wrong_address_is_refused(hub, address, told):
    assert told in refusal("classify", f"hf://{address}", "--text", "a")

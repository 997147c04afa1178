import http.client
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import dactylo
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from tests.helpers import grey, refusal, run, spelled, take_of, write_dataset, write_video
from tests.servers import StaticHost


def uploaded(server, name, content):
    return server.client.post("/v1/transcribe", files={"file": (name, content)})


def test_the_routes_give_the_commands_objects(server, topics, tmp_path):
    texts = ["a pear", " ", "the saw"]
    printed = run("classify", topics, "--json", *(x for text in texts for x in ("--text", text)))
    given = server.client.post("/v1/classify", json={"texts": texts, "model": topics.name})
    assert [each["label"] for each in given.json()] == ["Fruit", None, "tool"]
    assert given.json() == list(map(json.loads, printed.stdout.splitlines()))

    file = (
        write_dataset(tmp_path, [("", 1, spelled("cab")), ("", 1, spelled("lady"))]) / "1.parquet"
    )
    printed = map(json.loads, run("transcribe", file, "--json").stdout.splitlines())
    given = uploaded(server, "../../x", file.read_bytes())
    assert [each["text"] for each in given.json()] == ["cab", "lady"]
    assert given.json() == [each | {"source": "../../x"} for each in printed]
    (empty,) = uploaded(
        server, "v.mp4", write_video(tmp_path / "v.mp4", grey(5)).read_bytes()
    ).json()
    assert (empty["text"], empty["note"]) == ("", "no hand was found")


def test_clients_at_once_each_get_their_own_answer(server):
    def label(word):
        return server.client.post("/v1/classify", json={"texts": [word]}).json()[0]["label"]

    with ThreadPoolExecutor(12) as pool:
        assert (
            list(pool.map(label, ["pear", "otter", "saw"] * 20)) == ["Fruit", "animal", "tool"] * 20
        )


def test_requests_at_once_each_get_their_own_options(server, topics):
    texts = ["the saw", "apple otter saw"]
    options = [
        {},
        {"top": 2},
        {"threshold": 1},
        {"threshold": {"tool": 1}},
        {"reject_unfamiliar": True, "target_precision": 0.9},
    ]

    def posted(each):
        results = server.client.post("/v1/classify", json={"texts": texts} | each).json()
        return [(result["label"], len(result.get("top", []))) for result in results]

    model = dactylo.load(topics)
    expected = [[(r.label, len(r.top)) for r in model.classify(texts, **each)] for each in options]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(posted, options * 10)) == expected * 10
    doubtful = server.client.post("/v1/classify", json={"texts": texts, "target_precision": 0.999})
    assert "too few validation rows" in doubtful.headers["Dactylo-Note"]
    refused = server.client.post("/v1/classify", json={"texts": texts, "target_precision": 98})
    assert refused.status_code == 400


def test_texts_whose_clients_left_do_not_hold_up_the_next(server):
    texts = [" ".join(f"saw {n + word}" for word in range(100)) for n in range(1000)]
    for _ in range(2):  # explaining them takes many minutes, and fills both threads
        with pytest.raises(httpx.ReadTimeout):
            server.client.post("/v1/classify", json={"texts": texts, "explain": True}, timeout=1)
    response = server.client.post("/v1/classify", json={"texts": ["saw"], "explain": True})
    assert response.json()[0]["label"] == "tool"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"texts": ["a"], "model": "../other"}', 404, "Use: model"),
        ('{"texts": "a"}', 422, "texts"),
        ('{"texts": [NaN]}', 422, "string"),
        ('{"texts": ["\\ud800"]}', 422, "unicode"),
        ('{"texts": ["a"', 422, "JSON"),
        (json.dumps({"texts": ["a"] * 1001}), 422, "1000"),
        ("[" * 100_000, 400, "body"),
    ],
    ids=range(7),
)
def test_a_malformed_request_gets_a_reason(server, body, status, cause):
    headers = {"Content-Type": "application/json"}
    response = server.client.post("/v1/classify", content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_an_uploaded_array_or_photo_is_told_by_its_content(server, tmp_path):
    np.save(tmp_path / "a.npy", spelled("cab"))
    Image.fromarray(grey(1)[0]).save(tmp_path / "a.png")
    array, photo = (
        uploaded(server, "x", f.read_bytes()).json() for f in sorted(tmp_path.iterdir())
    )
    assert (array[0]["text"], photo[0]["note"]) == ("cab", "no hand was found")


def test_an_upload_cannot_name_another_file(server, tmp_path):
    video = write_video(tmp_path / "mine.ts", grey(5), codec="mpeg2video")
    data = write_dataset(tmp_path / "data", [("cab", 1, spelled("cab"))])
    for name, content in {
        "train": f"path,phrase\n{data / '1.parquet'},cab\n",
        "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{video}\n#EXT-X-ENDLIST\n",
        "list.ffconcat": f"ffconcat version 1.0\nfile {video}\n",
    }.items():
        response = uploaded(server, name, content.encode())
        assert response.status_code == 400
        assert f"{name} is not a video" in response.text
    assert server.client.get("/static/%2e%2e/app.py").status_code == 404


def test_the_page_s_files_have_their_types_whatever_the_system_says(server):
    types = {"/": "html", "/static/page.css": "css", "/static/theme.css": "css"}
    types |= {"/static/main.js": "javascript", "/static/hand.js": "javascript"}
    for route, kind in types.items():
        assert server.client.get(route).headers["content-type"] == f"text/{kind}; charset=utf-8"


def test_broken_and_swollen_files_are_refused(server, tmp_path):
    whole = write_video(tmp_path / "v.mp4", grey(30)).read_bytes()
    pq.write_table(pa.table(dict.fromkeys(HAND_COLUMNS[:2], pa.nulls(10**6))), tmp_path / "p")
    listed = dict.fromkeys(HAND_COLUMNS, (0.5,)) | {"sequence_id": [[1]]}
    pq.write_table(
        pa.table({name: list(cells) for name, cells in listed.items()}), tmp_path / "ids"
    )
    swollen = (tmp_path / "p").read_bytes()
    matroska = write_video(tmp_path / "v.mkv", grey(300)).read_bytes()
    for name, content, cause in [
        ("v.mp4", whole[: len(whole) // 2], "cut short"),
        ("v.mkv", matroska[: len(matroska) * 35 // 100], "v.mkv is cut short"),
        ("e.mp4", b"", "e.mp4 is empty"),
        ("hand.csv", b"x,y", "Landmarks are not read from CSV"),
        ("a.parquet", swollen[:-9], "a.parquet is not a whole"),
        ("b.parquet", swollen, "over 432,000 frames"),
        ("c.parquet", (tmp_path / "ids").read_bytes(), "sequence_id must hold"),
    ]:
        response = uploaded(server, name, content)
        assert response.status_code == 400
        assert cause in response.json()["detail"]


def test_uploads_whose_clients_left_do_not_hold_up_the_next(server, tmp_path):
    long = write_video(tmp_path / "v.mp4", grey(12_000), fps=1).read_bytes()  # minutes of work
    for _ in range(2):
        with pytest.raises(httpx.ReadTimeout):
            server.client.post("/v1/transcribe", files={"file": long}, timeout=1)
    assert server.client.post("/v1/classify", json={"texts": ["saw"]}).status_code == 200
    assert uploaded(server, "e.mp4", b"").status_code == 400


def test_too_large_a_body_is_refused_before_or_as_it_comes(server):
    announced = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    announced.request("POST", "/v1/transcribe", headers={"Content-Length": "200000001"})
    assert announced.getresponse().status == 413
    announced.close()
    chunks = (b" " * 10**6 for _ in range(9))
    assert server.client.post("/v1/classify", content=chunks).status_code == 413


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_another_site_is_refused(server, headers):
    assert server.client.get("/v1/recordings", headers=headers).status_code == 403
    assert server.client.get("/v1/recordings", headers={"Origin": server.url}).status_code == 200
    if "Host" not in headers:
        with pytest.raises(InvalidStatus, match="403"):
            connect(server.stream, additional_headers=headers, proxy=None)


def test_a_token_guards_all_but_health_and_moves_into_a_cookie(serving):
    server = serving("--token", "open-sesame")
    get = server.client.get
    assert [get(route).status_code for route in ("/", "/v1/models", "/?token=é")] == [401] * 3
    with pytest.raises(InvalidStatus, match="401"):
        connect(server.stream, proxy=None)
    with connect(f"{server.stream}?token=open-sesame", proxy=None) as stream:
        assert stream.ping().wait(30)
    headers = {"Authorization": "Bearer open-sesame", "Host": "laptop.example"}
    assert get("/v1/models", headers=headers).json() == {"spelling": ["builtin"], "text": []}
    assert get("/?token=open-sesame", follow_redirects=True).url == f"{server.url}/"
    assert "No text model" in server.client.post("/v1/classify", json={"texts": []}).text


def test_a_page_of_an_allowed_origin_can_call_the_api_and_no_other_can(
    serving, topics, chromium, tmp_path
):
    script = """async (url) => {
      const headers = { "Content-Type": "application/json", Authorization: "Bearer open-sesame" };
      const body = JSON.stringify({ texts: ["saw"] });
      const post = (headers) => fetch(`${url}/v1/classify`, { method: "POST", headers, body });
      const socket = new WebSocket(`${url.replace("http", "ws")}/v1/stream?token=open-sesame`);
      return Promise.all([
        new Promise((resolve) => { socket.onopen = socket.onerror = ({ type }) => resolve(type) }),
        post(headers).then(async (reply) => (await reply.json())[0].label, () => "blocked"),
        post({}).then((reply) => reply.status, () => "blocked"),
      ]);
    }"""
    with StaticHost(tmp_path) as allowed, StaticHost(tmp_path) as other:
        origins = [f"{allowed.url.upper()}/app/?a=1", "https://Bücher.example:443/"]
        flags = [word for url in origins for word in ("--allow-origin", url)]
        server, page = serving(topics, "--token", "open-sesame", *flags), chromium().page
        page.goto(allowed.url)
        assert page.evaluate(script, server.url) == ["open", "tool", 401]
        page.goto(other.url)
        assert page.evaluate(script, server.url) == ["error", "blocked", "blocked"]
    origin = "https://xn--bcher-kva.example"
    reply = server.client.get("/health", headers={"Origin": origin})
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, origin)


def test_a_saved_take_outlives_a_killed_server(server):
    frames = [{"time": time, "hands": hands.tolist()} for hands, time in take_of("cab")]
    take = {"phrase": "cab", "frames": frames}
    first, _ = (server.client.post("/v1/recordings", json=take).json()["id"] for _ in range(2))
    assert server.client.post("/v1/recordings", json=take | {"phrase": "../a"}).status_code == 400
    server.kill()
    assert dactylo.evaluate("builtin", server.recordings).clips == 2
    server.start()
    assert server.client.delete(f"/v1/recordings/{first}").json()["counts"] == {"cab": 1}
    assert server.client.delete(f"/v1/recordings/{first}").status_code == 404


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "needs a secret"),
        (["--token", "short"], "8 or more"),
        (["--allow-origin", "*"], "whole address"),
        (["--allow-origin", "null"], "whole address"),
        (["--allow-origin", "localhost:5173"], "whole address"),
        (["--allow-origin", "https://*.example.com"], "whole address"),
        (["--port", 70_000], "65535"),
        (["builtin", "builtin"], "Two models"),
        (["--recordings", __file__], "is a file"),
    ],
)
def test_a_mistake_gets_one_message(monkeypatch, flags, cause):
    monkeypatch.delenv("DACTYLO_TOKEN", raising=False)
    monkeypatch.delattr(socket, "create_server")  # so that a broken guard still opens no port
    assert cause in refusal("serve", *flags)


def test_a_port_in_use_is_named(server, tmp_path):
    command = [sys.executable, "-m", "dactylo", "serve", "--port", str(server.port)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert result.returncode == 2
    assert f"port {server.port}" in result.stderr


@pytest.mark.parametrize("sent_as", ["params", "data"])
def test_decoding_options_give_what_the_command_gives(server, tmp_path, sent_as):
    file = write_dataset(tmp_path, [("", 1, spelled("obrien"))]) / "1.parquet"
    (tmp_path / "names.txt").write_text("O'Brien\nJosé\n", "utf-8")
    flags = ["--words", tmp_path / "names.txt", "--only-words", "--alternatives", 2]
    printed = json.loads(run("transcribe", file, "--json", "--language", "none", *flags).stdout)
    options = {"words": ["O'Brien", "José"], "only_words": True, "alternatives": 2}
    (given,) = server.client.post(
        "/v1/transcribe",
        files={"file": ("x", file.read_bytes())},
        **{sent_as: options | {"language": "none"}},
    ).json()
    assert given == printed | {"source": "x"}
    assert [each["text"] for each in given["alternatives"]] == ["O'Brien", "José"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "klingon"}, "Choose from: en, none"),
        ({"characters": "vowels"}, "letters, digits, all"),
        ({"only_words": True}, "needs a list"),
        ({"alternatives": 1000}, "`alternatives` is 1000. It must be from 0 to 20"),
        ({"alternatives": "many"}, "alternatives"),
    ],
)
@pytest.mark.parametrize("sent_as", ["params", "data"])
def test_a_wrong_decoding_option_is_refused(server, tmp_path, options, cause, sent_as):
    file = write_dataset(tmp_path, [("", 1, spelled("cab"))]) / "1.parquet"
    upload = {"file": ("x", file.read_bytes())}
    response = server.client.post("/v1/transcribe", files=upload, **{sent_as: options})
    assert response.is_client_error
    assert cause in response.text

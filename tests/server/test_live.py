import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.sync.client import connect

from tests.helpers import take_of

VALUE = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5)
JSON = VALUE | st.lists(VALUE, max_size=4).map(lambda point: [[point] * 21])


def picture(size=(64, 48), format="JPEG"):
    Image.new("RGB", size).save(file := io.BytesIO(), format)
    return file.getvalue()


def finished(socket):
    """Every reply, up to that to a last `finish`."""
    socket.send('{"action": "finish"}')
    replies = [json.loads(socket.recv(60))]
    while replies[-1].get("action") != "finish":
        replies.append(json.loads(socket.recv(60)))
    return replies


def close_frame(server, message):
    """Send a message, and return the frame with which the server then closes the stream."""
    with connect(server.stream, proxy=None) as socket, pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
        socket.send(message)
        while True:
            socket.recv(60)
    return closed.value.rcvd


def test_streams_at_once_each_get_their_own_text(server):
    def spell(word):
        with connect(server.stream, proxy=None) as socket:
            for hands, time in take_of(word):
                wide = hands * [1, 2, 1]
                socket.send(json.dumps({"time": time, "hands": wide.tolist(), "aspect": 2}))
            last = finished(socket)[-1]
            socket.send('{"action": "clear"}')
            return last["text"], last["new_phrases"], json.loads(socket.recv(60))["text"]

    words = ["cab", "lady", "quick", "black"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(spell, words)) == [(word, [word], "") for word in words]


def test_pictures_that_come_too_fast_are_dropped_and_the_newest_is_read(server):
    with connect(server.stream, proxy=None) as socket:
        for _ in range(200):
            socket.send(picture())
        replies = finished(socket)
    assert replies[-1]["dropped"] + sum(reply["hands"] == [] for reply in replies) == 200
    assert replies[-1]["dropped"] > 100


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("{", "Invalid JSON"),
        ("{}", "one of hands"),
        ('{"hands": [[[1, 2, 3]]]}', "at least 21"),
        ('{"hands": [], "time": 1e300}', "seconds"),
        ('{"hands": [], "aspect": 0}', "aspect"),
        ('{"picture": "not base64!"}', "base64"),
        (b"", "whole JPEG"),
        (picture()[:300], "whole JPEG"),
        (picture((40_000, 1), "PNG"), "pixels at most"),
    ],
    ids=range(9),
)
def test_a_bad_message_closes_its_stream_with_a_reason(server, message, cause):
    assert cause in close_frame(server, message).reason


def test_too_large_a_message_closes_its_stream(server):
    assert close_frame(server, b"x" * 2_000_001).code == CloseCode.MESSAGE_TOO_BIG


@given(st.dictionaries(st.sampled_from(["hands", "time", "aspect", "action", "x"]), JSON))
def test_any_message_gets_a_reply_or_a_reason(server, message):
    with connect(server.stream, proxy=None) as socket:
        socket.send(json.dumps(message))
        assert json.loads(socket.recv(60)).keys() & {"text", "error"}


def test_landmarks_without_depth_or_times_are_taken(server):
    with connect(server.stream, proxy=None) as socket:
        socket.send(json.dumps({"hands": np.random.default_rng(0).random((1, 21, 2)).tolist()}))
        assert finished(socket)[-1]["dropped"] == 0


def test_a_stream_takes_decoding_options_from_its_address(server):
    address = f"{server.stream}?words=Mary%20Ann&words=Zoe&only_words=true&alternatives=3"
    with connect(address, proxy=None) as socket:
        for number, (hands, time) in enumerate(take_of("mary ann"), 1):
            socket.send(json.dumps({"time": time, "hands": hands.tolist()}))
            # Let the server catch up now and then, or it would drop frames.
            while number % 60 == 0 and json.loads(socket.recv(60))["time"] < time:
                pass
        last = finished(socket)[-1]
    assert last["text"] == last["alternatives"][0]["text"] == "Mary Ann"

    with connect(f"{server.stream}?characters=digits", proxy=None) as socket:
        for hands, time in take_of("vw"):
            socket.send(json.dumps({"time": time, "hands": hands.tolist()}))
        assert finished(socket)[-1]["text"] == "26"

    with connect(f"{server.stream}?language=klingon", proxy=None) as socket:
        assert "en, none" in json.loads(socket.recv(60))["error"]
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv(60)
        assert "en, none" in closed.value.rcvd.reason


@pytest.mark.parametrize(
    "encode",
    [
        lambda data: base64.b64encode(data).decode(),
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
        lambda data: base64.encodebytes(data).decode(),
        lambda data: "data:image/jpeg;base64," + base64.b64encode(data).decode(),
    ],
    ids=["plain", "URL-safe", "in lines", "a data URL"],
)
def test_a_picture_is_taken_in_any_usual_form_of_base64(server, encode):
    with connect(server.stream, proxy=None) as socket:
        socket.send(json.dumps({"picture": encode(picture())}))
        assert json.loads(socket.recv(60))["hands"] == []


def test_times_in_milliseconds_close_the_stream_with_the_remedy(server):
    with connect(server.stream, proxy=None) as socket:
        for hands, time in take_of("bear"):
            socket.send(json.dumps({"time": 1000 * time, "hands": hands.tolist()}))
            if error := json.loads(socket.recv(60)).get("error"):
                break
    assert "Divide milliseconds" in error

from itertools import count
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.spelling.data.landmarks import no_hands
from tests.helpers import one_hand, pictures, spelled
from tests.memory import memory_held

PAUSE = no_hands(70)[:, 0]


def pushed(stream, frames, start=0.0, fps=30):
    for number, frame in enumerate(frames):
        stream.push(frame, start + number / fps)
    return stream


@settings(max_examples=12)
@given(st.text("abcdlwy", min_size=1, max_size=5), st.integers(0, 99), st.integers(3, 40))
def test_a_phrase_reads_as_its_clip_does_however_often_it_is_read(reader, phrase, seed, every):
    frames = spelled(phrase, seed=seed)
    frames = frames[np.isfinite(frames).any(axis=(1, 2, 3)).argmax() :]
    stream = reader.stream()
    for number, frame in enumerate(frames):
        stream.push(frame, 100 + number / 30)
        if number % every == 0:
            assert stream.read().settled == ""
    whole = reader.transcribe(frames)
    assume(whole.text)
    assert stream.read().tail == whole.text
    assert [c.char for c in stream.finish().new_characters] == list(whole.text)


def test_settled_text_only_grows_through_pauses_and_long_phrases(reader):
    long = " ".join(["black", "quick", "lady"] * 5)
    frames = np.concatenate([one_hand("cab"), PAUSE, one_hand(long), PAUSE])
    stream, readings = reader.stream(), []
    for number, frame in enumerate(frames):
        stream.push(frame, number / 30)
        if number % 45 == 0 or number == len(frames) - 1:
            readings.append(stream.read())
    final = readings[-1]
    assert (final.text, final.tail) == (pushed(reader.stream(), frames).finish().text, "")
    assert all(final.text.startswith(each.settled) for each in readings)
    assert any(len(each.settled) > 10 and each.tail for each in readings)
    assert "".join(c.char for each in readings for c in each.new_characters) == final.text
    first, second = (phrase for each in readings for phrase in each.new_phrases)
    assert (first, f"{first} {second}") == ("cab", final.text)


def test_the_quick_tail_of_a_long_phrase_is_the_text_that_it_settles_to(reader):
    frames, stream = one_hand("black quick lady black quick", pace=0.6), reader.stream()
    for number, frame in enumerate(frames):
        stream.push(frame, number / 30)
        if number % 20 == 0:
            stream.read()
    assert 12 * 30 < len(frames) < 30 * 30
    assert stream.read().tail == stream.finish().text == "black quick lady black quick"


def test_a_slow_camera_and_a_long_gap(reader):
    stream = pushed(reader.stream(), one_hand("lab")[::3], fps=10)
    result = pushed(stream, one_hand("day"), start=1e9).finish()
    assert result.new_phrases == ("lab", "day")
    assert result.new_characters[-1].start == pytest.approx(1e9, abs=5)


@pytest.mark.slow
def test_memory_stays_flat_while_a_hand_never_leaves(reader):
    frames, stream, sizes = one_hand("abc lady", pace=0.4), reader.stream(), []
    frames = np.tile(frames[np.isfinite(frames).all(axis=(1, 2))], (20, 1, 1))[:2160]
    with memory_held() as held:
        for lap in range(3):
            pushed(stream, frames, start=lap * len(frames) / 30).read()
            sizes.append(held())
    assert sizes[2] - sizes[1] < 100_000  # a lap's frames are 1 MB


@pytest.mark.parametrize(
    ("frame", "time", "cause"),
    [
        (None, 5, "must rise"),
        (None, float("nan"), "usable number"),
        (np.zeros((20, 3)), 6, "shape"),
        ("hand", 6, "array of numbers"),
    ],
)
def test_a_bad_frame_is_refused_and_the_stream_goes_on(reader, frame, time, cause):
    stream = reader.stream()
    stream.push([], 5)
    with pytest.raises(DactyloError, match=cause):
        stream.push(frame, time)
    assert pushed(stream, one_hand("lab"), start=5.1).finish().text == "lab"


def test_pictures_give_the_text_of_their_video(reader, real):
    video = real / "videos" / "clip6.mp4"
    with reader.stream() as stream:
        for picture in pictures(video):
            stream.push_picture(picture.rgb(), picture.seconds)
        result = stream.finish()
    assert (result.text, result.new_characters) == ("bear", reader.transcribe(video).characters)


@pytest.mark.parametrize("start", [0, 5_000.25, 1.8e12])
@pytest.mark.parametrize("fps", [10, 30, 120])
def test_times_in_milliseconds_are_refused(reader, start, fps):
    with pytest.raises(DactyloError, match="Divide milliseconds by 1,000"):
        pushed(reader.stream(), one_hand("bear"), start, fps / 1000)


def test_milliseconds_are_refused_even_if_some_frames_come_in_pairs(reader):
    stream, hand = reader.stream(), one_hand("b")[len(one_hand("b")) // 2]
    for time in 0, 33, 34, 67, 100:
        stream.push(hand, time)
    with pytest.raises(DactyloError, match="milliseconds"):
        stream.push(hand, 133)


def test_frames_that_really_are_far_apart_are_taken(reader, monkeypatch):
    hand = one_hand("b")[len(one_hand("b")) // 2]
    after_a_phrase = pushed(pushed(reader.stream(), one_hand("lab")), [hand] * 9, 100, fps=0.1)
    assert after_a_phrase.finish().text.startswith("lab")

    clock = count(step=5)
    monkeypatch.setattr("dactylo.spelling.streaming.time", Mock(monotonic=lambda: next(clock)))
    assert set(pushed(reader.stream(), [hand] * 9, fps=0.2).finish().text) <= {"b", " "}

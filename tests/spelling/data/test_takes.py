import json
from dataclasses import astuple

import numpy as np
import pytest

import dactylo
from dactylo import DactyloError
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.splits import DataOptions, load_training_data
from dactylo.spelling.data.takes import TakeStore
from dactylo.training.config import TrainingOptions
from tests.helpers import TINY_SMALL, take_of


def test_takes_make_a_data_set_that_keeps_a_user_s_edits(tmp_path):
    recordings = TakeStore(tmp_path)
    assert recordings.add(" Cab ", take_of("cab")) == 1
    edited = "\ufeffPath;Phrase;Note\r\ntakes/1.parquet;cab;good, I think\r\n"
    (tmp_path / "train.csv").write_text(edited, "utf-8")
    assert [recordings.add("lady", take_of("lady")) for _ in range(2)] == [2, 3]
    assert recordings.remove(2) is True
    assert recordings.remove(2) is False

    assert TakeStore(tmp_path).counts() == {"cab": 1, "lady": 1}
    assert "good, I think" in (tmp_path / "train.csv").read_text()
    assert dactylo.evaluate("builtin", tmp_path).score == 1


def test_a_write_that_fails_leaves_the_earlier_takes_whole(tmp_path, monkeypatch):
    recordings = TakeStore(tmp_path)
    recordings.add("cab", take_of("cab"))
    with monkeypatch.context() as patch:
        patch.setattr("dactylo.spelling.data.takes.write_atomically", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            recordings.add("lady", take_of("lady"))
    recordings.add("bad", take_of("bad"))
    assert dactylo.evaluate("builtin", tmp_path).score == 1


def test_removing_the_only_take_leaves_a_folder_that_takes_more(tmp_path):
    recordings = TakeStore(tmp_path)
    recordings.remove(recordings.add("cab", take_of("cab")))
    assert recordings.counts() == {}
    assert recordings.add("cab", take_of("cab")) == 1


@pytest.mark.parametrize(
    ("phrase", "change", "cause"),
    [
        ("=cmd()", lambda take: take, "letters from a to z"),
        ("a", lambda take: [(hands[:0], time) for hands, time in take], "No hand"),
        ("a", lambda take: [*take, (take[0][0], 1e9)], "60 seconds"),
        ("ab" * 40, lambda take: take, "long enough"),
    ],
)
def test_a_useless_take_is_refused(tmp_path, phrase, change, cause):
    with pytest.raises(DactyloError, match=cause):
        TakeStore(tmp_path / "r").add(phrase, change(take_of("a")))
    assert not (tmp_path / "r").exists()


def test_a_take_is_saved_once_for_each_key_and_a_key_outlasts_its_number(tmp_path):
    recordings = TakeStore(tmp_path)
    assert [recordings.add("cab", take_of("cab"), key) for key in ("", "a", "a", "")] == [
        1,
        2,
        2,
        3,
    ]
    for number in 2, 3:
        recordings.remove(number)
    recordings.add("lady", take_of("lady"), "b")
    assert list(map(astuple, recordings.takes())) == [
        (1, "cab", "takes/1.parquet"),
        (2, "lady", "b"),
    ]


PHRASES = ["cab", "l", "lady"]


def line_of(phrase, scale=1):
    frames = [{"time": scale * time, "hands": hands.tolist()} for hands, time in take_of(phrase)]
    return json.dumps({"phrase": phrase, "frames": frames[::2]})


def training_clips(path):
    unset = dict.fromkeys(["minutes", "limit"])
    config = TrainingOptions(**unset, epochs=1, lr=1, batch_size=2, valid_share=0, seed=0)
    data = load_training_data(DataOptions(path, ClipCache.at(None)), config, TINY_SMALL)
    return [data.draw(index, None) for index in range(data.size)]


def test_a_downloaded_file_is_the_data_set_that_the_server_would_have_saved(tmp_path, reader):
    file = tmp_path / "Takes (1).JSONL"
    file.write_text("\ufeff" + "\r\n\r\n".join(map(line_of, PHRASES)), "utf-8")
    store = TakeStore(tmp_path / "saved")
    for phrase in PHRASES:
        store.add(phrase, take_of(phrase)[::2])

    both = list(zip(training_clips(file), training_clips(store.folder), strict=True))
    assert len(both) == len(PHRASES)
    for downloaded, saved in both:
        assert downloaded.phrase == saved.phrase
        np.testing.assert_array_equal(downloaded.frames, saved.frames)
    assert [(each.id, each.text) for each in reader.transcribe_all(file)] == [
        *enumerate(PHRASES, 1)
    ]
    assert dactylo.inspect(file).clips == 3


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (lambda: line_of("l")[:-9], "line 2: this is not JSON"),
        (lambda: '{"text": "hello", "label": "a"}', "row 2: this is not a take"),
        (lambda: line_of("l").replace("]]]", "], [1, 2]]]"), "row 2: .* at most 21"),
        (lambda: line_of("l", scale=1000), "row 2: .* times are seconds"),
        (lambda: line_of("l").replace('"l"', '"é"'), "row 2: the phrase 'é'"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, second, cause):
    (tmp_path / "t.jsonl").write_text(f"{line_of('cab')}\n{second()}\n", "utf-8")
    with pytest.raises(DactyloError, match=cause):
        training_clips(tmp_path / "t.jsonl")


def test_an_empty_file_is_refused(tmp_path):
    (tmp_path / "t.jsonl").touch()
    with pytest.raises(DactyloError, match="has no takes"):
        dactylo.evaluate("builtin", tmp_path / "t.jsonl")

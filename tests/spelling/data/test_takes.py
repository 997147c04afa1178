from dataclasses import astuple

import pytest

import dactylo
from dactylo import DactyloError
from dactylo.spelling.data.takes import TakeStore
from tests.helpers import take_of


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

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dactylo
from dactylo.spelling.config import BUILTIN
from dactylo.spelling.data.cache import ClipCache, load_corpus
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.data.landmarks import detected
from dactylo.spelling.orientation import turned
from dactylo.spelling.video.tracker import Sighting
from tests.helpers import TINY_SMALL, grey, one_hand, spelled, write_video


@pytest.mark.parametrize("quarters", [1, 2, 3])
@pytest.mark.parametrize("word", ["black", "tiger"])
def test_turned_landmarks_read_as_upright_ones(reader, word, quarters):
    result = reader.transcribe(turned(spelled(word), quarters))
    assert (result.text, result.note) == (word, None)


@pytest.mark.parametrize("word", ["h", "q", "gh", "pq", "high", "php", "pig"])
def test_letters_that_are_spelled_sideways_are_left_so(reader, word):
    for seed in range(3):
        frames = spelled(word, seed=seed)
        with reader.stream() as stream:  # which turns nothing
            for number, frame in enumerate(frames):
                stream.push(frame, number / 30)
            as_it_is = stream.finish().text
        result = reader.transcribe(frames)
        assert result.text == as_it_is
        assert result.note is None or not result.text


def test_one_letter_is_too_little_to_turn_a_clip_by(reader):
    assert "the hand lies sideways" in reader.transcribe(turned(spelled("y", 1), 1)).note


def test_another_alphabet_is_never_turned(tmp_path):
    manifest = shutil.copytree(BUILTIN, tmp_path / "m") / "dactylo.json"
    fields = json.loads(manifest.read_text())
    fields["training"]["own_alphabet"] = True
    manifest.write_text(json.dumps(fields))
    result = dactylo.load(tmp_path / "m").transcribe(turned(spelled("black"), 2))
    assert result.text != "black" or "sideways" in result.note


@pytest.fixture
def film(tmp_path, monkeypatch):
    """Makes a video of 64 by 48 pixels, in which the tracker finds a given hand."""

    def follow(_landmarker, _last, _rgb, seconds):
        hands = filmed[round(seconds * 30)][None]
        return Sighting(hands[detected(hands)], seconds)

    def make(hand, phrase=""):
        filmed[:] = hand
        Path("train.csv").write_text(f"path,phrase\na.mp4,{phrase}\n", encoding="utf-8")
        return write_video(Path("a.mp4"), grey(len(hand)))

    filmed = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dactylo.spelling.video.tracking.follow", follow)
    return make


def test_a_later_word_shows_which_way_up_the_first_one_is(reader, film):
    hand = np.concatenate([one_hand("h"), np.full((70, 21, 3), np.nan), one_hand("black")])
    upright = reader.transcribe(film(hand)).text
    assert upright == "h black" == reader.transcribe(film(turned(hand, 3))).text


@pytest.mark.parametrize(("phrase", "size"), [("black", ("48", "64")), ("чёрный", ("64", "48"))])
def test_track_and_training_turn_a_video_of_asl(film, phrase, size):
    hand = one_hand("black")
    # The upright picture is 48 wide, and was turned clockwise.
    sideways = (turned(hand, 1) + np.array([64 / 48, 0, 0])) * 48 / 64
    film(sideways, phrase)
    expected = hand if phrase == "black" else sideways
    (entry,) = read_entries(dactylo.track("train.csv", out="out"))
    assert (entry.row["width"], entry.row["height"]) == size
    ((_, tracked),) = read_clips([entry])
    (cached,) = load_corpus(read_entries(Path()), ClipCache(Path("cache"))).clips
    for frames in tracked.frames / [1, entry.aspect, 1], cached.load(TINY_SMALL).frames:
        np.testing.assert_allclose(
            frames[detected(frames)], expected[detected(expected)], atol=1e-3
        )

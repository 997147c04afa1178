from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dactylo.api.load import find_model
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.hand_slots import assign_slots
from dactylo.spelling.data.landmarks import no_hands, to_columns
from dactylo.spelling.decoding.decoder import collapse_spaces, text_of
from dactylo.spelling.decoding.options import configure_decoder
from dactylo.spelling.decoding.phrases import PhraseSegmenter
from dactylo.spelling.inference import load_decoder
from tests.helpers import one_hand, spelled
from tests.memory import memory_held

DECODER = load_decoder(find_model("builtin"))


def read(frames):
    return DECODER.read(Clip(frames)).characters


def alone(phrase, **options):
    hand = one_hand(phrase, **options)
    frames = no_hands(len(hand))
    frames[:, 0] = hand
    return frames


# The second has no gap to cut at. The prior would add some, each a toss-up.
@pytest.mark.parametrize(
    ("phrase", "language"), [("black bird " * 14, "en"), ("blackbird" * 26, "none")]
)
def test_windows_give_the_text_of_one_pass_over_everything(phrase, language):
    decoder = configure_decoder(DECODER, language=language)
    frames = alone(phrase.strip())
    assert len(frames) > 2700
    steps = decoder.steps(decoder.network(to_columns(frames)), Clip(frames))
    whole = decoder.search(steps).hypotheses[0].text
    characters = decoder.read(Clip(frames)).characters
    assert text_of(characters) == " ".join(whole.split())
    assert all(a.start < a.end <= b.start for a, b in pairwise(characters))
    assert len(frames) / 30 - 4 < characters[-1].end <= len(frames) / 30 + 0.001


@settings(max_examples=8)
@given(st.lists(st.integers(0, 1500), max_size=6))
def test_how_frames_arrive_changes_nothing(cuts):
    frames = alone("black bird " * 8)
    phrase = DECODER.start_phrase(0)
    for part in np.split(frames, sorted(cuts)):
        phrase.push(Clip(part))
    characters = collapse_spaces(phrase.pop_settled().followed_by(phrase.tail()).characters)
    assert "black" in text_of(characters)
    assert characters == read(frames)


def test_a_recording_is_cut_where_the_hand_is_away_and_keeps_its_clock():
    first, second = alone("black"), alone("bird")
    second[..., 0] = 1 - second[..., 0]  # another person, who is left-handed
    recording = PhraseSegmenter(DECODER)
    recording.push(np.concatenate([no_hands(100), first, no_hands(3000), second]))
    characters = recording.finish().characters
    assert text_of(characters) == "black bird"
    offset = (3100 + len(first)) / 30
    assert characters[6].start == pytest.approx(offset + read(second)[0].start, abs=0.15)


@pytest.mark.parametrize("gap", [90, 200, 400, 4000])
def test_a_long_gap_inside_a_clip_is_one_space(gap):
    word = alone("bird")  # a clip is one hand's, so the same one spells on both sides
    assert text_of(read(np.concatenate([word, no_hands(gap), word]))) == "bird bird"


@pytest.mark.slow
def test_a_long_stretch_without_a_hand_is_let_go():
    phrase, sizes = DECODER.start_phrase(0), []
    with memory_held() as held:
        for _ in range(2):
            phrase.push(Clip(no_hands(8100)))
            phrase.pop_settled()
            sizes.append(held())
    assert sizes[1] - sizes[0] < 1_000_000  # a lap's outputs are 2.5 MB


@pytest.mark.slow
def test_frames_that_were_read_are_let_go():
    frames, recording = assign_slots(spelled("black bird")), PhraseSegmenter(DECODER)
    with memory_held() as held:
        for _ in range(60):
            recording.push(frames.copy())
        assert held() < 60 * frames.nbytes / 5

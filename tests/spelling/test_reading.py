import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dactylo.spelling.clip import Clip
from dactylo.spelling.decode import search
from dactylo.spelling.landmarks import no_hands, to_columns
from dactylo.spelling.manifest import find_model
from dactylo.spelling.network import Network
from dactylo.spelling.read.steady import steadied
from dactylo.spelling.reading import Phrase, Reader, Recording, text_of
from tests.helpers import one_hand, spelled

NETWORK = Network(find_model("builtin"))
READER = Reader(NETWORK, NETWORK.architecture, NETWORK.alphabet)


def read(frames):
    return READER.read(Clip(frames))


def alone(phrase, **options):
    hand = one_hand(phrase, **options)
    frames = no_hands(len(hand))
    frames[:, 0] = hand
    return frames


@pytest.mark.parametrize("phrase", ["black bird " * 14, "blackbird" * 26])
def test_windows_give_the_text_of_one_pass_over_everything(phrase):
    frames = alone(phrase.strip())
    assert len(frames) > 2700
    whole = "".join(
        spike.char for spike in search(NETWORK(to_columns(frames))[0], NETWORK.alphabet)
    )
    characters = read(frames)
    assert text_of(characters) == whole.strip()
    assert all(a.start < a.end <= b.start for a, b in pairwise(characters))
    assert len(frames) / 30 - 4 < characters[-1].end <= len(frames) / 30 + 0.001


@settings(max_examples=8)
@given(st.lists(st.integers(0, 1500), max_size=6))
def test_how_frames_arrive_changes_nothing(cuts):
    frames = alone("black bird " * 8)
    phrase = Phrase(READER)
    for part in np.split(frames, sorted(cuts)):
        phrase.push(to_columns(part))
    assert phrase.finish() == read(frames)


def test_a_recording_is_cut_where_the_hand_is_away_and_keeps_its_clock():
    first, second = alone("black"), alone("bird")
    second[..., 0] = 1 - second[..., 0]  # another person, who is left-handed
    recording = Recording(READER)
    recording.push(np.concatenate([no_hands(100), first, no_hands(3000), second]))
    characters = recording.finish()
    assert text_of(characters) == "black bird"
    offset = (3100 + len(first)) / 30
    assert characters[6].start == pytest.approx(offset + read(second)[0].start, abs=0.15)


@pytest.mark.parametrize("gap", [90, 400, 4000])
def test_a_long_gap_inside_a_clip_is_one_space(gap):
    word = alone("bird")  # a clip is one hand's, so the same one spells on both sides
    assert text_of(read(np.concatenate([word, no_hands(gap), word]))) == "bird bird"


def test_frames_that_were_read_are_let_go():
    frames, recording = steadied(spelled("black bird")), Recording(READER)
    tracemalloc.start()
    for _ in range(60):
        recording.push(frames.copy())
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 60 * frames.nbytes / 5

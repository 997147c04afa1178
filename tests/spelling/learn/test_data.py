import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.spelling.landmarks import no_hands
from dactylo.spelling.learn.data import hold_out, load_data
from dactylo.spelling.learn.task import SpellingTask
from dactylo.training.settings import Settings
from tests.helpers import spelled, write_dataset

SETTINGS = Settings(epochs=1, minutes=None, batch_size=2, lr=1, valid_share=0.2, limit=None, seed=0)


def clips_of(data):
    return [data.draw(index, np.random.default_rng(index)) for index in range(data.size)]


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=1), st.floats(0, 0.9))
def test_no_character_loses_its_last_source(groups, share):
    held = hold_out(dict(enumerate(groups)), share, np.random.default_rng(0))
    kept = [group for index, group in enumerate(groups) if index not in held]
    assert set().union(*kept) == set().union(*groups)


def test_validation_signers_are_unseen_and_every_clip_is_trained_on_once_an_epoch(tmp_path):
    frames = spelled("ab")
    write_dataset(
        tmp_path, [("ab" * (1 + n % 5) + "c" * (n // 10), n % 10, frames) for n in range(50)]
    )
    data = load_data(tmp_path, None, SETTINGS)
    unseen = {clip.signer for clip in data.valid}
    assert (len(unseen), len(data.valid), data.size) == (2, 10, 40)
    assert unseen.isdisjoint(clip.signer for clip in clips_of(data))

    task = SpellingTask(None, "abc", data, SETTINGS, "")
    lengths = [
        n for step in range(task.steps_per_epoch) for n in task.batch(1, step).lengths.tolist()
    ]
    assert sorted(lengths) == sorted(len(clip.phrase) for clip in clips_of(data))


def test_clips_that_cannot_be_learned_from_are_counted_and_skipped(tmp_path, caplog):
    frames = spelled("ab")
    bad = [("abba", 1, frames[:6]), ("ab", 1, frames[:0]), ("ab", 1, no_hands(50))]
    data = load_data(write_dataset(tmp_path, [*bad, ("ab", 1, frames)]), None, SETTINGS)
    assert data.size == 1
    assert "skipped 2 clips too short for the phrase, 1 clip without a hand" in caplog.text
    with pytest.raises(DactyloError, match="no clip to train on"):
        load_data(write_dataset(tmp_path, bad), None, SETTINGS)


def test_composed_training_clips_never_borrow_from_a_held_out_signer(real):
    settings = SETTINGS.model_copy(update={"limit": 200})
    data = load_data(real / "handshapes-open.parquet", None, settings)
    unseen = {clip.signer for clip in data.valid}
    assert unseen
    assert unseen.isdisjoint({"ayspi", "digits", *(clip.signer for clip in clips_of(data))})

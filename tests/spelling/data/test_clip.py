import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo.spelling.data.augment import augment
from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.hand_slots import Resampler
from dactylo.spelling.data.landmarks import detected
from tests.helpers import composer, spelled, with_body


def ramp(values):
    return np.asarray(values, np.float32)[:, None, None, None] * np.ones((2, 21, 3), np.float32)


@pytest.mark.parametrize("fps", [10, 12.5, 24, 60])
def test_resampling_keeps_the_time_of_every_movement(fps):
    frames = Clip(ramp(np.arange(2 * fps) / fps)).at_model_rate(fps).frames
    assert len(frames) == 60
    np.testing.assert_allclose(frames[:57, 0, 0, 0], np.arange(57) / 30, atol=1e-5)


def test_resampling_does_not_widen_a_gap():
    assert (~detected(Clip(ramp([1, 1, np.nan, 1, 1])).at_model_rate(10).frames)[:, 0]).sum() == 3


@given(st.lists(st.floats(0.01, 0.5), min_size=1, max_size=30))
def test_uneven_frames_come_out_evenly(gaps):
    times, resampler = np.r_[0, np.cumsum(gaps)], Resampler()
    frames = np.concatenate([resampler.push(ramp([time])[0], time) for time in times])
    assert abs(len(frames) - 1 - times[-1] * 30) <= 1
    np.testing.assert_allclose(frames[:, 0, 0, 0], np.arange(len(frames)) / 30, atol=1e-3)


def test_a_double_letter_needs_a_step_between():
    assert fits_ctc("abc", 4)
    assert not fits_ctc("abb", 4)
    assert not fits_ctc("a", 0)


@given(st.integers(0, 10**6))
def test_augmenting_keeps_labels_in_step_and_the_original_whole(seed):
    rng = np.random.default_rng(seed)
    clip = composer().improvise(rng)
    before = clip.frames.copy()
    changed = augment(clip, rng)
    assert len(changed.shown) == len(changed.frames)
    assert abs((changed.shown > 0).mean() - (clip.shown > 0).mean()) < 0.1
    assert not np.array_equal(changed.frames, before, equal_nan=True)
    np.testing.assert_array_equal(clip.frames, before)


@given(st.integers(0, 10**6), st.booleans())
def test_augmenting_never_makes_a_clip_too_short(seed, strong):
    clip = augment(Clip(ramp(range(10)), "abcdef"), np.random.default_rng(seed), strong)
    assert fits_ctc(clip.phrase, len(clip.frames))


def test_strong_augmenting_sometimes_leaves_the_hands_alone_as_a_video_does():
    clip = with_body(spelled("black"))
    changed = [augment(clip, np.random.default_rng(seed), strong=True) for seed in range(100)]
    assert all(len(each.body) == len(each.frames) for each in changed)
    assert 10 < sum(np.isnan(each.body).all() for each in changed) < 35
    assert np.isfinite(clip.body).all()

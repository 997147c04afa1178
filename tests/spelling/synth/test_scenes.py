from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.spelling.data.augment import augment
from dactylo.spelling.data.clip import Clip, fits_ctc
from dactylo.spelling.data.landmarks import detected
from dactylo.spelling.synth.handshapes import POINT_COLUMNS, read_handshapes
from dactylo.spelling.synth.pose import to_points
from dactylo.spelling.synth.scenes import SceneComposer

SHAPES = read_handshapes()


def write_takes(path, takes):
    """A handshapes file from {label: palm lengths that the hand travels in each frame}."""
    rng, rows = np.random.default_rng(0), []
    for label, speed in takes.items():
        hand = to_points(SHAPES.pick("b", *SHAPES.takes, rng))[0]
        for frame in range(12):
            points = 0.1 * (hand + rng.normal(0, 0.01, (21, 3)) + [speed * frame, 0, 0])
            cells = dict(zip(POINT_COLUMNS, points.T.ravel().tolist(), strict=True))
            rows.append({"label": label, "take": 1, "frame": frame, "aspect": 1.0} | cells)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


@given(st.integers(0, 10**6), st.sampled_from([SHAPES.characters, "a", "z7", "0"]), st.booleans())
def test_a_clip_s_frames_show_its_phrase_and_nothing_else(seed, characters, strong):
    rng = np.random.default_rng(seed)
    clip = SceneComposer(SHAPES.limited_to(characters)).improvise(rng)
    shown = [chr(code) for code, _ in groupby(clip.shown.tolist()) if code]
    assert set(shown) <= set(clip.phrase)
    assert bool(shown) == bool(clip.phrase)
    for each in clip, augment(clip, rng, strong):
        assert len(each.shown) == len(each.frames)
        assert fits_ctc(each.phrase, len(each.frames))
        assert np.isfinite(each.frames[detected(each.frames)]).all()


def test_a_phrase_that_came_out_as_one_character_is_composed(monkeypatch):
    monkeypatch.setattr("dactylo.spelling.synth.scenes.random_phrase", lambda *_: "5")
    monkeypatch.setattr("dactylo.spelling.synth.scenes._DOUBLE_Z_PROBABILITY", 1)
    composer, rng = SceneComposer(SHAPES), np.random.default_rng(0)
    assert "5" in {composer.improvise(rng).phrase for _ in range(20)}


def test_there_are_signs_lone_letters_and_phrases():
    composer, rng = SceneComposer(SHAPES), np.random.default_rng(0)
    phrases = [composer.improvise(rng).phrase for _ in range(100)]
    assert 8 < phrases.count("") < 30
    assert sum(len(each) == 1 and each.isalpha() for each in phrases) > 4
    assert any(" " in each for each in phrases)


def test_words_run_on_and_other_signing_sets_them_off():
    composer, rng = SceneComposer(SHAPES), np.random.default_rng(0)
    clips = [composer.improvise(rng) for _ in range(100)]
    assert any(len(clip.phrase.split()) > 2 and ord(" ") not in clip.shown for clip in clips)
    assert any(clip.phrase.startswith(" ") and clip.phrase.strip() for clip in clips)


def test_only_a_composed_clip_is_put_in_an_upright_picture_and_loses_many_frames():
    def squeezed_and_patchy(clip):
        varied = [augment(clip, np.random.default_rng(seed)).frames[:, 1] for seed in range(100)]
        heights = [np.nanmedian(np.ptp(hand[..., 1], axis=1)) for hand in varied]
        lost = [1 - detected(hand).mean() for hand in varied]
        return np.mean(np.less(heights, 0.65 * np.ptp(hand[:, 1]))), np.mean(np.greater(lost, 0.2))

    hand = to_points(SHAPES.pick("b", *SHAPES.takes, np.random.default_rng(0)))[0]
    frames = np.broadcast_to(hand, (150, 2, 21, 3))
    assert min(squeezed_and_patchy(Clip(frames, "b", shown=np.full(150, ord("b"))))) > 0.12
    assert max(squeezed_and_patchy(Clip(frames, "b"))) < 0.08


def test_takes_are_sorted_into_holds_movements_and_what_is_not_spelling(tmp_path):
    path = write_takes(tmp_path / "t.parquet", {"b": 0, "z": 0.2, "Idle": 0, "sign": 0.2})
    shapes = read_handshapes(path)
    lengths = {
        char: [len(take) for take in takes] for char, takes in shapes.takes["signer"].items()
    }
    assert lengths == {"b": [1, 1, 1], "z": [10]}
    assert (len(shapes.jitter["signer"]), len(shapes.not_spelling["signer"])) == (1, 2)
    assert shapes.only([]).not_spelling == {}
    rng = np.random.default_rng(0)
    assert {*"".join(SceneComposer(shapes).improvise(rng).phrase for _ in range(40))} == {*"bz "}


@pytest.mark.parametrize(
    ("label", "cause"), [("sign", "no row that is"), ("wave", "'idle' or 'sign'")]
)
def test_a_file_without_characters_is_refused(tmp_path, label, cause):
    with pytest.raises(DactyloError, match=cause):
        read_handshapes(write_takes(tmp_path / "t.parquet", {label: 0}))

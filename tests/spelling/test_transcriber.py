import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.spelling.data.arrays import as_clip
from dactylo.spelling.data.clip import interpolate
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.data.landmarks import mirrored, no_hands, to_columns
from tests.helpers import composer, one_hand, spelled, write_dataset


@pytest.mark.parametrize("pace", [0.3, 0.8, 2.5])
@pytest.mark.parametrize("phrase", ["quick jazz", "hello 1957", "amy fox"])
def test_it_reads_movements_doubles_digits_and_spaces_at_any_pace(reader, phrase, pace):
    texts = [reader.transcribe(spelled(phrase, pace, seed)).text for seed in range(5)]
    assert texts.count(phrase) >= 3, texts


@given(st.integers(0, 10**6))
def test_a_mirrored_clip_gives_the_same_text(reader, seed):
    frames = composer().improvise(np.random.default_rng(seed)).frames
    assume(text := reader.transcribe(frames).text)
    assert reader.transcribe(mirrored(frames)).text == text
    assert reader.transcribe(mirrored(frames)[:, ::-1]).text == text


@pytest.mark.parametrize("fps", [10, 15, 24, 60])
def test_other_frame_rates_give_the_same_text_and_times(reader, fps):
    frames = spelled("black")
    expected = reader.transcribe(frames)
    result = reader.transcribe(interpolate(frames, np.arange(0, len(frames), 30 / fps)), fps=fps)
    assert result.text == expected.text == "black"
    starts = [[each.start for each in one.characters] for one in (result, expected)]
    np.testing.assert_allclose(*starts, atol=0.15)


@pytest.mark.parametrize("aspect", [9 / 16, 16 / 9])
def test_the_aspect_is_undone(reader, aspect):
    frames = spelled("black")
    result = reader.transcribe(frames * [1, aspect, 1], aspect=aspect)
    assert result.text == "black"
    assert result.confidence == pytest.approx(reader.transcribe(frames).confidence, abs=2e-4)


def test_an_idle_hand_is_ignored_even_when_the_labels_flip(reader):
    hand, rng = one_hand("black"), np.random.default_rng(0)
    idle = one_hand("b", pace=3)[45] * [-1, 1, 1] + [1.4, 0.2, 0]
    frames = np.stack([hand, idle + rng.normal(0, 0.002, hand.shape)], axis=1)
    flipped = rng.random(len(frames)) < 0.5
    frames[flipped] = frames[flipped, ::-1]
    result = reader.transcribe(frames)
    assert (result.text, result.note) == ("black", None)


def test_characters_are_timed_by_their_holds(reader):
    clip = composer().spell("black", np.random.default_rng(0), pace=1.5)
    result = reader.transcribe(clip.frames)
    assert result.text == "black"
    for character in result.characters:
        held = np.flatnonzero(clip.shown == ord(character.char)) / 30
        assert (character.start, character.end) == pytest.approx((held[0], held[-1]), abs=0.3)
        assert 0.8 < character.confidence <= 1


def test_every_array_layout_reads_alike(reader):
    hand = one_hand("black")
    two = no_hands(len(hand))
    two[:, 1] = hand
    holistic = np.full((len(hand), 543, 3), 0.5)
    holistic[:, 468:489], holistic[:, 522:] = np.nan, hand
    layouts = [hand.tolist(), hand[..., :2], two, np.nan_to_num(two), to_columns(two), holistic]
    layouts.append(holistic.transpose(0, 2, 1).reshape(len(hand), -1))
    layouts += [each.reshape(len(hand), -1) for each in (hand, two, np.nan_to_num(two), holistic)]
    layouts.append(two.reshape(len(hand), 42, 3))
    layouts += [each.reshape(len(hand), -1) for each in (two[..., :2], two - [0, 0, 0.5])]
    assert [reader.transcribe(layout).text for layout in layouts] == ["black"] * 14


def test_columns_that_form_no_hand_get_a_note(reader, caplog):
    reader.transcribe(np.random.default_rng(0).random((60, 126)))
    assert "In no order do these 126 columns form a hand" in caplog.text


@given(st.integers(0, 10**6), st.permutations([1, 2, 3]), st.sampled_from([np.nan, 0]))
def test_a_flattened_array_is_read_in_the_order_that_it_has(seed, order, no_hand):
    frames = composer().improvise(np.random.default_rng(seed), 3).frames
    frames = np.nan_to_num(frames, nan=no_hand)
    rows = frames.transpose(0, *order).reshape(len(frames), -1)
    np.testing.assert_array_equal(as_clip(rows).frames, frames)


def test_the_real_clips_keep_either_order_and_get_no_note(reader, real):
    for name in "words", "fluent":
        entries = read_entries(real / name)
        clips = [clip for _, clip in read_clips(entries)]
        assert len(clips) == len(entries) > 0
        for clip in clips:
            for rows in to_columns(clip.frames), clip.frames.reshape(len(clip.frames), -1):
                np.testing.assert_array_equal(as_clip(rows).frames, clip.frames)
        assert {each.note for each in reader.transcribe_all(real / name) if each.text} == {None}


def test_two_people_who_spell_get_a_note(reader):
    first, second = one_hand("black"), one_hand("wolf") + np.array([1, 0, 0])
    frames = no_hands(len(first) + len(second))
    frames[: len(first), 0], frames[30 : 30 + len(second), 1] = first, second
    result = reader.transcribe(frames)
    assert result.text in {"black", "wolf"}
    assert result.note.startswith("two hands spell at once")


def test_eight_frames_a_second_get_a_note_and_ten_do_not(reader):
    frames = spelled("black", pace=1)
    assert reader.transcribe(frames[::4], fps=8).note.startswith("at 8 frames a second")
    assert reader.transcribe(frames[::3], fps=10).note is None


@pytest.mark.parametrize(
    ("frames", "note"),
    [([], "no frames"), (no_hands(0), "no frames"), (no_hands(2000), "no hand was found")],
)
def test_nothing_to_read_is_empty_text_and_a_note(reader, caplog, frames, note):
    result = reader.transcribe(frames)
    assert (result.text, result.confidence, result.characters, result.note) == ("", 0, (), note)
    assert note in caplog.text


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 0.5])
def test_a_ruined_frame_does_not_ruin_the_clip(reader, value):
    hand = one_hand("black", pace=1)
    hand[len(hand) // 2] = value
    assert reader.transcribe(hand).text == "black"


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (np.zeros((5, 20, 3)), {}, r"shape \[5, 20, 3\]"),
        ([["a"]], {}, "array of numbers"),
        (no_hands(5), {"fps": 0}, "frame rate"),
        (no_hands(5), {"aspect": float("nan")}, "aspect"),
        (no_hands(15_000), {"fps": 1}, "4 hours"),
    ],
)
def test_bad_landmarks_are_refused(reader, source, options, cause):
    with pytest.raises(DactyloError, match=cause):
        reader.transcribe(source, **options)


def test_several_clips_need_transcribe_all(reader, tmp_path):
    write_dataset(tmp_path, [(word, 1, spelled(word)) for word in ("black", "bird")])
    with pytest.raises(DactyloError, match="transcribe_all"):
        reader.transcribe(tmp_path)
    found = [(each.id, each.text) for each in reader.transcribe_all(tmp_path / "1.parquet")]
    assert found == [(1, "black"), (2, "bird")]

import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dactylo
from dactylo import DactyloError
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.landmarks import no_hands
from dactylo.spelling.data.splits import DataOptions, hold_out, load_training_data, signers_in_fold
from dactylo.spelling.models.ctc.model import CtcModel
from dactylo.training.config import TrainingConfig
from tests.helpers import (
    TINY_LARGE,
    TINY_SEQ2SEQ,
    TINY_SMALL,
    refusal,
    spelled,
    task_for,
    untrained,
    with_preset,
    write_dataset,
)
from tests.training.helpers import without_export

SETTINGS = TrainingConfig(
    epochs=1, minutes=None, batch_size=2, lr=1, valid_share=0.2, limit=None, seed=0
)


def load(path, settings=SETTINGS, architecture=TINY_SMALL, **options):
    return load_training_data(
        DataOptions(path, ClipCache.at(None), **options), settings, architecture
    )


def clips_of(data):
    return [data.draw(index, np.random.default_rng(index)) for index in range(data.size)]


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=1), st.floats(0, 0.9))
def test_no_character_loses_its_last_source(groups, share):
    held = hold_out(dict(enumerate(groups)), share, np.random.default_rng(0))
    kept = [group for index, group in enumerate(groups) if index not in held]
    assert set().union(*kept) == set().union(*groups)
    sources = Counter(char for group in groups for char in group)
    can_spare = any(min(sources[char] for char in group) > 1 for group in groups)
    assert bool(held) == (can_spare and share > 0)


def test_validation_signers_are_unseen_and_every_clip_is_trained_on_once_an_epoch(tmp_path):
    frames = spelled("ab")
    write_dataset(
        tmp_path, [("ab" * (1 + n % 5) + "c" * (n // 10), n % 10, frames) for n in range(50)]
    )
    data = load(tmp_path)
    unseen = {clip.signer for clip in data.valid}
    assert (len(unseen), len(data.valid), data.size) == (2, 10, 40)
    assert unseen.isdisjoint(clip.signer for clip in clips_of(data))

    task = task_for(CtcModel(TINY_SMALL, Alphabet("abc")), data, SETTINGS)
    lengths = [
        n for step in range(task.steps_per_epoch) for n in task.batch(1, step).target_lengths
    ]
    assert sorted(lengths) == sorted(len(clip.phrase) for clip in clips_of(data))


def test_clips_that_cannot_be_learned_from_are_counted_and_skipped(tmp_path, caplog):
    frames = spelled("ab")
    bad = [("abba", 1, frames[:6]), ("ab", 1, frames[:0]), ("ab", 1, no_hands(50))]
    data = load(write_dataset(tmp_path, [*bad, ("ab", 1, frames)]))
    assert data.size == 1
    assert "skipped 1 clip too short for the phrase (1), 1 clip without a hand (3)" in caplog.text
    assert "1.parquet has no frames for (2)" in caplog.text
    with pytest.raises(DactyloError, match="no clip to train on"):
        load(write_dataset(tmp_path, bad))


def test_composed_training_clips_never_borrow_from_a_held_out_signer(real):
    settings = SETTINGS.model_copy(update={"limit": 200})
    data = load(real / "handshapes-open.parquet", settings)
    unseen = {clip.signer for clip in data.valid}
    assert unseen
    assert unseen.isdisjoint({"ayspi", "digits", *(clip.signer for clip in clips_of(data))})


def test_broken_files_and_long_phrases_are_named_and_cost_only_their_clips(tmp_path, caplog):
    frames = spelled("ab")
    write_dataset(tmp_path, [("ab", 1, frames), ("a" * 31, 1, frames), ("b" * 32, 1, frames)])
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "1.parquet").read_bytes()[:-50])
    with (tmp_path / "train.csv").open("a") as file:
        file.write("cut.parquet,7,1,ab\ngone.parquet,8,1,ab\n")
    data = load(tmp_path, SETTINGS.model_copy(update={"valid_share": 0}), TINY_SEQ2SEQ)
    assert [len(clip.phrase) for clip in clips_of(data)] == [2, 31]
    assert "cut.parquet is not a whole Parquet file" in caplog.text
    assert "gone.parquet does not exist" in caplog.text
    assert "1 clip with a phrase of over 31 characters (3)" in caplog.text
    assert "1.parquet lacks x_face_0" in caplog.text


def test_a_held_out_signer_s_hard_clips_are_scored_too(tmp_path):
    clips = [("ab", signer, frames) for signer in (1, 2) for frames in (spelled("ab"), no_hands(9))]
    data = load(write_dataset(tmp_path, clips))
    assert (data.size, len(data.valid)) == (1, 2)


@pytest.fixture
def corpus(tmp_path):
    """Kaggle's layout: five signers of `ab`, and six of `ba` in the supplemental table."""
    frames = spelled("ab")
    write_dataset(tmp_path / "more", [("ba", n % 6, frames) for n in range(12)])
    rows = (tmp_path / "more" / "train.csv").read_text().replace("1.parquet", "more/1.parquet")
    (tmp_path / "supplemental_metadata.csv").write_text(rows)
    return write_dataset(tmp_path, [("ab", n % 5, frames) for n in range(10)])


@pytest.mark.parametrize("named", ["", "train.csv"])
def test_supplemental_clips_are_added_but_for_the_held_out_signers(corpus, caplog, named):
    caplog.set_level("INFO", "dactylo")
    plain = load(corpus / named)
    assert "`supplemental=True`" in caplog.text
    caplog.clear()
    both = load(corpus / named, supplemental=True)
    assert "`supplemental" not in caplog.text
    assert "18 clips, 10 of them from supplemental_metadata.csv" in caplog.text

    assert Counter(clip.phrase for clip in clips_of(both)) == {"ab": 8, "ba": 10}
    assert [(c.name, c.phrase) for c in both.valid] == [(c.name, c.phrase) for c in plain.valid]
    assert {clip.signer for clip in both.valid}.isdisjoint(c.signer for c in clips_of(both))
    assert both.fingerprint != plain.fingerprint


@pytest.mark.parametrize(("limit", "counts"), [(1, (1, 0)), (11, (5, 6)), (99, (10, 12))])
def test_a_limit_takes_from_both_tables_in_proportion(corpus, limit, counts):
    settings = SETTINGS.model_copy(update={"valid_share": 0, "limit": limit})
    phrases = [clip.phrase for clip in clips_of(load(corpus, settings, supplemental=True))]
    assert (phrases.count("ab"), phrases.count("ba")) == counts


def test_the_supplemental_table_is_not_added_to_itself_or_made_up(corpus):
    for path in corpus / "supplemental_metadata.csv", corpus / "more":
        with pytest.raises(DactyloError, match="`supplemental=True` needs"):
            load(path, supplemental=True)


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux alone")
def test_workers_make_the_same_batches_from_any_step(tmp_path, monkeypatch):
    data = load(write_dataset(tmp_path, [("ab", n, spelled("ab", 0.2, n)) for n in range(90)]))

    def batches(first):
        task = task_for(CtcModel(TINY_LARGE, Alphabet("ab")), data, SETTINGS)
        return [task.batch(1, step).columns for step in range(first, task.steps_per_epoch)]

    plain = batches(0)
    assert len(plain) > 5
    monkeypatch.setattr("dactylo.training.distributed.num_workers", lambda _: 2)
    torch.testing.assert_close(batches(5), plain[5:], equal_nan=True, atol=0, rtol=0)


@pytest.mark.parametrize("architecture", [TINY_LARGE, TINY_SEQ2SEQ])
def test_bfloat16_gives_about_the_same_loss(tmp_path, architecture):
    clips = [("ab", n, spelled("ab", 0.2, n)) for n in range(4)]
    data, model = (
        load(write_dataset(tmp_path, clips), architecture=architecture),
        untrained(architecture),
    )
    task = task_for(model, data, SETTINGS)
    exact = task.loss(model, task.batch(1, 0)).mean()
    with torch.autocast("cpu"):
        rounded = task.loss(model, task.batch(1, 0)).mean()
    assert rounded.item() == pytest.approx(exact.item(), rel=0.05)
    assert all(each.isfinite().all() for each in torch.autograd.grad(rounded, model.parameters()))


def test_batches_hold_clips_of_like_length(tmp_path):
    frames = np.concatenate([spelled("ab")[15:25]] * 40)
    clips = [("a", 1, frames[: 20 + 11 * n]) for n in range(32)]
    settings = SETTINGS.model_copy(update={"valid_share": 0})
    data = load(write_dataset(tmp_path, clips), settings)
    task = task_for(CtcModel(TINY_SMALL, Alphabet("a")), data, settings)
    steps = torch.stack([task.batch(1, step).steps for step in range(task.steps_per_epoch)])
    assert steps.sum() > 0.9 * 2 * steps.amax(1).sum()


@given(st.sets(st.integers(0, 200).map(str), min_size=5), st.integers(2, 5))
def test_the_folds_share_out_the_signers_in_order(signers, count):
    folds = [signers_in_fold([*signers, None], f"{k + 1}/{count}") for k in range(count)]
    assert [name for fold in folds for name in sorted(fold, key=int)] == sorted(signers, key=int)
    assert max(map(len, folds)) - min(map(len, folds)) <= 1


@pytest.fixture
def six_signers(tmp_path):
    frames = spelled("ab", 0.2)
    return write_dataset(tmp_path / "data", [("ab", 8 + n % 6, frames) for n in range(24)])


@pytest.mark.parametrize("changes", [{}, {"seed": 5}, {"limit": 21}])
def test_a_fold_is_the_same_whatever_the_seed_or_the_limit(six_signers, changes):
    data = load(six_signers, SETTINGS.model_copy(update={"fold": "2/3"} | changes))
    assert {clip.signer for clip in data.valid} == {"10", "11"}
    assert {clip.signer for clip in clips_of(data)} == {"8", "9", "12", "13"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((f"--fold {each}", "counted from 1") for each in ("0/5", "6/5", "1/1", "2", "a/b")),
        ("--fold 1/7", "needs 7 signers, and the data names 6"),
        ("--fold 1/2 --limit 1", "no clip to train on, or none to validate on"),
        ("--fold 1/2 --valid-share 0.3", "Leave out --valid-share"),
        ("--fold 1/2 --valid data", "Leave out --valid."),
    ],
)
def test_a_fold_that_cannot_be_held_out_is_refused(six_signers, tmp_path, flags, message):
    with without_export():
        command = ["train", "spelling", six_signers, "--out", tmp_path / "m", *flags.split()]
        assert message in refusal(*command)


def test_a_frame_trains_as_its_file_does(six_signers, tmp_path, monkeypatch):
    def train(data, **options):
        with with_preset("tiny", TINY_SMALL, epochs=1), without_export() as results:
            dactylo.train_spelling(data, out=tmp_path / "m", preset="tiny", resume=True, **options)
        return results[0].history

    monkeypatch.chdir(tmp_path)
    frame = pd.read_csv(six_signers / "train.csv").assign(path="data/1.parquet")
    # A run resumes only on the same clips and split.
    assert train(six_signers, fold="3/3") == train(frame, fold="3/3")
    with pytest.raises(DactyloError, match="had `fold='3/3'`"):
        train(frame, fold="2/2")
    assert len(load(frame[:20], valid=frame[20:]).valid) == 4
    with pytest.raises(DactyloError, match="The DataFrame, row 1: the phrase 'é'"):
        train(frame.assign(phrase="é"))
    with pytest.raises(DactyloError, match="The DataFrame needs a header row that names path"):
        train(frame.drop(columns="phrase"))
    with pytest.raises(DactyloError, match="add the rows of supplemental_metadata"):
        train(frame, supplemental=True)

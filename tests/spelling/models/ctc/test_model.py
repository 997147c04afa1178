import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dactylo.api.load import find_model
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.files import read_parquet_clips
from dactylo.spelling.data.landmarks import COLUMNS, mirrored, no_hands, to_columns
from dactylo.spelling.inference import load_decoder
from dactylo.spelling.models.ctc.config import CtcArchitecture
from dactylo.spelling.models.ctc.model import CtcModel, Vote
from dactylo.spelling.models.ctc.task import ctc_and_frame_loss, make_batch
from dactylo.spelling.models.model import graph_of
from dactylo.spelling.models.registry import get_preset
from dactylo.spelling.network import load_model
from tests.helpers import TINY_LARGE, spelled, untrained, with_body

torch.manual_seed(0)
TINY = CtcModel(
    CtcArchitecture(width=16, stages=1, heads=2, kernel_size=5, attention_window=8), Alphabet("abc")
).eval()
for head in TINY.heads:
    head.reset_parameters()
FRAMES = spelled("abcabc")


def logits(*clips):
    batch = make_batch([Clip(frames) for frames in clips], Alphabet("abc"))
    return TINY(batch.columns, batch.steps).log_probs[0, : batch.steps[0]]


@settings(max_examples=15)
@given(st.integers(0, 60), st.integers(0, 100))
def test_padding_and_neighbours_change_nothing(length, other):
    clip = FRAMES[20 : 20 + length]
    unpadded = TINY(make_batch([Clip(clip)], Alphabet("abc")).columns[:, :length]).log_probs[0]
    torch.testing.assert_close(logits(clip, mirrored(FRAMES[:other])), unpadded, atol=1e-4, rtol=0)


@pytest.mark.parametrize("change", [mirrored, lambda f: f[:, ::-1], lambda f: f * 0.3 + 0.2])
def test_side_place_and_size_are_undone_inside_the_model(change):
    torch.testing.assert_close(logits(change(FRAMES)), logits(FRAMES), atol=2e-3, rtol=0)


def test_clips_with_gaps_and_just_enough_frames_give_finite_gradients():
    clips = [Clip(FRAMES[30:36], "abb"), Clip(no_hands(9), "a"), Clip(FRAMES * 0, "c")]
    gradients = torch.autograd.grad(
        ctc_and_frame_loss(TINY, make_batch(clips, TINY.alphabet)).mean(), TINY.parameters()
    )
    assert all(each.isfinite().all() for each in gradients)
    assert gradients[0].any()


def test_a_sure_model_s_vote_does_not_hang_on_rounding():
    """Or its export would differ from it, and be refused at the end of a long run."""
    ctc, shown, stem = 3 * torch.randn(3, 1, 50, 4, generator=torch.Generator().manual_seed(0))
    shown[..., 0] += 18
    real = torch.ones(1, 50, dtype=torch.bool)
    exact = Vote(Alphabet("abc")).double()(ctc.double(), shown.double(), stem.double(), real)
    torch.testing.assert_close(
        Vote(Alphabet("abc"))(ctc, shown, stem, real), exact.float(), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("length", [0, 1, 2, 77, 900])
def test_the_built_in_graph_is_its_weights_under_today_s_code(length):
    frames = np.concatenate([FRAMES] * 10)[:length]
    model = load_model(find_model("builtin"))
    with torch.no_grad():
        expected = graph_of(model)(make_batch([Clip(frames)], Alphabet("")).columns[0, :length])
    for actual, wanted in zip(
        load_decoder(find_model("builtin")).network(to_columns(frames)), expected, strict=True
    ):
        np.testing.assert_allclose(actual, wanted, atol=2e-3)


def large_logits(model, *clips):
    batch = make_batch(clips, model.alphabet, COLUMNS)
    return model(batch.columns, batch.steps).log_probs[0, : batch.steps[0]]


def test_the_large_preset_fits_in_15_mb_of_float16():
    model = CtcModel(get_preset("large").architecture, Alphabet("a" * 59))
    assert 5.5e6 < sum(each.numel() for each in model.parameters()) < 7e6


def test_lips_and_arms_count_whatever_their_side_place_size_and_neighbours():
    model, clip = untrained(TINY_LARGE), with_body(FRAMES)
    expected = large_logits(model, clip)
    assert not torch.allclose(large_logits(model, Clip(FRAMES)), expected, atol=0.01)
    partners = np.r_[0:4, 22:40, 4:22, 46:52, 40:46]
    other = Clip(mirrored(FRAMES), body=clip.body[:, partners] * (-3, 3) + 1)
    longer = with_body(np.concatenate([FRAMES] * 2), seed=1)
    torch.testing.assert_close(large_logits(model, other, longer), expected, atol=2e-3, rtol=0)


def test_the_lips_partners_are_mirror_images_on_real_faces(real):
    clip = next(
        iter(read_parquet_clips(real / "words/train_landmarks/1.parquet", body=True).values())
    )
    x = np.nanmedian(clip.body[:, :40, 0] - clip.body[:, :4, 0].mean(1, keepdims=True), axis=0)
    assert np.corrcoef(x[4:22], -x[22:40])[0, 1] > 0.95


def test_a_model_that_never_saw_a_body_ignores_one():
    model = CtcModel(TINY_LARGE, Alphabet("abc")).eval()
    assert torch.equal(large_logits(model, with_body(FRAMES)), large_logits(model, Clip(FRAMES)))

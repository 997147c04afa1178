import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dactylo.spelling.clip import Clip
from dactylo.spelling.landmarks import mirrored, no_hands
from dactylo.spelling.learn.export import load_model
from dactylo.spelling.learn.loss import collate, spelling_loss
from dactylo.spelling.learn.model import CtcModel, SingleClip
from dactylo.spelling.learn.vote import Vote
from dactylo.spelling.manifest import CtcArchitecture, find_model
from dactylo.spelling.network import Network
from tests.helpers import spelled

torch.manual_seed(0)
TINY = CtcModel(CtcArchitecture(width=16, stages=1, heads=2, kernel=5, reach=8), "abc").eval()
for head in TINY.heads:
    head.reset_parameters()
FRAMES = spelled("abcabc")


def logits(*clips):
    batch = collate([Clip(frames) for frames in clips], "abc")
    return TINY(batch.columns, batch.steps).log_probs[0, : batch.steps[0]]


@settings(max_examples=15)
@given(st.integers(0, 60), st.integers(0, 100))
def test_padding_and_neighbours_change_nothing(length, other):
    clip = FRAMES[20 : 20 + length]
    unpadded = TINY(collate([Clip(clip)], "abc").columns[:, :length]).log_probs[0]
    torch.testing.assert_close(logits(clip, mirrored(FRAMES[:other])), unpadded, atol=1e-4, rtol=0)


@pytest.mark.parametrize("change", [mirrored, lambda f: f[:, ::-1], lambda f: f * 0.3 + 0.2])
def test_side_place_and_size_are_undone_inside_the_model(change):
    torch.testing.assert_close(logits(change(FRAMES)), logits(FRAMES), atol=2e-3, rtol=0)


def test_clips_with_gaps_and_just_enough_frames_give_finite_gradients():
    clips = [Clip(FRAMES[30:36], "abb"), Clip(no_hands(9), "a"), Clip(FRAMES * 0, "c")]
    gradients = torch.autograd.grad(spelling_loss(TINY, collate(clips, "abc")), TINY.parameters())
    assert all(each.isfinite().all() for each in gradients)
    assert gradients[0].any()


def test_a_sure_model_s_vote_does_not_hang_on_rounding():
    """Or its export would differ from it, and be refused at the end of a long run."""
    ctc, shown, stem = 3 * torch.randn(3, 1, 50, 4, generator=torch.Generator().manual_seed(0))
    shown[..., 0] += 18
    real = torch.ones(1, 50, dtype=torch.bool)
    exact = Vote("abc").double()(ctc.double(), shown.double(), stem.double(), real)
    torch.testing.assert_close(
        Vote("abc")(ctc, shown, stem, real), exact.float(), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("length", [0, 1, 2, 77, 900])
def test_the_built_in_graph_is_its_weights_under_today_s_code(length):
    frames = np.concatenate([FRAMES] * 10)[:length]
    model, _ = load_model(find_model("builtin"))
    with torch.no_grad():
        expected = SingleClip(model)(collate([Clip(frames)], "").columns[0, :length])
    for actual, wanted in zip(Network(find_model("builtin"))(frames), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=2e-3)

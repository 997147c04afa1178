import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import dactylo
from dactylo.api.load import find_model
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.decoding.beam_search import beam_search
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.models.ctc.task import (
    CtcTask,
    ctc_and_frame_loss,
    find_cuts,
    make_batch,
    splice_batch,
)
from dactylo.spelling.network import load_model
from tests.helpers import spelled, write_dataset
from tests.training.helpers import without_export

MODEL = load_model(find_model("builtin"))
WORDS = ["black", "dusty", "might", "price", "bulky", "chairs", "light", "squid"]


def phrases(batch):
    rows = batch.targets.split(list(batch.target_lengths))
    return ["".join(MODEL.alphabet[index - 1] for index in row) for row in rows]


def spliced(batch):
    cuts = find_cuts(MODEL, [(batch, row) for row in range(len(batch.steps))], batch_size=8)
    return splice_batch(batch, dict(enumerate(cuts)), np.random.default_rng(0))


def test_clips_of_several_batches_are_cut_as_each_is_alone():
    clips = [Clip(spelled(word, 0.3 + n % 3 / 4, n), word) for n, word in enumerate(WORDS[:5])]
    rows = [(make_batch([clip], MODEL.alphabet), 0) for clip in clips]
    alone = [find_cuts(MODEL, [row], batch_size=1)[0] for row in rows]
    assert find_cuts(MODEL, rows, batch_size=3) == alone
    assert all(alone)


@pytest.mark.slow
@pytest.mark.usefixtures("few_scored_clips")
def test_a_run_that_resumes_within_a_pool_splices_as_an_unbroken_one(tmp_path, monkeypatch):
    def train(name):
        options = {"from_model": "builtin", "overrides": {"splice_share": 1}, "valid_share": 0}
        options |= {"epochs": 1, "batch_size": 2, "lr": 0.01, "resume": True}
        with without_export():
            dactylo.train_spelling(data, out=tmp_path / name, **options)
        return load_file(tmp_path / name / "model.safetensors")

    monkeypatch.setattr("dactylo.spelling.train.plan.MAX_CLIPS_TO_PERSONALIZE", 0)
    monkeypatch.setattr("dactylo.training.trainer.CHECKPOINT_SECONDS", 0)
    data = write_dataset(tmp_path / "data", [(w, 1, spelled(w, 0.3)) for w in WORDS])
    batch = CtcTask.batch
    with (
        patch.object(CtcTask, "batch", lambda t, e, s: batch(t, e, s) if s < 2 else sys.exit()),
        pytest.raises(SystemExit),
    ):
        train("broken")
    torch.testing.assert_close(train("broken"), train("unbroken"), atol=0, rtol=0)


def test_spliced_clips_spell_their_new_phrases():
    batch = make_batch([Clip(spelled(w, 0.4, n), w) for n, w in enumerate(WORDS)], MODEL.alphabet)
    joined = spliced(batch)
    assert sum(new != old for new, old in zip(phrases(joined), WORDS, strict=True)) >= 6
    log_probs = MODEL(joined.columns, joined.steps, joined.source).log_probs.detach().numpy()
    texts = [
        "".join(spike.char for spike in beam_search(own[:steps], MODEL.alphabet).spikes)
        for own, steps in zip(log_probs, joined.steps, strict=True)
    ]
    assert compute_metrics([*map(score_prediction, phrases(joined), texts)]).score > 0.9
    assert ctc_and_frame_loss(MODEL, joined).mean().isfinite()


def test_clips_that_the_model_cannot_divide_stay_whole():
    batch = make_batch([Clip(spelled(word), "ab") for word in WORDS], MODEL.alphabet)
    assert phrases(spliced(batch)) == ["ab"] * len(WORDS)

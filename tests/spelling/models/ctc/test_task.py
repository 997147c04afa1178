import torch

from dactylo.api.load import find_model
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.decoding.beam_search import beam_search
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.models.ctc.task import ctc_and_frame_loss, make_batch, splice_batch
from dactylo.spelling.network import load_model
from tests.helpers import spelled

MODEL = load_model(find_model("builtin"))
WORDS = ["black", "dusty", "might", "price", "bulky", "chairs", "light", "squid"]


def phrases(batch):
    rows = batch.targets.split(batch.lengths.tolist())
    return ["".join(MODEL.alphabet[index - 1] for index in row) for row in rows]


def test_spliced_clips_spell_their_new_phrases():
    batch = make_batch([Clip(spelled(w, 0.4, n), w) for n, w in enumerate(WORDS)], MODEL.alphabet)
    torch.manual_seed(0)
    joined = splice_batch(MODEL, batch, 1)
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
    assert phrases(splice_batch(MODEL, batch, 1)) == ["ab"] * len(WORDS)

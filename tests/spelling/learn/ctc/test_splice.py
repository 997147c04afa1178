import torch

from dactylo.spelling.clip import Clip
from dactylo.spelling.decode import search
from dactylo.spelling.learn.ctc.loss import collate, spelling_loss
from dactylo.spelling.learn.ctc.splice import spliced
from dactylo.spelling.learn.models import load_model
from dactylo.spelling.manifest import find_model
from dactylo.spelling.score import compare, summarise
from tests.helpers import spelled

MODEL = load_model(find_model("builtin"))
WORDS = ["black", "dusty", "might", "price", "bulky", "chairs", "light", "squid"]


def phrases(batch):
    rows = batch.targets.split(batch.lengths.tolist())
    return ["".join(MODEL.alphabet[index - 1] for index in row) for row in rows]


def test_spliced_clips_spell_their_new_phrases():
    batch = collate([Clip(spelled(w, 0.4, n), w) for n, w in enumerate(WORDS)], MODEL.alphabet)
    torch.manual_seed(0)
    joined = spliced(MODEL, batch, 1)
    assert sum(new != old for new, old in zip(phrases(joined), WORDS, strict=True)) >= 6
    log_probs = MODEL(joined.columns, joined.steps, joined.source).log_probs.detach().numpy()
    texts = [
        "".join(spike.char for spike in search(own[:steps], MODEL.alphabet))
        for own, steps in zip(log_probs, joined.steps, strict=True)
    ]
    assert summarise([*map(compare, phrases(joined), texts)]).score > 0.9
    assert spelling_loss(MODEL, joined).mean().isfinite()


def test_clips_that_the_model_cannot_divide_stay_whole():
    batch = collate([Clip(spelled(word), "ab") for word in WORDS], MODEL.alphabet)
    assert phrases(spliced(MODEL, batch, 1)) == ["ab"] * len(WORDS)

"""Whether an export that gives another text is wrong, or rounded a close call the other way."""

import math

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from torch.nn import functional as F

from dactylo.spelling.clip import BLANK
from dactylo.spelling.decode import ONE_MORE
from dactylo.spelling.learn.ctc.model import CtcModel
from dactylo.spelling.learn.models import Model
from dactylo.spelling.learn.seq2seq.model import Seq2SeqModel
from dactylo.spelling.network import START

_CLOSE = {"fp32": 0.01, "fp16": 0.1, "int8": 1.0}
"""The lead, in log-odds, that each precision's rounding can undo."""


@torch.no_grad()
def is_torn(model: Model, columns: Tensor, own: str, other: str, precision: str) -> bool:
    """Whether the model finds `other` about as likely as its `own` text of `[frames, columns]`."""
    if not set(other) <= set(model.alphabet):
        return False
    if isinstance(model, CtcModel):
        log_probs = model(columns[None]).log_probs[0]
        costs = [_cost(log_probs, model.alphabet, text) for text in (own, other)]
        # The less sure the model, the further two searches drift once they have parted.
        doubt = costs[0] + len(own) * math.log(ONE_MORE)
        return abs(costs[1] - costs[0]) <= _CLOSE[precision] + 0.05 * doubt
    return _lead(model, columns, own, other) <= _CLOSE[precision]


def _cost(log_probs: Tensor, alphabet: str, text: str) -> float:
    """What the beam search minimises."""
    classes = torch.tensor([alphabet.index(char) + 1 for char in text], dtype=torch.long)
    steps, length = torch.tensor([len(log_probs), len(text)])
    surprise = F.ctc_loss(log_probs, classes, steps, length, BLANK, "sum")
    return surprise.item() - len(text) * math.log(ONE_MORE)


def _lead(model: Seq2SeqModel, columns: Tensor, own: str, other: str) -> float:
    """Of the best class over the other text's, where the two texts part."""
    alphabet, shared = model.alphabet, own[: Prefix.similarity(own, other)]
    earlier = torch.tensor([[len(alphabet) + START, *map(alphabet.index, shared)]])
    logits = model(columns[None], earlier)[0, -1]
    chosen = (
        logits[len(alphabet) :] if other == shared else logits[alphabet.index(other[len(shared)])]
    )
    return float(logits.max() - chosen.max())

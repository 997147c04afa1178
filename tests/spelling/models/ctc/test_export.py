from types import SimpleNamespace

import pytest
import torch

from dactylo.spelling.models.model import graph_of
from tests.helpers import TINY_SMALL, untrained


@pytest.mark.parametrize(
    ("steps", "text", "other"),
    [("a ?", "a c", "a"), ("? a", "c a", "a"), ("a ? b", "a c b", "a b")],
)
@pytest.mark.parametrize(("chance", "tie"), [(0.74, True), (0.999, False)])
def test_a_doubtful_one_letter_word_is_a_near_tie(steps, text, other, chance, tie):
    """The step `?` is a c with this chance, or else a blank. Every other step is certain."""
    model = untrained(TINY_SMALL, "abc ")
    probs = torch.full((len(steps), model.alphabet.num_classes), 1e-9)
    for step, char in zip(probs, steps, strict=True):
        if char == "?":
            step[0], step[model.alphabet.class_of("c")] = 1 - chance, chance
        else:
            step[model.alphabet.class_of(char)] = 1
    model.forward = lambda _: SimpleNamespace(log_probs=probs.log()[None])
    assert graph_of(model).is_near_tie(torch.zeros(0), text, other, "int8") is tie

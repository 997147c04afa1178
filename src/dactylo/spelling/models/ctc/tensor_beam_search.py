"""The beam search of `decode`, without a vocabulary, in tensor operations."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.nn.control_flow import State, true_indices, while_loop
from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.decoding.beam_search import (
    BEAM_WIDTH,
    INSERTION_PENALTY,
    MIN_PROBABILITY,
    TOP_K,
)


def tensor_beam_search(log_probs: Tensor) -> Tensor:
    """The likeliest classes for `[steps, classes]`, as `[steps]` with the blank, 0, for padding."""
    classes, probs = log_probs.shape[1], log_probs.exp()
    blanks, chars = probs[:, BLANK, None], Alphabet.without_blank(probs)
    least = chars.topk(min(TOP_K, chars.shape[1])).values[:, -1:].clamp(min=MIN_PROBABILITY)
    chars = F.pad(chars * (chars >= least), (1, 0))

    # A run of steps that offer no character only rescales the beams, after its first step.
    offers = chars.sum(1)
    matters = offers + F.pad(offers, (1, 0))[:-1] > 0
    places = torch.arange(probs.shape[0]).float()
    steps, end = true_indices(matters, places), matters.float().sum().long()
    blanks, chars = F.embedding(steps, blanks), F.embedding(steps, chars)

    one_hot = torch.eye(classes)
    beam_of = torch.arange(BEAM_WIDTH)[:, None].expand(BEAM_WIDTH, classes).flatten()
    class_of = torch.arange(classes).expand(BEAM_WIDTH, classes).flatten()

    def step(at: Tensor, *beams: Tensor) -> State:
        """A beam is a row of each: its text, that less its last class, and what `_Prefix` has."""
        texts, stems, last, length, after_blank, after_char = beams
        offered, either = F.embedding(at, chars), after_blank + after_char
        scale = 1 / either.max().clamp(min=1e-30)
        grown = (after_blank + after_char * (1 - last)) * (offered * (scale * INSERTION_PENALTY))

        # Where a beam's text is another's and one class more, their paths are summed.
        parent = _same(stems, texts) * (either > 0)
        joined = ((parent @ grown) * last).sum(1, keepdim=True)
        after_char = after_char * scale * (last * offered).sum(1, keepdim=True) + joined
        after_blank = either * (scale * F.embedding(at, blanks))
        grown = grown * (1 - parent.T @ last) + (after_blank + after_char) * one_hot[0]

        scores, best = grown.flatten().topk(BEAM_WIDTH)
        beam, added = beam_of.index_select(0, best), class_of.index_select(0, best)
        texts, stems, last, length, after_blank, after_char = (
            F.embedding(beam, each)
            for each in (texts, stems, last, length, after_blank, after_char)
        )
        longer = (added[:, None] > 0).float()
        same = 1 - longer
        return (
            at + 1,
            texts + (places == length) * added[:, None].float(),
            stems * same + texts * longer,
            last * same + F.embedding(added, one_hot) * longer,
            length + longer,
            after_blank * same,
            after_char * same + scores[:, None] * longer,
        )

    state = (
        end.new_zeros(()),
        *(torch.zeros(BEAM_WIDTH, width) for width in (probs.shape[0], probs.shape[0], classes, 1)),
        torch.eye(BEAM_WIDTH)[:, :1].clone(),
        torch.zeros(BEAM_WIDTH, 1),
    )
    return while_loop(lambda at, *_: at < end, step, state)[1][0].long()


def _same(rows: Tensor, others: Tensor) -> Tensor:
    """1 where a row equals another, `[rows, others]`. Sums of small whole numbers are exact."""
    squares = (rows * rows).sum(1, keepdim=True) + (others * others).sum(1)
    return (squares == 2 * (rows @ others.T)).float()

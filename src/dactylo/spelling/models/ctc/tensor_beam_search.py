"""`decoding/beam_search.py` in tensor operations, for TFLite. It takes no word list."""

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
    """Return the likeliest classes for `[steps, classes]`, as `[steps]` padded with the blank."""
    classes, probs = log_probs.shape[1], log_probs.exp()
    blanks, chars = probs[:, BLANK, None], Alphabet.without_blank(probs)
    threshold = chars.topk(min(TOP_K, chars.shape[1])).values[:, -1:].clamp(min=MIN_PROBABILITY)
    chars = F.pad(chars * (chars >= threshold), (1, 0))

    # Skip all but the first of a run of steps without a character: they only rescale the beams.
    char_mass = chars.sum(1)
    is_needed = char_mass + F.pad(char_mass, (1, 0))[:-1] > 0
    positions = torch.arange(probs.shape[0]).float()
    steps, end = true_indices(is_needed, positions), is_needed.float().sum().long()
    blanks, chars = F.embedding(steps, blanks), F.embedding(steps, chars)

    one_hot = torch.eye(classes)
    beam_of = torch.arange(BEAM_WIDTH)[:, None].expand(BEAM_WIDTH, classes).flatten()
    class_of = torch.arange(classes).expand(BEAM_WIDTH, classes).flatten()

    def step(index: Tensor, *beams: Tensor) -> State:
        """Advance by one step. Each tensor of `beams` has a row for each beam.

        They hold its classes, the same without the last one, the last one as one-hot, its length,
        and the probabilities of its paths that end in a blank and in a character.
        """
        texts, parent_texts, last, length, after_blank, after_char = beams
        char_probs, total = F.embedding(index, chars), after_blank + after_char
        scale = 1 / total.max().clamp(min=1e-30)
        extendable = after_blank + after_char * (1 - last)  # a repeat needs a blank before it
        candidates = extendable * (char_probs * (scale * INSERTION_PENALTY))

        # If extending one beam gives the text of another, merge their paths.
        parent = _rows_equal(parent_texts, texts) * (total > 0)
        merged = ((parent @ candidates) * last).sum(1, keepdim=True)
        after_char = after_char * scale * (last * char_probs).sum(1, keepdim=True) + merged
        after_blank = total * (scale * F.embedding(index, blanks))
        # `[beams, classes]`, in which the blank's column stands for the beam as it is.
        candidates = candidates * (1 - parent.T @ last) + (after_blank + after_char) * one_hot[0]

        scores, best = candidates.flatten().topk(BEAM_WIDTH)
        beam, new_class = beam_of.index_select(0, best), class_of.index_select(0, best)
        texts, parent_texts, last, length, after_blank, after_char = (
            F.embedding(beam, each)
            for each in (texts, parent_texts, last, length, after_blank, after_char)
        )
        extends = (new_class[:, None] > 0).float()
        stays = 1 - extends
        return (
            index + 1,
            texts + (positions == length) * new_class[:, None].float(),
            parent_texts * stays + texts * extends,
            last * stays + F.embedding(new_class, one_hot) * extends,
            length + extends,
            after_blank * stays,
            after_char * stays + scores[:, None] * extends,
        )

    state = (
        end.new_zeros(()),
        *(torch.zeros(BEAM_WIDTH, width) for width in (probs.shape[0], probs.shape[0], classes, 1)),
        torch.eye(BEAM_WIDTH)[:, :1].clone(),
        torch.zeros(BEAM_WIDTH, 1),
    )
    texts = while_loop(lambda index, *_: index < end, step, state)[1]
    return texts[0].long()


def _rows_equal(rows: Tensor, others: Tensor) -> Tensor:
    """Return `[rows, others]`, 1 where two rows are equal. Sums of small integers are exact."""
    squares = (rows * rows).sum(1, keepdim=True) + (others * others).sum(1)
    return (squares == 2 * (rows @ others.T)).float()

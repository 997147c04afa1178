"""The CTC model's exported graph, and its decoding in tensor operations."""

import math

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from torch.nn import functional as F

from dactylo.nn.control_flow import State, true_indices, while_loop
from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.spelling.decoding.beam_search import (
    BEAM_WIDTH,
    INSERTION_PENALTY,
    MIN_PROBABILITY,
    TOP_K,
)
from dactylo.spelling.decoding.decoder import StepOutputs
from dactylo.spelling.export.hand_slots import AssignSlots
from dactylo.spelling.models.ctc.model import CtcModel
from dactylo.spelling.models.model import NEAR_TIE_LOG_ODDS, ExportedGraph

_TOLERANCE_PER_NAT = 0.05
"""A near tie widens with the CTC loss, as two searches diverge more where the model is unsure."""


class CtcGraph(ExportedGraph[CtcModel]):
    output_names = StepOutputs._fields

    positions: Tensor
    """For each class, its character's index in the alphabet."""

    def __init__(self, model: CtcModel) -> None:
        super().__init__(model)
        self.assign_slots = AssignSlots()
        positions = torch.zeros(model.alphabet.num_classes, dtype=torch.long)
        positions[model.alphabet.classes_of(model.alphabet)] = torch.arange(len(model.alphabet))
        self.register_buffer("positions", positions, persistent=False)

    def forward(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.model(landmarks[None])
        return scores.log_probs[0], scores.shown[0].softmax(-1)

    def decode(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        columns, any_hand = self.assign_slots(landmarks[:, : len(HAND_COLUMNS)])
        if self.model.architecture.body:
            columns = torch.cat([columns, landmarks[:, len(HAND_COLUMNS) :]], 1)
        classes = tensor_beam_search(self.model(columns[None]).log_probs[0])
        is_letter = ((classes != BLANK) & (classes != self.model.alphabet.space_class)).float()
        # A space is kept if a letter comes right before it, and another some time after.
        is_between_letters = F.pad(is_letter, (1, 0))[:-1] * (is_letter.sum() - is_letter.cumsum(0))
        return self.positions.index_select(0, classes), (
            is_letter + is_between_letters > 0
        ) & any_hand

    @torch.no_grad()
    def is_near_tie(self, landmarks: Tensor, text: str, other: str, precision: str) -> bool:
        log_probs = self.model(landmarks[None]).log_probs[0]
        fork = Prefix.similarity(text, other)
        text, other = (self._restore_space(log_probs, each, fork) for each in (text, other))
        loss, other_loss = (self._ctc_loss(log_probs, each) for each in (text, other))
        log_odds = other_loss - loss - (len(other) - len(text)) * math.log(INSERTION_PENALTY)
        return abs(log_odds) <= NEAR_TIE_LOG_ODDS[precision] + _TOLERANCE_PER_NAT * loss

    def _restore_space(self, log_probs: Tensor, text: str, at: int) -> str:
        """Put back a space that was collapsed at `at`, if the text is likelier with it.

        A search that drops the last word of "a b" has read "a ", which is reported as "a".
        """
        spaced = f"{text[:at]} {text[at:]}"
        if " " not in self.model.alphabet or spaced.split() != text.split():
            return text
        gain = self._ctc_loss(log_probs, text) - self._ctc_loss(log_probs, spaced)
        return spaced if gain + math.log(INSERTION_PENALTY) > 0 else text

    def _ctc_loss(self, log_probs: Tensor, text: str) -> float:
        classes = torch.tensor(self.model.alphabet.classes_of(text), dtype=torch.long)
        steps, length = torch.tensor([len(log_probs), len(text)])
        return F.ctc_loss(log_probs, classes, steps, length, BLANK, "sum").item()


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

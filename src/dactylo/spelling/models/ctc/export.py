"""The CTC model's exported graph, and its decoding in tensor operations."""

import math

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.control_flow import State, true_indices, while_loop
from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.hand_slots import SAME_HAND_DISTANCE
from dactylo.spelling.data.landmarks import HAND_COLUMNS, MAX_COORDINATE, POINTS, palm_size
from dactylo.spelling.decoding.beam_search import (
    BEAM_WIDTH,
    INSERTION_PENALTY,
    MIN_PROBABILITY,
    TOP_K,
)
from dactylo.spelling.decoding.decoder import StepOutputs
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


_CHOICES = [
    [[0, 0], [0, 0]],
    [[1, 0], [0, 0]],
    [[0, 0], [1, 0]],
    [[0, 1], [0, 0]],
    [[0, 0], [0, 1]],
    [[1, 0], [0, 1]],
    [[0, 1], [1, 0]],
]
"""A frame's possible assignments, each as `[slot, detection]`.

In order: nothing, the upper detection in either slot, the lower one in either, and both either way.
"""
_FORBIDDEN_COST = 1e9


class AssignSlots(nn.Module):
    """Keeps each physical hand of `[frames, 126]` in one of the two slots."""

    choices: Tensor
    second_alone: Tensor
    """1 for the choices that fill only the second slot."""

    def __init__(self) -> None:
        super().__init__()
        choices = torch.tensor(_CHOICES, dtype=torch.float32)
        self.register_buffer("choices", choices, persistent=False)
        self.register_buffer(
            "second_alone", choices[:, 1].sum(1) * (choices.sum((1, 2)) == 1), persistent=False
        )

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reordered columns, and whether there is any hand in them."""
        hands, seen = _sort_top_to_bottom(*_clean(columns))
        centres = hands[..., :2].mean(2)
        upper, lower = seen.unbind(1)
        distance = (centres[:, 0] - centres[:, 1]).square().sum(-1).sqrt()
        duplicate = lower * (distance < SAME_HAND_DISTANCE * palm_size(hands).mean(1))
        pair = lower - duplicate
        allowed = torch.stack(
            [1 - upper, upper - pair, upper - pair, duplicate, duplicate, pair, pair], 1
        )

        assignment = self.choices[self._choose(centres, allowed, lower.sum() > 0)]
        placed = torch.where(
            assignment.sum(2, keepdim=True) > 0, assignment @ hands.flatten(2), torch.nan
        )
        return placed.reshape(-1, 2, POINTS, 3).permute(0, 3, 1, 2).flatten(1), upper.sum() > 0

    def _choose(self, centres: Tensor, allowed: Tensor, ever_two: Tensor) -> Tensor:
        """Return, for each frame, the allowed choice in which the hands move least."""
        choices, forbidden = self.choices, _FORBIDDEN_COST * (1 - allowed)
        second_slot_cost = _FORBIDDEN_COST * self.second_alone[:, None]
        frames = torch.arange(centres.shape[0])
        # Without two hands at once the second slot never opens, and the first allowed choice wins.
        end = (frames.max() + 1) * ever_two

        def step(index: Tensor, last: Tensor, opened: Tensor, chosen: Tensor) -> State:
            current = centres.index_select(0, index[None])
            distances = (current - last[:, None]).square().sum(-1).sqrt() * opened
            costs = choices.flatten(1) @ distances.reshape(4, 1)
            costs = costs + second_slot_cost * (1 - opened[1:])
            best = (-costs[:, 0] - F.embedding(index, forbidden)).argmax(0, keepdim=True)
            assignment = choices.index_select(0, best)[0]
            used = assignment.sum(1, keepdim=True)
            last = last * (1 - used) + assignment @ current[0]
            return (
                index + 1,
                last,
                torch.maximum(opened, used),
                torch.where(frames == index, best, chosen),
            )

        state = frames.new_zeros(()), torch.zeros(2, 2), torch.zeros(2, 1), allowed.argmax(1)
        return while_loop(lambda index, *_: index < end, step, state)[-1]


def _clean(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Return hands `[frames, 2, 21, 3]` with 0 for invalid values, and 1 for each valid hand."""
    valid = columns.abs() < MAX_COORDINATE
    hands = torch.where(valid, columns, 0).reshape(-1, 3, 2, POINTS)
    complete = valid.to(hands.dtype).reshape(hands.shape)[:, :2].amin((1, 3))
    spread = (hands[:, :2].amax(3) - hands[:, :2].amin(3)).sum(1)
    return hands.permute(0, 2, 3, 1), complete * (spread > 0)


def _sort_top_to_bottom(hands: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Put each frame's upper hand, or its only one, first."""
    y = hands[..., 1].mean(2) + _FORBIDDEN_COST * (1 - seen)
    swap = (y[:, 1:] < y[:, :1]).to(hands.dtype)
    order = torch.stack([torch.cat([1 - swap, swap], 1), torch.cat([swap, 1 - swap], 1)], 1)
    return (order @ hands.flatten(2)).reshape(hands.shape), (order @ seen[..., None])[..., 0]

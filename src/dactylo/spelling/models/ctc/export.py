"""The CTC model's exported graph, and its decoding in tensor operations."""

import math

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from torch.nn import functional as F

from dactylo.spelling.alphabet import BLANK
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.spelling.decoding.beam_search import INSERTION_PENALTY
from dactylo.spelling.decoding.decoder import StepOutputs
from dactylo.spelling.export.graph import NEAR_TIE_LOG_ODDS, ExportedGraph
from dactylo.spelling.export.hand_slots import AssignSlots
from dactylo.spelling.models.ctc.model import CtcModel
from dactylo.spelling.models.ctc.tensor_beam_search import tensor_beam_search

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

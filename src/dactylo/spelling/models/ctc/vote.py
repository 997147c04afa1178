"""Combines the CTC model's three heads as a product of experts, averaged over each hold.

A *hold* is the run of steps during which the hand shows one letter. The CTC head is best at *when*
a character is spelled. For *which* one, it relies on a few frames and on quirks of synthetic clips,
while the stem's per-frame prediction, averaged over the hold, transfers better to real hands. Their
product beats either.
"""

import torch
from torch import Tensor, nn

from dactylo.spelling.alphabet import BLANK, LOOKALIKES, Alphabet

# Each head's exponent in the product.
_CTC_WEIGHT = 0.5
_SHOWN_WEIGHT = 0.3
_STEM_WEIGHT = 0.5

# Added to a head's probabilities, so that it cannot veto a letter.
_SHOWN_FLOOR = 1e-3
_STEM_FLOOR = 1e-2

_DECAY_PER_STEP = 0.02
"""How fast a step's log-weight falls with its distance, inside one hold."""
_DECAY_AT_GAP = 2
"""Scales how much further it falls across a step that shows no character."""
_MASKED_LOGIT = -1e4


class Vote(nn.Module):
    alike: Tensor
    is_letter: Tensor

    def __init__(self, alphabet: Alphabet) -> None:
        super().__init__()
        # A handshape cannot tell 2 from v, so a vote for one is a vote for both.
        alike = torch.eye(alphabet.num_classes)
        for pair in LOOKALIKES:
            if alphabet.covers(pair):
                first, second = alphabet.classes_of(pair)
                alike[first, second] = alike[second, first] = 1
        self.register_buffer("alike", alike, persistent=False)
        is_letter = torch.ones(alphabet.num_classes, dtype=torch.bool)
        is_letter[[BLANK, alphabet.space_class]] = False
        self.register_buffer("is_letter", is_letter, persistent=False)

    def forward(self, ctc: Tensor, shown: Tensor, stem: Tensor, padding_mask: Tensor) -> Tensor:
        """Combine three heads' logits, `[batch, steps, classes]`, into CTC log-probabilities.

        Only the distribution among the letters changes. Blank and space keep their probabilities.
        """
        shown = shown.detach().softmax(-1)
        # A sum, because 1 - P(blank) would be mostly rounding error where the model is sure.
        hold = _hold_weights(Alphabet.without_blank(shown).sum(-1), padding_mask)
        votes = _CTC_WEIGHT * ctc + _SHOWN_WEIGHT * (hold @ shown + _SHOWN_FLOOR).log()
        votes = votes + _STEM_WEIGHT * (hold @ stem.softmax(-1) @ self.alike + _STEM_FLOOR).log()

        log_probs = ctc.log_softmax(-1)
        any_letter = self._mask_non_letters(log_probs).logsumexp(-1, keepdim=True)
        voted = any_letter + self._mask_non_letters(votes).log_softmax(-1)
        return torch.where(self.is_letter, voted, log_probs)

    def _mask_non_letters(self, scores: Tensor) -> Tensor:
        return torch.where(self.is_letter, scores, _MASKED_LOGIT)


def _hold_weights(in_hold: Tensor, padding_mask: Tensor) -> Tensor:
    """Return weights, `[batch, steps, steps]`, that average over the hold around each step.

    `in_hold`, `[batch, steps]`, is the probability that a step shows any character.
    """
    distance = (_DECAY_PER_STEP - _DECAY_AT_GAP * (0.1 + 0.9 * in_hold).log()).cumsum(-1)
    weight = (-(distance[:, :, None] - distance[:, None]).abs()).clamp(min=-30).exp()
    weight = weight * (in_hold * padding_mask)[:, None]
    return weight / (weight.sum(-1, keepdim=True) + 1e-6)

"""Lets a whole hold vote on which letter it is.

The CTC head knows best *when* a character is spelled. On *which*, it leans on a few frames and on
habits of composed clips, while the stem's reading of single frames, averaged over the hold, carries
over to real hands better. Their product beats either.
"""

import torch
from torch import Tensor, nn

from dactylo.spelling.alphabet import BLANK, LOOKALIKES, Alphabet

_CTC, _SHOWN, _STEM = 0.5, 0.3, 0.5
"""Each opinion's exponent. The floors below keep any one of them from having a veto."""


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
        """Three heads' logits `[batch, steps, classes]` to CTC log-probabilities.

        Only the split between letters changes. Blank and space keep their probabilities.
        """
        shown = shown.detach().softmax(-1)
        # One minus the blank's share would be mostly rounding error where the model is sure.
        hold = _same_hold(Alphabet.without_blank(shown).sum(-1), padding_mask)
        votes = _CTC * ctc + _SHOWN * (hold @ shown + 1e-3).log()
        votes = votes + _STEM * (hold @ stem.softmax(-1) @ self.alike + 1e-2).log()

        log_probs = ctc.log_softmax(-1)
        any_letter = self._letters(log_probs).logsumexp(-1, keepdim=True)
        voted = any_letter + self._letters(votes).log_softmax(-1)
        return torch.where(self.is_letter, voted, log_probs)

    def _letters(self, scores: Tensor) -> Tensor:
        return torch.where(self.is_letter, scores, -1e4)


def _same_hold(held: Tensor, padding_mask: Tensor) -> Tensor:
    """Weights `[batch, steps, steps]` over each step's hold, from the chance of being in one."""
    distance = (0.02 - 2 * (0.1 + 0.9 * held).log()).cumsum(-1)
    weight = (-(distance[:, :, None] - distance[:, None]).abs()).clamp(min=-30).exp()
    weight = weight * (held * padding_mask)[:, None]
    return weight / (weight.sum(-1, keepdim=True) + 1e-6)

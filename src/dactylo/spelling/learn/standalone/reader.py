"""A model with all that `Transcriber` does around it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.control import kept_places
from dactylo.spelling.clip import BLANK
from dactylo.spelling.landmarks import HAND_COLUMNS
from dactylo.spelling.learn.ctc.model import CtcModel
from dactylo.spelling.learn.models import Model
from dactylo.spelling.learn.standalone.search import search
from dactylo.spelling.learn.standalone.steady import Steady


class Standalone(nn.Module):
    """`[frames, columns]` with NaNs to `[characters, len(alphabet)]`, one-hot.

    `alphabet` must include the model's own.
    """

    rows: Tensor

    def __init__(self, model: Model, alphabet: str) -> None:
        super().__init__()
        self.model, self.steady = model, Steady()
        own = torch.eye(len(alphabet))[[alphabet.index(char) for char in model.alphabet]]
        others = (1, 0) if isinstance(model, CtcModel) else (0, 3)
        self.register_buffer("rows", F.pad(own, (0, 0, *others)), persistent=False)

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        # TFLite's kernels fail on no frames. An empty one that makes the count odd adds no step.
        empty = torch.full((1, inputs.shape[1]), torch.nan)
        columns = torch.cat([inputs, empty])[: inputs.shape[0] // 2 * 2 + 1]
        if isinstance(self.model, CtcModel):
            classes, keep = self._searched(self.model, columns)
        else:
            classes = self.model.spell(columns[None])[0][0]
            keep = classes < len(self.model.alphabet)
        order = kept_places(keep, torch.arange(keep.shape[0]).float())
        rows = F.embedding(classes.index_select(0, order), self.rows)
        count = keep.float().sum().long().item()
        for bound in count >= 0, count <= rows.shape[0]:  # the exporter cannot see these itself
            torch._check(bound)  # type: ignore[no-untyped-call]
        return (rows[:count],)

    def _searched(self, model: CtcModel, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Classes, and which to keep: no padding, and spaces only singly and between words."""
        hands, any_hand = self.steady(columns[:, : len(HAND_COLUMNS)])
        if model.architecture.body:
            hands = torch.cat([hands, columns[:, len(HAND_COLUMNS) :]], 1)
        classes = search(model(hands[None]).log_probs[0])
        letter = ((classes != BLANK) & (classes != model.alphabet.find(" ") + 1)).float()
        between = F.pad(letter, (1, 0))[:-1] * (letter.sum() - letter.cumsum(0))
        return classes, (letter + between > 0) & any_hand

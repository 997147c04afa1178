"""The CTC model: raw landmarks in, a distribution over characters for every second frame out.

A *hold* is the run of steps during which the hand shows one letter. The CTC head is best at *when*
a character is spelled. For *which* one, it relies on a few frames and on quirks of synthetic clips,
while the stem's per-frame prediction, averaged over the hold, transfers better to real hands. Their
product beats either.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.attention_hooks import AttentionRecorder
from dactylo.nn.blocks import AttentionBlock, ConvolutionBlock, FeedForward, Positions
from dactylo.nn.control_flow import leading
from dactylo.spelling.alphabet import BLANK, LOOKALIKES, Alphabet
from dactylo.spelling.data.clip import FRAMES_PER_STEP, num_steps
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.spelling.decoding.beam_search import beam_search
from dactylo.spelling.models.ctc.config import CtcArchitecture
from dactylo.spelling.models.ctc.features import (
    BODY_FEATURES,
    MOTION_FEATURES,
    SHAPE_FEATURES,
    Features,
    body_features,
)
from dactylo.spelling.models.model import FrameAttention, SpellingModel

_STEM_LAYERS = 2
_NEW_CLASS_BIAS = -2.0


class Scores(NamedTuple):
    """The model's outputs, each `[batch, steps, classes]`."""

    log_probs: Tensor
    """What is decoded: the three heads' logits below, combined by `Vote`."""
    ctc: Tensor
    """The CTC head's logits."""
    shown: Tensor
    """The logits of the character that the hand is showing at each step."""
    stem: Tensor
    """The same as `shown`, but from that step's handshape alone."""


class CtcModel(SpellingModel[CtcArchitecture]):
    """A per-frame MLP (the stem) on the handshape, then convolution and attention over time."""

    def __init__(self, architecture: CtcArchitecture, alphabet: Alphabet) -> None:
        super().__init__(architecture, alphabet)
        width = architecture.width
        self.features = Features()
        # `shape`, `motion` and `body` project those groups of features to the model's width.
        self.shape = nn.Linear(SHAPE_FEATURES, width)
        self.stem = nn.ModuleList(FeedForward(width, 2 * width) for _ in range(_STEM_LAYERS))
        self.motion = nn.Linear(MOTION_FEATURES, width)
        self.body = nn.Linear(BODY_FEATURES, width, bias=False) if architecture.body else None
        if self.body:  # so that a model that is trained without a body ignores one
            nn.init.zeros_(self.body.weight)
        self.blocks = nn.ModuleList()
        for _ in range(architecture.stages):
            self.blocks.append(ConvolutionBlock(width, architecture.kernel_size))
            self.blocks.append(AttentionBlock(width, architecture.heads))
            self.blocks.append(ConvolutionBlock(width, architecture.kernel_size))
        self.stem_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)
        # The output heads, in the order `ctc`, `shown`, `stem`.
        self.heads = nn.ModuleList(nn.Linear(width, alphabet.num_classes) for _ in range(3))
        self.vote = Vote(alphabet)
        # Recorded clips have no frame labels. Starting at zero keeps an untrained head neutral.
        for parameter in self.heads[1:].parameters():
            nn.init.zeros_(parameter)

    def add_characters(self, characters: str) -> None:
        """Extend the alphabet. The new classes start out too unlikely to change any text."""
        self.alphabet = Alphabet(self.alphabet + characters)
        self.vote, count = Vote(self.alphabet), len(characters)
        for head in self.heads:
            assert isinstance(head, nn.Linear)
            head.weight = nn.Parameter(F.pad(head.weight.detach(), (0, 0, 0, count)))
            head.bias = nn.Parameter(F.pad(head.bias.detach(), (0, count), value=_NEW_CLASS_BIAS))
            head.out_features += count

    def replace_alphabet(self, alphabet: str) -> None:
        """Start each new letter as the mean of the old ones. The blank and the space are kept."""
        old, self.alphabet = self.alphabet, Alphabet(alphabet)
        was_letter, self.vote = self.vote.is_letter, Vote(self.alphabet)
        for head in self.heads:
            assert isinstance(head, nn.Linear)
            for name, rows in list(head.named_parameters()):
                new = torch.stack([rows[was_letter].mean(0)] * self.alphabet.num_classes)
                new[[BLANK, self.alphabet.space_class]] = rows[[BLANK, old.space_class]]
                setattr(head, name, nn.Parameter(new.detach()))
            head.out_features = self.alphabet.num_classes

    def forward(
        self, columns: Tensor, steps: Tensor | None = None, source: Tensor | None = None
    ) -> Scores:
        """Score `columns`, `[batch, frames, columns]` padded with NaN. `steps` has the lengths.

        `source`, `[batch, steps]`, splices clips by indexing the batch's flattened steps. Splicing
        happens after each clip is normalised to a right hand in palm lengths, so that two people's
        clips can be joined.
        """
        # Geometry needs full precision, whatever the rest trains in.
        with torch.no_grad(), torch.autocast(columns.device.type, enabled=False):
            parts = self._extract_features(columns)
        if source is not None:
            parts = [part.flatten(0, 1)[source] for part in parts]
        shape, motion, *body = parts
        position = torch.arange(shape.shape[1], device=shape.device)[None]
        # True at a clip's own steps, and false at padding.
        padding_mask = position >= 0 if steps is None else position < steps[:, None]

        # One dropout mask for the whole clip, or averaging over a hold would undo the dropout.
        keep = F.dropout(torch.ones_like(shape[:, :1]), self.architecture.dropout, self.training)
        x = self.shape(shape * keep)
        for layer in self.stem:
            x = x + layer(x)
        by_frame = self.stem_norm(x)
        x = x + self.motion(motion)
        if self.body:
            x = x + self.body(*body)
        x = self.norm(self._run_blocks(x, padding_mask))
        ctc, shown, stem = (
            head(y).float() for head, y in zip(self.heads, (x, x, by_frame), strict=True)
        )
        with torch.autocast(columns.device.type, enabled=False):
            return Scores(self.vote(ctc, shown, stem, padding_mask), ctc, shown, stem)

    def attention(self, columns: Tensor) -> FrameAttention:
        """Record the self-attention of the steps at which the characters are emitted."""
        with AttentionRecorder() as recorder:
            log_probs = self(columns).log_probs[0]
        spikes, _ = beam_search(log_probs.numpy(), self.alphabet)
        weights = torch.cat(recorder.weights)[:, :, [spike.step for spike in spikes]]
        frames = torch.arange(len(log_probs)) * FRAMES_PER_STEP
        return FrameAttention("".join(spike.char for spike in spikes), frames, weights)

    def _run_blocks(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        architecture, count = self.architecture, len(self.blocks)
        head_width = architecture.width // architecture.heads
        positions = Positions.of(padding_mask, architecture.attention_window, head_width, x.dtype)
        scales = None
        if self.training and architecture.drop_path:  # stochastic depth, drawn for all the blocks
            kept = 1 - torch.arange(1, count + 1, device=x.device) * (
                architecture.drop_path / count
            )
            scales = ((torch.rand(len(x), 1, 1, count, device=x.device) < kept) / kept).to(x.dtype)
        for depth, block in enumerate(self.blocks):
            y = block(x, positions)
            x = x + (y if scales is None else y * scales[..., depth])
        return x

    def _extract_features(self, columns: Tensor) -> list[Tensor]:
        """Return the shape, motion and any body features, each `[batch, steps, features]`."""
        # Pad with empty frames to a whole number of steps, which is one even for no frames.
        frames = 2 * num_steps(columns.shape[1])
        columns = leading(F.pad(columns, (0, 0, 0, 2), value=float("nan")), frames, dim=1)
        shape, motion, left_handed = self.features(columns[..., : len(HAND_COLUMNS)])
        if not self.body:
            return [shape, motion]
        return [shape, motion, body_features(columns[..., len(HAND_COLUMNS) :], left_handed)]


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

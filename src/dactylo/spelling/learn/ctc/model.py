"""The CTC model: raw landmarks in, a distribution over characters for every second frame out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.blocks import AttentionBlock, ConvolutionBlock, FeedForward
from dactylo.spelling.clip import steps_for
from dactylo.spelling.landmarks import HAND_COLUMNS
from dactylo.spelling.learn.ctc.body import BODY_FEATURES, body_features
from dactylo.spelling.learn.ctc.features import MOTION_FEATURES, SHAPE_FEATURES, Features
from dactylo.spelling.learn.ctc.vote import Vote
from dactylo.spelling.manifest import CtcArchitecture


class Scores(NamedTuple):
    """Each `[batch, steps, classes]`: what is decoded, then the logits of the heads behind it."""

    log_probs: Tensor
    ctc: Tensor
    shown: Tensor
    """Which character the hand is showing at each step."""
    stem: Tensor
    """The same, from that step's handshape alone."""


class CtcModel(nn.Module):
    """A stem that reads single handshapes, then convolution and attention over time."""

    def __init__(self, architecture: CtcArchitecture, alphabet: str) -> None:
        super().__init__()
        self.architecture, self.alphabet = architecture, alphabet
        width = architecture.width
        self.features = Features()
        self.shape = nn.Linear(SHAPE_FEATURES, width)
        self.stem = nn.ModuleList(FeedForward(width, 2 * width) for _ in range(2))
        self.motion = nn.Linear(MOTION_FEATURES, width)
        self.body = nn.Linear(BODY_FEATURES, width, bias=False) if architecture.body else None
        if self.body:  # if training shows it no body, it will ignore one
            nn.init.zeros_(self.body.weight)
        self.blocks = nn.ModuleList()
        for _ in range(architecture.stages):
            self.blocks.append(ConvolutionBlock(width, architecture.kernel))
            self.blocks.append(AttentionBlock(width, architecture.heads, architecture.reach))
            self.blocks.append(ConvolutionBlock(width, architecture.kernel))
        self.stem_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.heads = nn.ModuleList(nn.Linear(width, len(alphabet) + 1) for _ in range(3))
        self.vote = Vote(alphabet)
        # Recorded clips say nothing about single frames, and at zero these heads claim nothing.
        for parameter in self.heads[1:].parameters():
            nn.init.zeros_(parameter)

    def extend(self, alphabet: str) -> None:
        """Take on a longer alphabet. What it adds starts out too unlikely to change any text."""
        self.alphabet, self.vote = alphabet, Vote(alphabet)
        for head in self.heads:
            assert isinstance(head, nn.Linear)
            count = len(alphabet) + 1 - head.out_features
            head.weight = nn.Parameter(F.pad(head.weight.detach(), (0, 0, 0, count)))
            head.bias = nn.Parameter(F.pad(head.bias.detach(), (0, count), value=-2.0))
            head.out_features += count

    def forward(
        self, columns: Tensor, steps: Tensor | None = None, source: Tensor | None = None
    ) -> Scores:
        """`columns` is `[batch, frames, columns]`, padded with NaN; `steps` has the clips' lengths.

        `source` splices clips. That is done once each is a right hand in palm lengths, so that two
        people's clips can be joined. It is `[batch, steps]`, and indexes all the batch's steps.
        """
        # Geometry needs full precision, whatever the rest trains in.
        with torch.no_grad(), torch.autocast(columns.device.type, enabled=False):
            parts = self._described(columns)
        shape, motion, *body = parts if source is None else (x.flatten(0, 1)[source] for x in parts)
        position = torch.arange(shape.shape[1], device=shape.device)[None]
        real = position >= 0 if steps is None else position < steps[:, None]

        # The same features are dropped throughout a clip, or a hold would average them back.
        x = self.shape(shape * F.dropout(torch.ones_like(shape[:, :1]), 0.08, self.training))
        for layer in self.stem:
            x = x + layer(x)
        by_frame = self.stem_norm(x)
        x = x + self.motion(motion)
        if self.body:
            x = x + self.body(*body)
        for depth, block in enumerate(self.blocks, 1):
            y = block(x, real)
            if self.training and (chance := self.architecture.drop_path * depth / len(self.blocks)):
                y = x + (y - x) * F.dropout(torch.ones_like(y[:, :1, :1]), chance)
            x = y
        x = self.norm(x)
        ctc, shown, stem = (
            head(y).float() for head, y in zip(self.heads, (x, x, by_frame), strict=True)
        )
        with torch.autocast(columns.device.type, enabled=False):
            return Scores(self.vote(ctc, shown, stem, real), ctc, shown, stem)

    def _described(self, columns: Tensor) -> list[Tensor]:
        """The hand's shape, its motion and any body, each `[batch, steps, features]`."""
        # Two empty frames make any length, zero included, at least one whole step.
        frames = 2 * steps_for(columns.shape[1])
        columns = F.pad(columns, (0, 0, 0, 2), value=float("nan"))[:, :frames]
        shape, motion, left_handed = self.features(columns[..., : len(HAND_COLUMNS)])
        if not self.body:
            return [shape, motion]
        return [shape, motion, body_features(columns[..., len(HAND_COLUMNS) :], left_handed)]


class SingleClip(nn.Module):
    """What is exported: `[frames, columns]` to the two arrays of `network.Outputs`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.model(landmarks[None])
        return scores.log_probs[0], scores.shown[0].softmax(-1)

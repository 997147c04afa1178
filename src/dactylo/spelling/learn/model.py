"""The CTC model: raw landmarks in, a distribution over characters for every second frame out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.blocks import AttentionBlock, ConvolutionBlock, FeedForward
from dactylo.spelling.learn.features import MOTION_FEATURES, SHAPE_FEATURES, Features
from dactylo.spelling.learn.vote import Vote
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
        width = architecture.width
        self.features = Features()
        self.shape = nn.Linear(SHAPE_FEATURES, width)
        self.stem = nn.ModuleList(FeedForward(width, 2 * width) for _ in range(2))
        self.motion = nn.Linear(MOTION_FEATURES, width)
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
        self.vote = Vote(alphabet)
        for head in self.heads:
            assert isinstance(head, nn.Linear)
            count = len(alphabet) + 1 - head.out_features
            head.weight = nn.Parameter(F.pad(head.weight.detach(), (0, 0, 0, count)))
            head.bias = nn.Parameter(F.pad(head.bias.detach(), (0, count), value=-2.0))
            head.out_features += count

    def forward(self, columns: Tensor, steps: Tensor | None = None) -> Scores:
        """`columns` is `[batch, frames, 126]`, padded with NaN; `steps` has the clips' lengths."""
        # Geometry needs full precision, whatever the rest trains in.
        with torch.no_grad(), torch.autocast(columns.device.type, enabled=False):
            shape, motion = self.features(columns)
        position = torch.arange(shape.shape[1], device=shape.device)[None]
        real = position >= 0 if steps is None else position < steps[:, None]

        # The same features are dropped throughout a clip, or a hold would average them back.
        x = self.shape(shape * F.dropout(torch.ones_like(shape[:, :1]), 0.08, self.training))
        for layer in self.stem:
            x = x + layer(x)
        by_frame = self.stem_norm(x)
        x = x + self.motion(motion)
        for block in self.blocks:
            x = block(x, real)
        x = self.norm(x)
        ctc, shown, stem = (
            head(y).float() for head, y in zip(self.heads, (x, x, by_frame), strict=True)
        )
        with torch.autocast(columns.device.type, enabled=False):
            return Scores(self.vote(ctc, shown, stem, real), ctc, shown, stem)


class SingleClip(nn.Module):
    """What is exported: `[frames, 126]` to the two arrays of `network.Outputs`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.model(landmarks[None])
        return scores.log_probs[0], scores.shown[0].softmax(-1)

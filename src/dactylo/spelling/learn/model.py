"""The CTC model: raw landmarks in, a distribution over characters for every second frame out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.blocks import AttentionBlock, ConvolutionBlock, FeedForward
from dactylo.spelling.learn.features import MOTION_FEATURES, SHAPE_FEATURES, Features
from dactylo.spelling.manifest import CtcArchitecture


class Logits(NamedTuple):
    """Each `[batch, steps, classes]`."""

    ctc: Tensor
    shown: Tensor
    """Which character the hand is showing at each step."""
    stem: Tensor
    """The same, from that step's handshape alone."""


class CtcModel(nn.Module):
    """A stem that reads single handshapes, then convolution and attention over time."""

    def __init__(self, architecture: CtcArchitecture, characters: int) -> None:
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
        self.heads = nn.ModuleList(nn.Linear(width, characters + 1) for _ in Logits._fields)
        # Recorded clips do not train the frame heads, and at zero they claim nothing.
        for parameter in self.heads[1:].parameters():
            nn.init.zeros_(parameter)

    def add_characters(self, count: int) -> None:
        """Make room for more classes, which start out too unlikely to change any text."""
        for head in self.heads:
            assert isinstance(head, nn.Linear)
            head.weight = nn.Parameter(F.pad(head.weight.detach(), (0, 0, 0, count)))
            head.bias = nn.Parameter(F.pad(head.bias.detach(), (0, count), value=-2.0))
            head.out_features += count

    def forward(self, columns: Tensor, steps: Tensor | None = None) -> Logits:
        """`columns` is `[batch, frames, 126]`, padded with NaN; `steps` has the clips' lengths."""
        # Geometry needs full precision, whatever the rest trains in.
        with torch.no_grad(), torch.autocast(columns.device.type, enabled=False):
            shape, motion = self.features(columns)
        position = torch.arange(shape.shape[1], device=shape.device)[None]
        real = position >= 0 if steps is None else position < steps[:, None]

        x = self.shape(shape)
        for layer in self.stem:
            x = x + layer(x)
        by_frame = self.stem_norm(x)
        x = x + self.motion(motion)
        for block in self.blocks:
            x = block(x, real)
        x = self.norm(x)
        return Logits(self.heads[0](x), self.heads[1](x), self.heads[2](by_frame))


class SingleClip(nn.Module):
    """What is exported: `[frames, 126]` to the two arrays of `network.Outputs`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model(landmarks[None])
        return logits.ctc[0].log_softmax(-1), logits.shown[0].softmax(-1)

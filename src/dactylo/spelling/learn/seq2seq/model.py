"""The encoder-decoder: a heavy encoder that runs once, and a light decoder for each character."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from dactylo.nn.control import State, loop
from dactylo.spelling.learn.seq2seq.blocks import Attention, Block, KeysAndValues, dense
from dactylo.spelling.learn.seq2seq.frames import Frames
from dactylo.spelling.manifest import Seq2SeqArchitecture
from dactylo.spelling.network import END, START
from dactylo.training.xla import mark_step, padded_size


class Memory(NamedTuple):
    """What the decoder is told of the clips."""

    frames: Tensor
    """`[batch, frames, decoder width]`."""
    visible: Tensor
    """`[batch, 1, 1, frames]`: false at padding."""
    empty: Tensor
    """`[batch]`: whether the clip has no hand at all."""


class Encoder(nn.Module):
    def __init__(self, architecture: Seq2SeqArchitecture, out: int) -> None:
        super().__init__()
        width, heads = architecture.width, architecture.heads
        self.frames = Frames(architecture)
        self.embed = nn.Sequential(
            dense(len(architecture.columns), width), nn.GELU(), dense(width, width, he=True)
        )
        self.empty_frame = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(torch.zeros(architecture.frames, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(architecture.encoder_blocks))
        self.narrow = dense(width, out)

    def forward(self, columns: Tensor) -> Memory:
        """`columns` is `[batch, frames, 164]`, padded with NaN."""
        with torch.no_grad(), torch.autocast(columns.device.type, enabled=False):
            values, real = self.frames(columns)
        if not torch.compiler.is_exporting():  # nothing looks at padding, so it need not be run
            longest = padded_size(max(1, int(real.sum(1).max())), real.device)
            values, real = values[:, :longest], real[:, :longest]
        x = torch.where(real[..., None], self.embed(values), self.empty_frame)
        x = x + self.positions[: x.shape[1]]
        # The first frame is real in any clip that has one. In others it keeps a softmax from 0 / 0.
        visible = (real | (torch.arange(x.shape[1], device=x.device) == 0))[:, None, None]
        for block in cast(Sequence[Block], self.blocks):
            x = block(x, block.attention.of(x), visible)
        return Memory(self.narrow(x), visible, ~real[:, 0])


class Decoder(nn.Module):
    def __init__(self, architecture: Seq2SeqArchitecture, width: int, classes: int) -> None:
        super().__init__()
        heads = architecture.heads
        self.characters = nn.Embedding(classes, width)
        nn.init.zeros_(self.characters.weight)
        self.positions = nn.Parameter(torch.zeros(architecture.positions, width))
        self.causal = Attention(width, heads)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(architecture.decoder_blocks))
        self.dropout, self.head = nn.Dropout(0.1), dense(width, classes, he=True)

    def forward(self, earlier: Tensor, memory: Memory) -> Tensor:
        """The logits `[batch, positions, classes]` of what follows each class of `earlier`."""
        position = torch.arange(earlier.shape[1], device=earlier.device)
        x = self.characters(earlier) + self.positions[: len(position)]
        x = self.causal(x, self.causal.of(x), position[:, None] >= position)
        return self.logits(x, self.sources(memory), memory.visible)

    def sources(self, memory: Memory) -> list[KeysAndValues]:
        return [block.attention.of(memory.frames) for block in cast(Sequence[Block], self.blocks)]

    def logits(self, x: Tensor, sources: Sequence[KeysAndValues], visible: Tensor) -> Tensor:
        for block, source in zip(self.blocks, sources, strict=True):
            x = block(x, source, visible)
        logits: Tensor = self.head(self.dropout(x))
        return logits.float()


class Seq2SeqModel(nn.Module):
    """Its classes are the alphabet, then padding, start and end."""

    def __init__(self, architecture: Seq2SeqArchitecture, alphabet: str) -> None:
        super().__init__()
        self.architecture, self.alphabet = architecture, alphabet
        width = architecture.width * 2 // 3
        self.encoder = Encoder(architecture, width)
        self.decoder = Decoder(architecture, width, len(alphabet) + 3)

    def forward(self, columns: Tensor, earlier: Tensor) -> Tensor:
        """The logits of what follows each class of `earlier`, which begins with the start."""
        logits: Tensor = self.decoder(earlier, self.encoder(columns))
        return logits

    def text(self, classes: Tensor) -> str:
        """One row of what `spell` gives, as text."""
        return "".join(self.alphabet[i] for i in classes.tolist() if i < len(self.alphabet))

    def spell(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Greedy decoding: classes and their probabilities, both `[batch, positions - 1]`.

        Keys and values are computed once, and each step runs one position.
        """
        decoder, letters = self.decoder, len(self.alphabet)
        memory = self.encoder(columns)
        sources, visible = decoder.sources(memory), memory.visible
        places = torch.arange(self.architecture.positions - 1, device=columns.device)

        def goes_on(at: Tensor, last: Tensor, *_: Tensor) -> Tensor:
            mark_step(at.device)  # or a TPU would compile the whole loop so far, at every turn
            return (at < len(places)) & (last.min() < letters + END)

        def step(at: Tensor, last: Tensor, *cached: Tensor) -> State:
            classes, confidences, keys, values = cached
            x = decoder.characters(last) + nn.functional.embedding(at[None], decoder.positions)
            here, (key, value) = places == at, decoder.causal.of(x)
            slot = here[:, None].to(x.dtype)
            keys, values = keys + slot * key, values + slot * value
            x = decoder.causal(x, (keys, values), (places <= at)[None])
            chances = decoder.logits(x, sources, visible).softmax(-1)
            best = chances.argmax(-1)
            best = torch.where((best < letters) & (last < letters + END), best, letters + END)
            classes = torch.where(here, best, classes)
            return at + 1, best, classes, confidences + here * chances.amax(-1), keys, values

        first = torch.where(memory.empty, letters + END, letters + START)[:, None]
        batch, heads, _, channels = sources[0][0].shape
        cache = (batch, heads, len(places), channels)
        state = (
            places.new_zeros(()),
            first,
            places.new_full((batch, len(places)), letters + END),
            *(memory.frames.new_zeros(shape) for shape in ((batch, len(places)), cache, cache)),
        )
        _, _, classes, confidences, _, _ = loop(goes_on, step, state)
        return classes, confidences

    def spell_plainly(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """`spell`, as the original does it: the whole decoder again for every character."""
        letters, memory = len(self.alphabet), self.encoder(columns)
        places = torch.arange(self.architecture.positions, device=columns.device)

        def goes_on(at: Tensor, last: Tensor, *_: Tensor) -> Tensor:
            return (at < len(places) - 1) & (last.min() < letters + END)

        def step(at: Tensor, last: Tensor, earlier: Tensor, confidences: Tensor) -> State:
            chances = self.decoder(earlier, memory).index_select(1, at[None]).softmax(-1)
            best = chances.argmax(-1)
            best = torch.where((best < letters) & (last < letters + END), best, letters + END)
            here = places == at + 1
            earlier = torch.where(here, best, earlier)
            return at + 1, best, earlier, confidences + here * chances.amax(-1)

        first = torch.where(memory.empty, letters + END, letters + START)[:, None]
        earlier = torch.where(places == 0, first, letters + END)
        state = places.new_zeros(()), first, earlier, earlier * 0.0
        _, _, classes, confidences = loop(goes_on, step, state)
        return classes[:, 1:], confidences[:, 1:]


class SingleClip(nn.Module):
    """What is exported: `[frames, 164]` to the two arrays of `network.Spelled`."""

    def __init__(self, model: Seq2SeqModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        classes, confidences = self.model.spell(landmarks[None])
        return classes[0], confidences[0]

"""The encoder-decoder: a heavy encoder that runs once, and a light decoder for each character."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from dactylo.nn.attention_hooks import AttentionRecorder
from dactylo.nn.control_flow import State, while_loop
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.models.model import FrameAttention, SpellingModel
from dactylo.spelling.models.seq2seq.blocks import Attention, Block, KeysAndValues, dense
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture
from dactylo.spelling.models.seq2seq.decoder import Tokens
from dactylo.spelling.models.seq2seq.frames import Frames, resize_frames
from dactylo.training.xla import mark_step, padded_size

_HEAD_DROPOUT = 0.1


class Memory(NamedTuple):
    """The encoder's output, which the decoder attends to."""

    frames: Tensor
    """`[batch, frames, decoder width]`."""
    attn_mask: Tensor
    """`[batch, 1, 1, frames]`: false at padding."""
    empty: Tensor
    """`[batch]`: whether the clip has no hand at all."""


class Encoder(nn.Module):
    def __init__(self, architecture: Seq2SeqArchitecture, out_width: int) -> None:
        super().__init__()
        width, heads = architecture.width, architecture.heads
        self.frames = Frames(architecture)
        self.embed = nn.Sequential(
            dense(len(architecture.columns), width), nn.GELU(), dense(width, width, he=True)
        )
        # The embedding of padding, and learned position embeddings.
        self.empty_frame = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(torch.zeros(architecture.frames, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(architecture.encoder_blocks))
        self.narrow = dense(width, out_width)  # projects to the decoder's width

    def forward(self, columns: Tensor) -> Memory:
        """Encode `[batch, frames, 164]`, padded with NaN."""
        with torch.no_grad(), torch.autocast(columns.device.type, enabled=False):
            values, padding_mask = self.frames(columns)
        if not torch.compiler.is_exporting():  # padding is masked, so trim it to save time
            longest = padded_size(max(1, int(padding_mask.sum(1).max())), padding_mask.device)
            values, padding_mask = values[:, :longest], padding_mask[:, :longest]
        x = torch.where(padding_mask[..., None], self.embed(values), self.empty_frame)
        x = x + self.positions[: x.shape[1]]
        # Never mask the first frame, or the softmax of a clip without a hand would be 0 / 0.
        attn_mask = (padding_mask | (torch.arange(x.shape[1], device=x.device) == 0))[:, None, None]
        for block in cast(Sequence[Block], self.blocks):
            x = block(x, block.attention.keys_and_values(x), attn_mask)
        return Memory(self.narrow(x), attn_mask, ~padding_mask[:, 0])


class Decoder(nn.Module):
    def __init__(self, architecture: Seq2SeqArchitecture, width: int, vocab_size: int) -> None:
        super().__init__()
        heads = architecture.heads
        self.characters = nn.Embedding(vocab_size, width)
        nn.init.zeros_(self.characters.weight)
        self.positions = nn.Parameter(torch.zeros(architecture.positions, width))
        self.causal = Attention(width, heads)  # the only self-attention: the blocks cross-attend
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(architecture.decoder_blocks))
        self.dropout, self.head = nn.Dropout(_HEAD_DROPOUT), dense(width, vocab_size, he=True)

    def forward(self, previous: Tensor, memory: Memory) -> Tensor:
        """Return the next-token logits, `[batch, positions, tokens]`, for `previous`."""
        position = torch.arange(previous.shape[1], device=previous.device)
        x = self.characters(previous) + self.positions[: len(position)]
        x = self.causal(x, self.causal.keys_and_values(x), position[:, None] >= position)
        return self.logits(x, self.cross_kv(memory), memory.attn_mask)

    def cross_kv(self, memory: Memory) -> list[KeysAndValues]:
        """Project the encoder's output to each block's keys and values."""
        return [
            block.attention.keys_and_values(memory.frames)
            for block in cast(Sequence[Block], self.blocks)
        ]

    def logits(self, x: Tensor, cross_kv: Sequence[KeysAndValues], attn_mask: Tensor) -> Tensor:
        """Run the cross-attention blocks and the head on the self-attention's output."""
        for block, kv in zip(self.blocks, cross_kv, strict=True):
            x = block(x, kv, attn_mask)
        logits: Tensor = self.head(self.dropout(x))
        return logits.float()


class Seq2SeqModel(SpellingModel[Seq2SeqArchitecture]):
    def __init__(self, architecture: Seq2SeqArchitecture, alphabet: Alphabet) -> None:
        super().__init__(architecture, alphabet)
        self.tokens = Tokens(alphabet)
        self.encoder = Encoder(architecture, architecture.decoder_width)
        self.decoder = Decoder(architecture, architecture.decoder_width, self.tokens.size)

    def forward(self, columns: Tensor, previous: Tensor) -> Tensor:
        """Return the logits `[batch, positions, tokens]` under teacher forcing.

        `previous` is `[batch, positions]`, and begins with the start token.
        """
        logits: Tensor = self.decoder(previous, self.encoder(columns))
        return logits

    def generate(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Decode greedily, to tokens and their probabilities, both `[batch, positions - 1]`.

        With a KV cache, each step runs the decoder on one position only.
        """
        decoder, pad, end = self.decoder, self.tokens.pad, self.tokens.end
        memory = self.encoder(columns)
        cross_kv, attn_mask = decoder.cross_kv(memory), memory.attn_mask
        positions = torch.arange(self.architecture.positions - 1, device=columns.device)

        def unfinished(index: Tensor, last: Tensor, *_: Tensor) -> Tensor:
            mark_step(index.device)  # or a TPU would compile the whole loop so far each time
            return (index < len(positions)) & (last.min() < end)

        def step(
            index: Tensor, last: Tensor, classes: Tensor, confidences: Tensor, *kv_cache: Tensor
        ) -> State:
            x = decoder.characters(last) + nn.functional.embedding(index[None], decoder.positions)
            is_current, (key, value) = positions == index, decoder.causal.keys_and_values(x)
            slot = is_current[:, None].to(x.dtype)
            keys, values = kv_cache[0] + slot * key, kv_cache[1] + slot * value
            x = decoder.causal(x, (keys, values), (positions <= index)[None])
            probabilities = decoder.logits(x, cross_kv, attn_mask).softmax(-1)
            best = probabilities.argmax(-1)
            best = torch.where((best < pad) & (last < end), best, end)
            classes = torch.where(is_current, best, classes)
            confidences = confidences + is_current * probabilities.amax(-1)
            return index + 1, best, classes, confidences, keys, values

        first = torch.where(memory.empty, end, self.tokens.start)[:, None]
        batch, heads, _, channels = cross_kv[0][0].shape
        text_shape, kv_shape = (batch, len(positions)), (batch, heads, len(positions), channels)
        state = (
            positions.new_zeros(()),
            first,
            positions.new_full(text_shape, end),
            *(memory.frames.new_zeros(shape) for shape in (text_shape, kv_shape, kv_shape)),
        )
        _, _, classes, confidences, _, _ = while_loop(unfinished, step, state)
        return classes, confidences

    def attention(self, columns: Tensor) -> FrameAttention:
        """Record the decoder's cross-attention as it chooses each character."""
        classes = self.generate(columns)[0][0]
        text, memory = self.tokens.decode(classes.tolist()), self.encoder(columns)
        previous = torch.cat([torch.tensor([self.tokens.start]), classes])
        with AttentionRecorder() as recorder:
            self.decoder(previous[None], memory)
        _, *cross_attention = recorder.weights
        # An extra column of frame numbers goes through the same dropping and resizing.
        numbers = torch.arange(columns.shape[1], dtype=columns.dtype)[None, :, None]
        resized, _ = resize_frames(torch.cat([columns, numbers], -1), self.architecture.frames)
        frames = resized[0, : memory.frames.shape[1], -1]
        return FrameAttention(text, frames, torch.cat(cross_attention)[:, :, : len(text)])

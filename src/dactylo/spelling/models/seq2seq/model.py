"""The encoder-decoder: a heavy encoder that runs once, and a light decoder for each character."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dactylo.nn.attention_hooks import AttentionRecorder
from dactylo.nn.blocks import sdpa, split_heads
from dactylo.nn.control_flow import State, true_indices, while_loop
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.landmarks import MAX_COORDINATE, POINTS
from dactylo.spelling.models.model import FrameAttention, SpellingModel
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture
from dactylo.spelling.models.seq2seq.decoder import Tokens
from dactylo.training.devices import mark_step, padded_size

KeysAndValues = tuple[Tensor, Tensor]
"""Each `[batch, heads, steps, channels]`."""


class Memory(NamedTuple):
    """The encoder's output, which the decoder attends to."""

    frames: Tensor
    """`[batch, frames, decoder width]`."""
    attn_mask: Tensor
    """`[batch, 1, 1, frames]`: false at padding."""
    empty: Tensor
    """`[batch]`: whether the clip has no hand at all."""


class FrameEncoder(nn.Module):
    def __init__(self, architecture: Seq2SeqArchitecture, out_width: int) -> None:
        super().__init__()
        width = architecture.width
        self.frames = Frames(architecture)
        self.embed = nn.Sequential(
            dense(len(architecture.columns), width), nn.GELU(), dense(width, width, he=True)
        )
        # The embedding of padding, and learned position embeddings.
        self.empty_frame = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(torch.zeros(architecture.frames, width))
        self.blocks = nn.ModuleList(
            Block(width, architecture) for _ in range(architecture.encoder_blocks)
        )
        self.narrow = dense(width, out_width)  # projects to the decoder's width

    def forward(self, columns: Tensor) -> Memory:
        """Encode `[batch, frames, 164]`, padded with NaN."""
        with torch.no_grad(), torch.autocast(columns.device.type, enabled=False):
            values, padding_mask = self.frames(columns)
        if not torch.compiler.is_exporting():  # padding is masked, so trim it to save time
            # Counting the frames that have a hand would wait for a GPU.
            longest = int(padding_mask.sum(1).max()) if columns.is_cpu else columns.shape[1]
            longest = padded_size(max(1, longest), columns.device)
            values, padding_mask = values[:, :longest], padding_mask[:, :longest]
        x = torch.where(padding_mask[..., None], self.embed(values), self.empty_frame)
        x = x + self.positions[: x.shape[1]]
        # Never mask the first frame, or the softmax of a clip without a hand would be 0 / 0.
        attn_mask = (padding_mask | (torch.arange(x.shape[1], device=x.device) == 0))[:, None, None]
        for block in cast(Sequence[Block], self.blocks):
            x = block(x, block.attention.keys_and_values(x), attn_mask)
        return Memory(self.narrow(x), attn_mask, ~padding_mask[:, 0])


class TokenDecoder(nn.Module):
    def __init__(self, architecture: Seq2SeqArchitecture, width: int, vocab_size: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(vocab_size, width)
        nn.init.zeros_(self.characters.weight)
        self.positions = nn.Parameter(torch.zeros(architecture.positions, width))
        # This is the only self-attention: the blocks cross-attend.
        self.causal = Attention(width, architecture)
        self.blocks = nn.ModuleList(
            Block(width, architecture) for _ in range(architecture.decoder_blocks)
        )
        self.dropout = nn.Dropout(architecture.head_dropout)
        self.head = dense(width, vocab_size, he=True)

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
        self.encoder = FrameEncoder(architecture, architecture.decoder_width)
        self.decoder = TokenDecoder(architecture, architecture.decoder_width, self.tokens.size)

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


_NUM_HAND_COLUMNS = 2 * 2 * POINTS  # x and y of both hands, which come first
_MIN_DEVIATION = 1e-6
"""A column that varies less than this counts as constant."""


class Frames(nn.Module):
    """Drops frames without a hand, pads or resizes the rest to one length, and standardises."""

    means: Tensor
    scales: Tensor

    def __init__(self, architecture: Seq2SeqArchitecture) -> None:
        super().__init__()
        self.length = architecture.frames
        scales = [1 / each if each else 0.0 for each in architecture.deviations]
        self.register_buffer("means", torch.tensor(architecture.means), persistent=False)
        self.register_buffer("scales", torch.tensor(scales), persistent=False)

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Map `[batch, frames, 164]` with NaNs to `[batch, length, 164]` and a padding mask."""
        values, padding_mask = resize_frames(columns, self.length)
        return (values - self.means) * self.scales * (values != 0), padding_mask


def resize_frames(columns: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Keep the frames with a hand, and zero-pad or linearly shrink them to `length`.

    NaN becomes 0. Also returns a padding mask, `[batch, length]`, that is true at real frames.
    """
    columns = F.pad(columns, (0, 0, 0, 1))  # a zero frame to pad with, so never empty
    columns = torch.where(columns.abs() < MAX_COORDINATE, columns, 0)
    has_hand = columns[..., :_NUM_HAND_COLUMNS].abs().sum(-1) > 0
    count = has_hand.to(columns.dtype).sum(1, keepdim=True)
    target = torch.arange(length, device=columns.device).to(columns.dtype)
    position = (target + 0.5) * (count / length).clamp(min=1) - 0.5
    before = position.floor()

    clip_offset = torch.arange(columns.shape[0], device=columns.device)[:, None] * columns.shape[1]
    rows = columns.flatten(0, 1)
    earlier, later = (
        F.embedding(clip_offset + true_indices(has_hand, ranks), rows)
        for ranks in (before, before + 1)
    )
    weight = (position - before)[..., None]
    return earlier * (1 - weight) + later * weight, target < count


def with_column_statistics(
    architecture: Seq2SeqArchitecture, batches: Iterable[Tensor]
) -> Seq2SeqArchitecture:
    """Return the architecture with the mean and deviation of each column's non-zero values."""
    sums = torch.zeros(3, len(architecture.columns), dtype=torch.float64)
    for columns in batches:
        values = resize_frames(columns, architecture.frames)[0].flatten(0, 1).double()
        sums += torch.stack([(values != 0).sum(0), values.sum(0), values.square().sum(0)])
    _, means, squares = sums / sums[0].clamp(min=1)
    deviations = (squares - means.square()).clamp(min=0).sqrt()
    deviations[deviations < _MIN_DEVIATION] = 0
    statistics = {"means": tuple(means.tolist()), "deviations": tuple(deviations.tolist())}
    return architecture.model_copy(update=statistics)


_LAYER_NORM_EPS = 1e-6


def dense(inputs: int, outputs: int, he: bool = False) -> nn.Linear:
    """Return a linear layer without a bias, initialised Glorot-uniform or He-uniform."""
    layer = nn.Linear(inputs, outputs, bias=False)
    if he:
        nn.init.kaiming_uniform_(layer.weight)
    else:
        nn.init.xavier_uniform_(layer.weight)
    return layer


class Attention(nn.Module):
    """Multi-head attention at half the width, with a residual connection and post-norm."""

    def __init__(self, width: int, architecture: Seq2SeqArchitecture) -> None:
        super().__init__()
        self.heads = architecture.heads
        self.query, self.key, self.value = (dense(width, width // 2) for _ in range(3))
        self.merge = dense(width // 2, width)  # the output projection
        self.dropout = nn.Dropout(architecture.attention_dropout)
        self.norm = nn.LayerNorm(width, _LAYER_NORM_EPS)

    def keys_and_values(self, x: Tensor) -> KeysAndValues:
        """Project the sequence that is attended to into keys and values, which can be cached."""
        return split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads)

    def forward(self, x: Tensor, kv: KeysAndValues, attn_mask: Tensor) -> Tensor:
        # The scores are scaled by the width of all heads together, and `sdpa` uses one head's.
        query = split_heads(self.query(x) * self.heads**-0.5, self.heads)
        mixed = sdpa(query, *kv, attn_mask).transpose(1, 2).flatten(2)
        out: Tensor = self.norm(x + self.dropout(self.merge(mixed)))
        return out


class Block(nn.Module):
    """A post-norm transformer block. `kv` makes it self-attention or cross-attention."""

    def __init__(self, width: int, architecture: Seq2SeqArchitecture) -> None:
        super().__init__()
        self.attention = Attention(width, architecture)
        self.feed_forward = nn.Sequential(
            dense(width, 2 * width),
            nn.GELU(),
            nn.Dropout(architecture.dropout),
            dense(2 * width, width, he=True),
        )
        self.norm = nn.LayerNorm(width, _LAYER_NORM_EPS)

    def forward(self, x: Tensor, kv: KeysAndValues, attn_mask: Tensor) -> Tensor:
        x = self.attention(x, kv, attn_mask)
        out: Tensor = self.norm(x + self.feed_forward(x))
        return out

"""Transformer-XL (Dai et al., 2019): relative positions, memory, and adaptive embeddings.

`padding_mask` is 1 at real tokens and 0 at padding. `attn_mask` is true where a query may attend.
"""

import pickle
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from dactylo.errors import DactyloError
from dactylo.nn.blocks import ReluFeedForward, sinusoids, split_heads
from dactylo.tables.delimited import TextFile
from dactylo.text.models.base import Backbone, fine_tuning_lr, read_checkpoint_config
from dactylo.text.models.model import Encoder
from dactylo.text.models.transformer_xl.config import TransformerXLArchitecture
from dactylo.text.models.word_vocabulary import UNKNOWN, most_common_words, word_tokenizer
from dactylo.training.overrides import Overrides

SEGMENT_LENGTH = 128
"""The number of tokens in a training segment."""
MAX_WINDOW = 4096

# For a model that is trained from scratch.
_MAX_WORDS = 20_000
_CUTOFFS = (2000, 8000)
_LR = 1e-3
_WINDOW = 512
_EMBEDDING_INIT_STD = 0.02


class AdaptiveEmbedding(nn.Module):
    """Rarer words get narrower embeddings, which are projected to the model's width."""

    def __init__(self, config: TransformerXLArchitecture) -> None:
        super().__init__()
        self.scale = config.width**0.5
        cutoffs = config.cutoffs if config.div_val > 1 else ()
        self.clusters = list(pairwise([0, *cutoffs, config.vocab_size]))
        self.tables, self.projections = nn.ModuleList(), nn.ModuleList()
        for cluster, (start, end) in enumerate(self.clusters):
            width = config.embedding_width // config.div_val**cluster
            table = nn.Embedding(end - start, width)
            nn.init.normal_(table.weight, std=_EMBEDDING_INIT_STD)
            self.tables.append(table)
            same_width = config.div_val == 1 and width == config.width
            self.projections.append(
                nn.Identity() if same_width else nn.Linear(width, config.width, bias=False)
            )

    def forward(self, ids: Tensor) -> Tensor:
        """Embed `[batch, steps]` as `[batch, steps, width]`.

        Every id is looked up in every cluster and then masked, so that no shape depends on the ids.
        """
        parts = []
        for (start, end), table, project in zip(
            self.clusters, self.tables, self.projections, strict=True
        ):
            vectors = project(table((ids - start).clamp(0, end - start - 1)))
            in_cluster = (ids >= start) & (ids < end)
            parts.append(vectors * in_cluster[..., None])
        embedded: Tensor = torch.stack(parts).sum(dim=0) * self.scale
        return embedded


class RelativeLayer(nn.Module):
    """Relative-position attention over the memory and the segment, then a feed-forward network."""

    def __init__(self, config: TransformerXLArchitecture) -> None:
        super().__init__()
        self.heads, self.pre_norm = config.heads, config.pre_norm
        all_heads = config.heads * config.head_width
        self.query = nn.Linear(config.width, all_heads, bias=False)
        self.key_value = nn.Linear(config.width, 2 * all_heads, bias=False)
        self.distance_key = nn.Linear(config.width, all_heads, bias=False)
        self.merge = nn.Linear(all_heads, config.width, bias=False)  # the output projection
        # The paper's u and v: biases added to every query, for the content and the distance terms.
        self.content_bias = nn.Parameter(torch.zeros(config.heads, config.head_width))
        self.distance_bias = nn.Parameter(torch.zeros(config.heads, config.head_width))
        self.feed_forward = ReluFeedForward(config.width, config.ffn_width)
        self.attention_norm = nn.LayerNorm(config.width, config.epsilon)
        self.feed_forward_norm = nn.LayerNorm(config.width, config.epsilon)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, memory: Tensor, encodings: Tensor, distance: Tensor, attn_mask: Tensor
    ) -> Tensor:
        """Transform `x`, `[batch, steps, width]`, given `memory`, `[batch or 1, mem_len, width]`.

        `encodings` is `[distances, width]`, the sinusoids of each relative distance. `distance`
        indexes it, and like `attn_mask` is `[steps, mem_len + steps]`.
        """
        if self.pre_norm:
            normed, memory = self.attention_norm(x), self.attention_norm(memory)
            x = x + self._attend(normed, memory, encodings, distance, attn_mask)
            out: Tensor = x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))
        else:
            x = self.attention_norm(x + self._attend(x, memory, encodings, distance, attn_mask))
            out = self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))
        return out

    def _attend(
        self, x: Tensor, memory: Tensor, encodings: Tensor, distance: Tensor, attn_mask: Tensor
    ) -> Tensor:
        query = split_heads(self.query(x), self.heads).float()
        from_memory = self.key_value(memory).expand(x.shape[0], -1, -1)
        keys_and_values = torch.cat([from_memory, self.key_value(x)], dim=1).float()
        key, value = split_heads(keys_and_values, 2 * self.heads).chunk(2, dim=1)

        distance_keys = split_heads(self.distance_key(encodings), self.heads)
        by_distance = (query + self.distance_bias[:, None]) @ distance_keys.mT
        scores = by_distance.gather(-1, distance.expand(x.shape[0], self.heads, -1, -1)).float()
        scores = scores + (query + self.content_bias[:, None]) @ key.mT
        scores = (scores / query.shape[-1] ** 0.5).masked_fill(~attn_mask, -torch.inf)
        attended = scores.softmax(dim=-1) @ value
        out: Tensor = self.dropout(self.merge(attended.transpose(1, 2).flatten(2)))
        return out


class XLEncoder(Encoder):
    def __init__(self, config: TransformerXLArchitecture) -> None:
        super().__init__()
        self.config, self.width = config, config.width
        self.words = AdaptiveEmbedding(config)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(RelativeLayer(config) for _ in range(config.layers))

    def forward(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        """Encode the ids. Attention is causal, so trailing padding needs no mask.

        With `same_length`, the states do not depend on where segments are cut. Training then runs
        in segments, at a cost linear in the length, while the exported graph takes one pass.
        """
        if not (self.training and self.config.same_length):
            return self.segment(ids)[0]
        memories, states = None, []
        for part in torch.split(ids, SEGMENT_LENGTH, dim=1):
            state, memories = self.segment(part, memories)
            states.append(state)
        return torch.cat(states, dim=1)

    def segment(
        self, ids: Tensor, memories: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Return a segment's states and each layer's next memory. The first memory is zeros."""
        config, x = self.config, self.dropout(self.words(ids))
        keys = torch.arange(config.mem_len + ids.shape[1], device=ids.device)
        distance = keys[config.mem_len :, None] - keys
        attn_mask = distance >= 0
        if config.same_length:
            attn_mask = attn_mask & (distance < config.mem_len)
        max_distance = config.clamp_len if config.clamp_len > 0 else None
        encodings = sinusoids(keys.clamp(0, max_distance), config.width)

        memories = memories or [x.new_zeros(1, config.mem_len, config.width)] * config.layers
        next_memories = []
        for layer, memory in zip(self.layers, memories, strict=True):
            context = torch.cat([memory.expand(x.shape[0], -1, -1), x], dim=1)
            next_memories.append(context[:, ids.shape[1] :].detach())
            x = layer(x, memory, encodings, distance.clamp(min=0), attn_mask)
        return x, next_memories


def xl_backbone(texts: Sequence[str], overrides: Overrides) -> Backbone:
    """Build a small untrained Transformer-XL with the words of `texts`."""
    words = most_common_words(texts, _MAX_WORDS)
    config = TransformerXLArchitecture(
        vocab_size=len(words), cutoffs=tuple(c for c in _CUTOFFS if c < len(words))
    ).overridden(overrides)
    tokenizer = word_tokenizer(words, lowercase=True)
    return Backbone(
        "transformer-xl",
        config,
        XLEncoder(config),
        tokenizer,
        pretrained=False,
        lr=_LR,
        window=_WINDOW,
        max_window=MAX_WINDOW,
    )


_PRETRAINED_WINDOW = 256

_CONFIG_KEYS = {
    "vocab_size": "vocab_size",
    "cutoffs": "cutoffs",
    "div_val": "div_val",
    "d_embed": "embedding_width",
    "d_model": "width",
    "n_layer": "layers",
    "n_head": "heads",
    "d_head": "head_width",
    "d_inner": "ffn_width",
    "mem_len": "mem_len",
    "same_length": "same_length",
    "clamp_len": "clamp_len",
    "pre_lnorm": "pre_norm",
    "layer_norm_epsilon": "epsilon",
    "dropout": "dropout",
}
"""Maps the keys of transformers' `config.json` to `TransformerXLArchitecture`'s fields."""
_WEIGHT_NAMES = {
    "word_emb.emb_layers": "words.tables",
    "word_emb.emb_projs": "words.projections",
    "dec_attn.r_net": "distance_key",
    "dec_attn.o_net": "merge",
    "dec_attn.r_w_bias": "content_bias",
    "dec_attn.r_r_bias": "distance_bias",
    "dec_attn.layer_norm": "attention_norm",
    "pos_ff.CoreNet.0": "feed_forward.widen",
    "pos_ff.CoreNet.3": "feed_forward.narrow",
    "pos_ff.layer_norm": "feed_forward_norm",
}
"""Maps parts of transformers' state-dict keys to those of `XLEncoder`."""


def xl_from_folder(folder: Path, overrides: Overrides) -> Backbone:
    """Load a checkpoint as a backbone, with its embeddings frozen."""
    stored = read_checkpoint_config(str(folder))
    try:
        config = TransformerXLArchitecture(
            **{field: stored[key] for key, field in _CONFIG_KEYS.items() if key in stored}
        ).overridden(overrides)
        words = _read_words(folder / "vocab.txt", config.vocab_size)
        encoder = XLEncoder(config)
        weights = _convert_weights(_read_weights(folder), config.layers)
        encoder.load_state_dict({name: weights[name] for name in encoder.state_dict()})
    except (ValueError, KeyError, RuntimeError, SafetensorError, pickle.PickleError) as error:
        raise DactyloError(
            f"{folder} is damaged, or its weights do not match its config.json."
        ) from error
    encoder.words.requires_grad_(False)
    return Backbone(
        folder.resolve().name,
        config,
        encoder,
        word_tokenizer(words, lowercase=False),
        pretrained=True,
        lr=fine_tuning_lr(config.width, config.layers),
        window=_PRETRAINED_WINDOW,
        max_window=MAX_WINDOW,
        pooling="last",
    )


def _read_words(path: Path, count: int) -> list[str]:
    lines = TextFile(path).lines() if path.is_file() else []
    words = [line.split()[0] for line in lines if line.strip()]
    if len(set(words)) != count or len(words) != count or UNKNOWN not in words:
        raise DactyloError(
            f"{path} must list the model's {count:,} words, one a line in the order of their ids, "
            f"with {UNKNOWN}. The original vocabulary is a pickle, which is never loaded."
        )
    return words


def _read_weights(folder: Path) -> dict[str, Tensor]:
    if (path := folder / "model.safetensors").is_file():
        return load_file(path)
    if (path := folder / "pytorch_model.bin").is_file():
        return dict(torch.load(path, "cpu", weights_only=True))  # tensors only: runs no code
    raise DactyloError(f"{folder} has neither model.safetensors nor pytorch_model.bin.")


def _convert_weights(stored: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    """Rename a checkpoint's weights for `XLEncoder`, and split its fused QKV projections."""
    weights: dict[str, Tensor] = {}
    for key, tensor in stored.items():
        name = key.removeprefix("transformer.")
        # One bias may serve all layers, and safetensors keeps a shared tensor once.
        if (bias := name.rpartition(".")[2]) in {"r_w_bias", "r_r_bias"}:
            for layer in range(layers):
                weights.setdefault(f"layers.{layer}.{_WEIGHT_NAMES[f'dec_attn.{bias}']}", tensor)
        for old, new in _WEIGHT_NAMES.items():
            name = name.replace(old, new)
        layer_prefix, is_qkv, _ = name.partition("dec_attn.qkv_net")
        if is_qkv:
            query, key_value = tensor.tensor_split([len(tensor) // 3])
            weights |= {
                f"{layer_prefix}query.weight": query,
                f"{layer_prefix}key_value.weight": key_value,
            }
        weights[f"{name}.weight" if "projections" in name else name] = tensor
    return weights

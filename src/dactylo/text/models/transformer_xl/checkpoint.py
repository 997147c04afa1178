"""Loading a pretrained Transformer-XL from a folder in the format of `transfo-xl-wt103`."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from dactylo.errors import DactyloError
from dactylo.tables.delimited import TextFile
from dactylo.text.models.model import Backbone, fine_tuning_lr
from dactylo.text.models.registry import read_checkpoint_config
from dactylo.text.models.transformer_xl.config import TransformerXLArchitecture
from dactylo.text.models.transformer_xl.model import MAX_WINDOW, XLEncoder
from dactylo.text.models.word_vocabulary import UNKNOWN, word_tokenizer

_WINDOW = 256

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


def xl_from_folder(folder: Path) -> Backbone:
    """Load a checkpoint as a backbone, with its embeddings frozen."""
    stored = read_checkpoint_config(str(folder))
    try:
        config = TransformerXLArchitecture(
            **{field: stored[key] for key, field in _CONFIG_KEYS.items() if key in stored}
        )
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
        window=_WINDOW,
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

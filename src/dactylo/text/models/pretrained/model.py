"""Backbones from the transformers library, by hub name or from a folder.

`padding_mask` is transformers' `attention_mask`: 1 at real tokens and 0 at padding.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dactylo.text.models.base import BackboneRequest

# Fetching a model should send no other requests. This must be set before the imports below.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    AutoConfig,
    AutoModel,
    AutoTokenizer,
)
from transformers.masking_utils import sdpa_mask
from transformers.utils import cached_file, logging

from dactylo.errors import DactyloError, arg, first_sentence, logger
from dactylo.hub import Wanted, from_hub
from dactylo.progress import console
from dactylo.text.models.base import Backbone, fine_tuning_lr
from dactylo.text.models.model import Encoder
from dactylo.text.models.pretrained.config import CHECKPOINTS, TESTED_TYPES, PretrainedArchitecture
from dactylo.training.overrides import Overrides

MAX_PARAMETERS = 500_000_000
"""In float32, more would not fit the 2 GB of one ONNX file."""

_WINDOW = 256
_DEFAULT_MAX_POSITIONS = 4096
"""For a model whose configuration states no limit."""
_POOLING_MODES = {
    "cls": "first",
    "cls_token": "first",
    "mean": "mean",
    "mean_tokens": "mean",
    "lasttoken": "last",
}
"""What sentence-transformers calls our poolings, in its present and its older configurations."""
# On a CPU, eager attention trains faster than the fused kernel, and it always exports.
_MODEL_OPTIONS: dict[str, Any] = {
    "trust_remote_code": False,
    "dtype": torch.float32,
    "attn_implementation": "eager",
}


def _mask_always(*arguments: Any, **options: Any) -> Any:
    """Build the mask without first looking whether it masks anything, which waits for the GPU."""
    skips = {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    return sdpa_mask(*arguments, **options | skips)


_CUDA_ATTENTION = "dactylo_fused"
AttentionInterface.register(_CUDA_ATTENTION, AttentionInterface()["sdpa"])
AttentionMaskInterface.register(_CUDA_ATTENTION, _mask_always)


class PretrainedEncoder(Encoder):
    """Wraps a transformers model.

    Of an encoder-decoder it keeps only the encoder, which sees the whole text at half the cost.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.model.config.use_cache = False
        if getattr(self.model, "pooler", None) is not None:
            self.model.pooler = None
        self.width = model.config.hidden_size
        self.heeds_padding_mask = model.config.model_type in TESTED_TYPES
        # The embeddings are most of a multilingual model, and gain little from few rows.
        self.model.get_input_embeddings().requires_grad_(False)

    def forward(self, ids: Tensor, padding_mask: Tensor) -> Tensor:
        if self.model.config.model_type in TESTED_TYPES:
            self.model.config._attn_implementation = _CUDA_ATTENTION if ids.is_cuda else "eager"
        states: Tensor = self.model(input_ids=ids, attention_mask=padding_mask)[0]
        return states

    @classmethod
    def untrained(cls, architecture: PretrainedArchitecture) -> "PretrainedEncoder":
        """Build the model with random weights, offline, to load a model folder's weights into."""
        with quiet_transformers():
            config = _with_dropout(
                AutoConfig.for_model(**architecture.config), architecture.dropout
            )
            return cls(AutoModel.from_config(config, **_MODEL_OPTIONS))


def _with_dropout(config: Any, rate: float | None) -> Any:
    if rate is not None:
        numbers = (key for key, value in config.to_dict().items() if type(value) in {int, float})
        config.update({key: float(rate) for key in numbers if re.search("dropout|pdrop", key)})
    return config


def pretrained_backbone(request: BackboneRequest) -> Backbone:
    """Load a backbone from a local folder, or else from the Hugging Face hub."""
    source = CHECKPOINTS.get(request.name, request.name)
    with quiet_transformers():
        logger.info(f"Loading {source}.")
        try:
            if Path(source).is_dir():
                return _load(source, Path(source).resolve().name, request.overrides)
            names = f"The short names are: {', '.join(CHECKPOINTS)}."
            offline = f"or give {arg('backbone')} a local folder or 'scratch'."
            wanted = Wanted(source, "transformers", "config.json", names, offline)
            return from_hub(wanted, lambda found: _load(found, source, request.overrides))
        except DactyloError:
            raise
        except Exception as error:  # each model's own code may raise anything
            cause = first_sentence(error)
            raise DactyloError(f"Cannot use {source} as a backbone: {cause}.") from error


def _load(source: str, name: str, overrides: Overrides) -> Backbone:
    source_options: dict[str, Any] = {
        "local_files_only": Path(source).is_dir(),
        "trust_remote_code": False,
    }
    config = AutoConfig.from_pretrained(source, **source_options)
    architecture = PretrainedArchitecture(config=config.to_diff_dict()).overridden(overrides)
    with torch.device("meta"):
        num_parameters = sum(
            p.numel() for p in PretrainedEncoder.untrained(architecture).parameters()
        )
    if num_parameters > MAX_PARAMETERS:
        raise DactyloError(
            f"{source} has {num_parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            f"Choose a smaller {arg('backbone')}."
        )

    tokenizer = AutoTokenizer.from_pretrained(source, **source_options)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise DactyloError(
            f"{source} has only a tokenizer in Python, and a model folder needs one that the "
            f"tokenizers library runs. Choose another {arg('backbone')}."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # the stub made when files are missing
        raise DactyloError(f"{source} has no tokenizer. Save one beside the model.")
    # On a GPU, transformers would otherwise fetch compiled kernels from the hub, and run them.
    options = _MODEL_OPTIONS | source_options | {"use_kernels": False}
    options["config"] = _with_dropout(config, architecture.dropout)
    model, loading_info = AutoModel.from_pretrained(source, output_loading_info=True, **options)
    if missing := [key for key in loading_info["missing_keys"] if "pooler" not in key]:
        logger.warning(f"{source} lacks {len(missing)} of its weights, which start at random.")
    encoder = PretrainedEncoder(model).eval()

    max_window = min(tokenizer.model_max_length, _max_positions(encoder.model))
    return Backbone(
        name,
        architecture,
        encoder,
        Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()),
        pretrained=True,
        lr=fine_tuning_lr(encoder.width, config.num_hidden_layers),
        window=min(_WINDOW, max_window),
        max_window=max_window,
        pooling=_stated_pooling(source) or ("last" if _is_causal(encoder) else "mean"),
    )


def _stated_pooling(source: str) -> str | None:
    """Return the pooling that a sentence-transformers checkpoint names, if it is one of ours."""

    def read(name: str) -> Any:
        return json.loads(Path(cached_file(source, name)).read_bytes())

    with suppress(OSError):  # other checkpoints have no such files
        for module in read("modules.json"):
            if module["type"].endswith(".Pooling"):
                config = read(f"{module['path']}/config.json")
                flags = (key.removeprefix("pooling_mode_") for key in config if config[key] is True)
                modes = [str(config.get("pooling_mode")), *flags]
                return next(filter(None, map(_POOLING_MODES.get, modes)), None)
    return None


def _max_positions(model: Any) -> int:
    """Return the longest input. RoBERTa-style models start their positions after the padding id."""
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding_id = getattr(table, "padding_idx", None)
    rows: int = getattr(model.config, "max_position_embeddings", _DEFAULT_MAX_POSITIONS)
    return rows if padding_id is None else rows - int(padding_id) - 1


def _is_causal(encoder: Encoder) -> bool:
    """Test whether the first token ignores the second. Configurations share no flag for this."""
    ids = torch.tensor([[5, 6], [5, 7]])
    with torch.no_grad():
        one, other = encoder(ids, torch.ones_like(ids))[:, 0]
    return torch.allclose(one, other, rtol=1e-6, atol=1e-6)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers, which would list every head weight that a bare encoder leaves out."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not console.is_terminal:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()

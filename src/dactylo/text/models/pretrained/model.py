"""Backbones from the transformers library, by hub name or from a folder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dactylo.text.models.base import BackboneRequest

# Read when the hub's client is imported. Fetching a model should do nothing else.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from dactylo.errors import DactyloError, first_sentence, logger
from dactylo.progress import console
from dactylo.text.models.model import Backbone, Encoder, fine_tuning_lr
from dactylo.text.models.pretrained.config import CHECKPOINTS, PretrainedArchitecture
from dactylo.text.models.pretrained.hub import from_hub

MAX_PARAMETERS = 500_000_000
"""In float32, more would not fit the 2 GB of one ONNX file."""

_WINDOW = 256
# On a CPU, plain attention trains faster than the fused kernel, and it always exports.
_OPTIONS: dict[str, Any] = {
    "trust_remote_code": False,
    "dtype": torch.float32,
    "attn_implementation": "eager",
}


class PretrainedEncoder(Encoder):
    """Of an encoder-decoder, only the encoder: it sees the whole text, at half the cost."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.model.config.use_cache = False
        if getattr(self.model, "pooler", None) is not None:
            self.model.pooler = None
        self.width = model.config.hidden_size

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.model(input_ids=ids, attention_mask=mask)[0]
        return states

    @classmethod
    def untrained(cls, architecture: PretrainedArchitecture) -> "PretrainedEncoder":
        """The shape alone, to load a model folder's weights into. It needs no network."""
        with _quiet():
            config = AutoConfig.for_model(**architecture.config)
            return cls(AutoModel.from_config(config, **_OPTIONS))


def pretrained_backbone(request: BackboneRequest) -> Backbone:
    source = CHECKPOINTS.get(request.name, request.name)
    if source == CHECKPOINTS["minilm"] and not _looks_english(request.texts):
        logger.warning(
            "These texts may not be English, which is all that minilm knows. "
            "For other languages, use --backbone minilm-multilingual."
        )
    with _quiet():
        logger.info(f"Loading {source}.")
        try:
            if Path(source).is_dir():
                return _load(source, Path(source).resolve().name)
            return from_hub(source, lambda found: _load(found, source))
        except DactyloError:
            raise
        except Exception as error:  # each model's own code may raise anything
            cause = first_sentence(error)
            raise DactyloError(f"Cannot use {source} as a backbone: {cause}.") from error


def _looks_english(texts: Sequence[str]) -> bool:
    """Return whether at most 1% of the letters in a sample of the texts are outside ASCII."""
    sample = (text[:500] for text in texts[:: 1 + len(texts) // 500])
    letters = [char for text in sample for char in text if char.isalpha()]
    return sum(not char.isascii() for char in letters) <= len(letters) / 100


def _load(source: str, name: str) -> Backbone:
    where: dict[str, Any] = {"local_files_only": Path(source).is_dir(), "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **where)
    architecture = PretrainedArchitecture(config=config.to_diff_dict())
    with torch.device("meta"):
        size = sum(p.numel() for p in PretrainedEncoder.untrained(architecture).parameters())
    if size > MAX_PARAMETERS:
        raise DactyloError(
            f"{source} has {size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Choose a smaller --backbone."
        )

    wrapped = AutoTokenizer.from_pretrained(source, **where)
    if len(wrapped) <= len(wrapped.all_special_ids):  # what transformers makes without any files
        raise DactyloError(f"{source} has no tokenizer. Save one beside the model.")
    # On a GPU, transformers would otherwise fetch compiled kernels from the hub, and run them.
    options = _OPTIONS | where | {"use_kernels": False}
    model, report = AutoModel.from_pretrained(source, output_loading_info=True, **options)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        logger.warning(f"{source} lacks {len(missing)} of its weights, which start at random.")
    encoder = PretrainedEncoder(model).eval()
    # Most of a multilingual model is its embeddings, which few rows could improve.
    encoder.model.get_input_embeddings().requires_grad_(False)

    longest = min(wrapped.model_max_length, _positions(encoder.model))
    return Backbone(
        name,
        architecture,
        encoder,
        Tokenizer.from_str(wrapped.backend_tokenizer.to_str()),
        pretrained=True,
        lr=fine_tuning_lr(encoder.width, config.num_hidden_layers),
        window=min(_WINDOW, longest),
        max_window=longest,
        pooling="last" if _is_causal(encoder) else "mean",
    )


def _positions(model: Any) -> int:
    """RoBERTa and its kin count positions from after their padding id."""
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    rows: int = getattr(model.config, "max_position_embeddings", 4096)
    return rows if padding is None else rows - int(padding) - 1


def _is_causal(encoder: Encoder) -> bool:
    """Configurations do not say so alike, so try whether a first token sees the second."""
    ids = torch.tensor([[5, 6], [5, 7]])
    with torch.no_grad():
        one, other = encoder(ids, torch.ones_like(ids))[:, 0]
    return torch.allclose(one, other, rtol=1e-6, atol=1e-6)


@contextmanager
def _quiet() -> Iterator[None]:
    """Loading reports every weight of a task's head that a bare encoder leaves out."""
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

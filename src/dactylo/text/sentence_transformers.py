"""Exporting a text model as a sentence-transformers folder, whose embedding is the model's logits.

The files are written in that library's long-standing layout. Its own `save` names modules that
only its newest releases have.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, normalizers
from transformers import AutoModel

from dactylo.errors import DactyloError, arg
from dactylo.exporting.onnx import ABSOLUTE_TOLERANCE
from dactylo.modeldir import ModelFolder
from dactylo.text.config import TextManifest
from dactylo.text.data.windows import pad_windows
from dactylo.text.export import SAMPLE_TEXTS
from dactylo.text.inference import load_windower
from dactylo.text.models.model import TextModel
from dactylo.text.models.pretrained.model import quiet_transformers
from dactylo.text.network import load_model

_POOLING_MODES = {"first": "cls_token", "mean": "mean_tokens", "last": "lasttoken"}


@torch.no_grad()
def write_sentence_transformer(source: ModelFolder, manifest: TextManifest, out: Path) -> float:
    """Write the folder, run it in that library, and return its largest difference from torch."""
    model, windower = load_model(source), load_windower(source, manifest.window)
    shifts = torch.tensor([manifest.shifts.get(label, 0.0) for label in manifest.labels])
    texts = [*SAMPLE_TEXTS, *manifest.labels[:20], " a\r\n</s> [SEP] ", "a " * manifest.window]
    first_windows = pad_windows([text[0] for text in windower(texts)])
    expected = manifest.scale * model(*map(torch.tensor, first_windows))[0] + shifts

    with quiet_transformers():
        _write_body(model, out)
        _write_tokenizer(windower.tokenizer, manifest.window, out)
        _write_modules(model, manifest, shifts, out)
        loaded = SentenceTransformer(str(out), device="cpu", local_files_only=True)
        difference = float(np.abs(loaded.encode(texts) - expected.numpy()).max())
    if not difference <= ABSOLUTE_TOLERANCE * max(1, manifest.scale):  # NaN fails too
        raise DactyloError(
            f"In sentence-transformers, the logits differ from the model's by {difference:.2g}, "
            f"so nothing was written. Use {arg('format', 'onnx')}."
        )
    return difference


def _write_body(model: TextModel, out: Path) -> None:
    """Save the backbone with the pooler that `AutoModel` expects, which nothing here uses."""
    trained: Any = model.encoder.model
    body = AutoModel.from_config(trained.config, trust_remote_code=False)
    body.load_state_dict(trained.state_dict(), strict=False)
    body.save_pretrained(out)


def _write_tokenizer(tokenizer: Tokenizer, window: int, out: Path) -> None:
    """Save the tokenizer so that it also does what `clean_text` and `Windower` do to a text."""
    cleaning = [normalizers.Strip(), normalizers.Replace("\r\n", "\n")]
    own = [tokenizer.normalizer] if tokenizer.normalizer else []
    tokenizer.normalizer = normalizers.Sequence([*cleaning, *own])
    tokenizer.save(str(out / "tokenizer.json"))
    added = [each.content for each in tokenizer.get_added_tokens_decoder().values() if each.special]
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": window,
        "split_special_tokens": True,
        # Any token can pad, as the mask hides it.
        "pad_token": max(added, key=lambda token: "pad" in token.lower(), default="<pad>"),
    }
    _write_json(out / "tokenizer_config.json", config)


def _write_modules(
    model: TextModel, manifest: TextManifest, shifts: torch.Tensor, out: Path
) -> None:
    """Save what follows the body. Standardizing, the head and calibration make one dense layer."""
    names = ["Transformer", "Pooling", *(["Normalize"] if model.normalize else []), "Dense"]
    paths = {name: f"{index}_{name}" if index else "" for index, name in enumerate(names)}
    weight = manifest.scale * model.head.weight / model.spread  # `[labels, width]`
    bias = manifest.scale * model.head.bias + shifts - weight @ model.centre
    labels, width = weight.shape
    files = {
        "modules.json": [
            {"idx": index, "name": str(index), "path": path}
            | {"type": f"sentence_transformers.models.{name}"}
            for index, (name, path) in enumerate(paths.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": manifest.window},
        f"{paths['Pooling']}/config.json": {"word_embedding_dimension": width}
        | {f"pooling_mode_{mode}": own == manifest.pooling for own, mode in _POOLING_MODES.items()},
        f"{paths['Dense']}/config.json": {"in_features": width, "out_features": labels}
        | {"activation_function": "torch.nn.modules.linear.Identity"},
        "labels.json": manifest.model_dump(include={"labels", "multi_label", "thresholds"}),
    }
    for name, content in files.items():
        _write_json(out / name, content)
    save_file(
        {"linear.weight": weight, "linear.bias": bias}, out / paths["Dense"] / "model.safetensors"
    )


def _write_json(path: Path, content: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=2) + "\n")

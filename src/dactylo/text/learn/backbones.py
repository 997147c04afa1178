"""Finds a backbone by the name that a user gives, or by what a model folder records."""

import json
from collections.abc import Sequence
from pathlib import Path

from dactylo.errors import DactyloError
from dactylo.tables.delimited import read_text
from dactylo.text.architectures import SHORT_NAMES, Architecture, Scratch, TfIdf, TransformerXL
from dactylo.text.learn.model import Backbone, Encoder
from dactylo.text.learn.scratch import ScratchEncoder, scratch_backbone
from dactylo.text.learn.tfidf import TfIdfEncoder, tfidf_backbone
from dactylo.text.learn.transformer_xl import XLEncoder, xl_backbone
from dactylo.text.learn.xl_checkpoint import xl_from_folder


def load_backbone(
    name: str, texts: Sequence[str], vectors: Path | None, classes: int = 2
) -> Backbone:
    """Our own backbones take their vocabulary from the training `texts`."""
    if name == "scratch":
        return scratch_backbone(texts, vectors)
    if name == "transformer-xl":
        return xl_backbone(texts)
    if name == "tfidf":
        return tfidf_backbone(texts, classes)
    if name not in SHORT_NAMES and Path(name).is_dir():
        try:
            config = dict(json.loads(read_text(Path(name, "config.json"))))
        except (DactyloError, ValueError, TypeError) as error:
            raise DactyloError(
                f"{name} has no readable config.json. For --backbone, name a folder that "
                "transformers saved."
            ) from error
        if config.get("model_type") == "transfo-xl":
            return xl_from_folder(Path(name), config)
    from dactylo.text.learn.pretrained import pretrained_backbone  # slow to import

    return pretrained_backbone(name)


def untrained_encoder(architecture: Architecture) -> Encoder:
    if isinstance(architecture, Scratch):
        return ScratchEncoder(architecture)
    if isinstance(architecture, TransformerXL):
        return XLEncoder(architecture)
    if isinstance(architecture, TfIdf):
        return TfIdfEncoder(architecture)
    from dactylo.text.learn.pretrained import PretrainedEncoder

    return PretrainedEncoder.untrained(architecture)

"""A finished model in torch: loading its network, and recording its attention."""

import torch

from dactylo.introspection import Attention
from dactylo.modeldir import ModelFolder
from dactylo.text.config import TextManifest
from dactylo.text.inference import load_windower
from dactylo.text.models.model import TextModel
from dactylo.training.checkpoint import load_weights
from dactylo.training.overrides import Overrides

MAX_TOKENS = 96
"""A map of more tokens would be too dense to read."""


def load_model(folder: ModelFolder, overrides: Overrides | None = None) -> TextModel:
    """Load a finished model's torch network, in eval mode. `overrides` may change its dropout."""
    manifest = folder.read(TextManifest)
    encoder = manifest.architecture.overridden(overrides).build_encoder()
    model = TextModel(encoder, manifest.pooling, len(manifest.labels), manifest.normalize)
    load_weights(model, folder)
    return model


def attention_map(folder: ModelFolder, name: str, text: str) -> Attention | None:
    """Return every layer's attention over the start of `text`, or None if the model has none."""
    windower = load_windower(folder, min(folder.read(TextManifest).window, MAX_TOKENS))
    first, *rest = windower([text])[0]
    note = f"The text is long, so only its first {len(first)} tokens are drawn." if rest else ""
    ids = torch.tensor(first[None]).long()
    if not (layers := load_model(folder).encoder.attention(ids, torch.ones_like(ids))):
        return None

    tokenizer = windower.tokenizer
    decoded = (
        tokenizer.decode([token_id], skip_special_tokens=False) for token_id in first.tolist()
    )
    tokens = columns = tuple(token.strip() or "␣" for token in decoded)
    weights = torch.cat(layers)
    if memory_length := weights.shape[-1] - len(tokens):  # Transformer-XL's, drawn as one column
        memory = weights[..., :memory_length].sum(dim=-1, keepdim=True)
        weights = torch.cat([memory, weights[..., memory_length:]], dim=-1)
        columns = ("(memory)", *tokens)
    return Attention(name, text, tokens, columns, weights.numpy(), note)

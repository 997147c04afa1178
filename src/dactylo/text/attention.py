"""A text model's attention over one text."""

import torch

from dactylo.errors import logger
from dactylo.introspection import Attention
from dactylo.modeldir import ModelFolder
from dactylo.text.config import TextManifest
from dactylo.text.inference import load_windower
from dactylo.text.models.model import load_model

MAX_TOKENS = 96
"""A map of more could not be read."""


def attention_map(folder: ModelFolder, name: str, text: str) -> Attention | None:
    """None for a model that has no attention."""
    windower = load_windower(folder, min(folder.read(TextManifest).window, MAX_TOKENS))
    first, *rest = windower([text])[0]
    if rest:
        logger.warning(f"The text is long, so only its first {len(first)} tokens are drawn.")
    ids = torch.tensor(first[None]).long()
    if not (layers := load_model(folder).encoder.attention(ids, torch.ones_like(ids))):
        return None

    tokenizer = windower.tokenizer
    decoded = (tokenizer.decode([each], skip_special_tokens=False) for each in first.tolist())
    tokens = columns = tuple(token.strip() or "␣" for token in decoded)
    weights = torch.cat(layers)
    if remembered := weights.shape[-1] - len(tokens):  # Transformer-XL's
        memory = weights[..., :remembered].sum(dim=-1, keepdim=True)
        weights, columns = torch.cat([memory, weights[..., remembered:]], -1), ("(memory)", *tokens)
    return Attention(name, text, tokens, columns, weights.numpy())

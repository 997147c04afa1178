"""Vectors of texts that owe nothing to their labels.

A trained model's own vectors would not do: it has learned the wrong labels along with the rest.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from dactylo.text.data.windows import Windower
from dactylo.text.models.model import TextModel
from dactylo.text.models.registry import load_backbone
from dactylo.text.models.tfidf.model import random_projection
from dactylo.text.train.features import embed, on_device
from dactylo.training.devices import choose_device


def frozen_vectors(backbone_name: str, texts: Sequence[str], device: str, seed: int) -> Tensor:
    """Return a unit vector for each text, `[texts, width]`.

    A backbone that is not pretrained knows nothing, so character n-grams stand in for it.
    """
    torch.manual_seed(seed)
    device_choice, backbone = choose_device(device), load_backbone(backbone_name, texts)
    if not backbone.pretrained:
        backbone = random_projection(texts)
    model = TextModel(backbone.encoder, backbone.pooling, num_labels=1, normalize=True)
    windower = Windower(backbone.tokenizer, backbone.window)
    with on_device(model, windower, device_choice):
        return embed(model, windower(texts), windower.window)

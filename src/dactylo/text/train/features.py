"""Running a torch model over texts without gradients.

A padding mask is 1 at real tokens and 0 at padding.
"""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.errors import arg
from dactylo.progress import progress
from dactylo.text.data.windows import Ids, Windower, Windows, run_in_batches
from dactylo.text.decide import Matrix
from dactylo.text.models.model import TextModel
from dactylo.training.devices import (
    DeviceChoice,
    call_on,
    explaining_out_of_memory,
    is_cuda,
    padded_size,
    scoring_batch_size,
)

_CPU_BATCH_TOKENS = 1024
"""More would fall out of the processor's cache."""
_CHUNK_TEXTS = 256
"""The texts that are encoded between two checks of the time."""


def predict(
    network: Callable[[Tensor, Tensor], Sequence[Tensor]],
    texts: Sequence[Windows],
    device: torch.device,
    window: int,
    pads: bool,
    training_tokens: int = 2048,
) -> Matrix:
    """Run `network`, and pool its first output over each text's windows by its second.

    Without `pads`, only windows of the same length share a batch. `training_tokens` is the size of
    a batch that a GPU has the memory to train on.
    """

    def forward(ids: Ids, padding_mask: Ids) -> list[Matrix]:
        padding = (0, min(padded_size(ids.shape[1], device), window) - ids.shape[1])
        with torch.no_grad():
            outputs = network(*(F.pad(torch.tensor(x), padding) for x in (ids, padding_mask)))
        return [output.cpu().numpy() for output in outputs]

    tokens = scoring_batch_size(training_tokens, device) if is_cuda(device) else _CPU_BATCH_TOKENS
    return run_in_batches(texts, forward, tokens, max_padding=math.inf if pads else 0)


def embed(
    model: TextModel, texts: Sequence[Windows], window: int, deadline: float = math.inf
) -> Tensor:
    """Return the texts' features, `[texts, width]`, each the mean over its windows.

    Once `time.monotonic()` passes `deadline`, the rest of the texts are left out.
    """
    device, chunks = model.eval().centre.device, [torch.zeros(0, model.encoder.width)]

    def features(ids: Tensor, padding_mask: Tensor) -> tuple[Tensor, Tensor]:
        return call_on(device, model.features, ids, padding_mask), torch.zeros(len(ids))

    size = scoring_batch_size(_CHUNK_TEXTS, device)
    with progress("Encoding the texts") as advance:
        for start in range(0, len(texts), size):
            chunk = texts[start : start + size]
            vectors = predict(features, chunk, device, window, model.encoder.heeds_padding_mask)
            chunks.append(torch.from_numpy(vectors))
            advance(start / len(texts), "")
            if time.monotonic() > deadline:
                break
    return torch.cat(chunks)


@contextmanager
def on_device(model: TextModel, windower: Windower, choice: DeviceChoice) -> Iterator[torch.device]:
    """Move the model to a device that is seen to run it, and back to the CPU afterwards."""

    def trial(device: torch.device) -> None:
        if device.type != "cpu":
            embed(copy.deepcopy(model).to(device), windower(["a"]), windower.window)

    device = choice.verified(trial).device
    model.to(device)
    try:
        elsewhere = "" if device.type == "cpu" else f", or {arg('device', 'cpu')}"
        with explaining_out_of_memory(f"Use a smaller model{elsewhere}."):
            yield device
    finally:
        model.cpu()

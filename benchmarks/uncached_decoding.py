"""Decodes the encoder-decoder without its KV cache, as a reference for benchmarks and tests."""

import torch
from torch import Tensor

from dactylo.nn.control_flow import State, while_loop
from dactylo.spelling.models.seq2seq.model import Seq2SeqModel


def generate_uncached(model: Seq2SeqModel, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Decode as `Seq2SeqModel.generate` does, but run the whole decoder for every character."""
    pad, end, memory = model.tokens.pad, model.tokens.end, model.encoder(columns)
    positions = torch.arange(model.architecture.positions, device=columns.device)

    def unfinished(at: Tensor, last: Tensor, *_: Tensor) -> Tensor:
        return (at < len(positions) - 1) & (last.min() < end)

    def step(at: Tensor, last: Tensor, previous: Tensor, confidences: Tensor) -> State:
        probabilities = model.decoder(previous, memory).index_select(1, at[None]).softmax(-1)
        best = probabilities.argmax(-1)
        best = torch.where((best < pad) & (last < end), best, end)
        here = positions == at + 1
        previous = torch.where(here, best, previous)
        return at + 1, best, previous, confidences + here * probabilities.amax(-1)

    first = torch.where(memory.empty, end, model.tokens.start)[:, None]
    previous = torch.where(positions == 0, first, end)
    state = positions.new_zeros(()), first, previous, previous * 0.0
    _, _, classes, confidences = while_loop(unfinished, step, state)
    return classes[:, 1:], confidences[:, 1:]

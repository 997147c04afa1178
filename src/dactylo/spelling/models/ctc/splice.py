"""Splicing augmentation: joins the start of one clip to the end of another, between characters.

Recorded clips have no alignment, so the cuts come from the greedy output of the model that is being
trained. A clip is left whole until that output has the right number of characters.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from dactylo.spelling.alphabet import BLANK
from dactylo.spelling.data.clip import min_ctc_steps
from dactylo.spelling.data.landmarks import Ints
from dactylo.spelling.models.ctc.loss import IGNORE_INDEX, Batch


def splice_batch(model: nn.Module, batch: Batch, share: float) -> Batch:
    """Return the batch with the endings of up to `share` of its clips replaced by another's."""
    chosen = torch.randperm(len(batch.steps))[: round(share * len(batch.steps))].tolist()
    if len(chosen) < 2:
        return batch
    was_training = model.training
    with torch.no_grad():
        paths = model.eval()(batch.columns[chosen], batch.steps[chosen]).log_probs.argmax(-1)
    model.train(was_training)

    steps, max_steps = batch.steps.tolist(), batch.shown.shape[1]
    phrases = [each.tolist() for each in torch.split(batch.targets, batch.lengths.tolist())]
    cuts = {
        row: _cut_points(path[: steps[row]])
        for row, path in zip(chosen, paths.cpu().numpy(), strict=True)
    }
    rows = [row for row in chosen if cuts[row] and len(cuts[row]) == len(phrases[row]) - 1]

    source = np.arange(len(steps) * max_steps).reshape(-1, max_steps)
    new_steps, new_phrases = list(steps), list(phrases)
    # Each clip takes an ending from the next, and the last from the first.
    for first, second in pairwise(rows + rows[:1] if len(rows) > 1 else []):
        kept = int(torch.randint(len(cuts[first]), ())) + 1
        head_end = cuts[first][kept - 1]
        # Take the longest ending that fits the batch and makes no doubled letter at the seam.
        for skipped, tail_start in enumerate(cuts[second], 1):
            length, ending = head_end + steps[second] - tail_start, phrases[second][skipped:]
            phrase = phrases[first][:kept] + ending
            if min_ctc_steps(phrase) <= length <= max_steps and phrase[kept] != phrase[kept - 1]:
                tail = np.arange(tail_start, steps[second])
                source[first, head_end:length] = second * max_steps + tail
                new_steps[first], new_phrases[first] = length, phrase
                break

    def tensor(values: object) -> Tensor:
        return torch.tensor(values, device=batch.steps.device)

    source_index, spliced_steps = tensor(source), tensor(new_steps)
    is_padding = torch.arange(max_steps, device=source_index.device) >= spliced_steps[:, None]
    return Batch(
        batch.columns,
        spliced_steps,
        tensor([index for phrase in new_phrases for index in phrase]),
        tensor([len(phrase) for phrase in new_phrases]),
        batch.shown.flatten()[source_index].masked_fill(is_padding, IGNORE_INDEX),
        source_index,
    )


def _cut_points(path: Ints) -> list[int]:
    """Return the steps half-way between the characters of a greedy CTC path."""
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    runs = [(start, end) for start, end in pairwise(edges.tolist()) if path[start] != BLANK]
    return [(end + start) // 2 for (_, end), (start, _) in pairwise(runs)]

"""New phrases from old clips: the start of one joined to the end of another, between characters.

Recorded clips do not say where their characters are, so the model in training is asked. A clip that
it cannot yet divide into the right number of characters is left whole.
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
    """The batch, with up to `share` of its clips given another's ending."""
    chosen = torch.randperm(len(batch.steps))[: round(share * len(batch.steps))].tolist()
    if len(chosen) < 2:
        return batch
    was_training = model.training
    with torch.no_grad():
        paths = model.eval()(batch.columns[chosen], batch.steps[chosen]).log_probs.argmax(-1)
    model.train(was_training)

    steps, width = batch.steps.tolist(), batch.shown.shape[1]
    phrases = [each.tolist() for each in torch.split(batch.targets, batch.lengths.tolist())]
    cuts = {
        row: _cuts(path[: steps[row]])
        for row, path in zip(chosen, paths.cpu().numpy(), strict=True)
    }
    rows = [row for row in chosen if cuts[row] and len(cuts[row]) == len(phrases[row]) - 1]

    source = np.arange(len(steps) * width).reshape(-1, width)
    new_steps, new_phrases = list(steps), list(phrases)
    for first, second in pairwise(rows + rows[:1] if len(rows) > 1 else []):
        kept = int(torch.randint(len(cuts[first]), ())) + 1
        until = cuts[first][kept - 1]
        # The longest ending that the batch has room for, and that repeats nothing at the seam.
        for skipped, since in enumerate(cuts[second], 1):
            length, ending = until + steps[second] - since, phrases[second][skipped:]
            phrase = phrases[first][:kept] + ending
            if min_ctc_steps(phrase) <= length <= width and phrase[kept] != phrase[kept - 1]:
                source[first, until:length] = second * width + np.arange(since, steps[second])
                new_steps[first], new_phrases[first] = length, phrase
                break

    def tensor(values: object) -> Tensor:
        return torch.tensor(values, device=batch.steps.device)

    places, steps_now = tensor(source), tensor(new_steps)
    past_the_end = torch.arange(width, device=places.device) >= steps_now[:, None]
    return Batch(
        batch.columns,
        steps_now,
        tensor([index for phrase in new_phrases for index in phrase]),
        tensor([len(phrase) for phrase in new_phrases]),
        batch.shown.flatten()[places].masked_fill(past_the_end, IGNORE_INDEX),
        places,
    )


def _cuts(path: Ints) -> list[int]:
    """The steps half-way between the characters of a greedy CTC path."""
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    runs = [(start, end) for start, end in pairwise(edges.tolist()) if path[start] != BLANK]
    return [(end + start) // 2 for (_, end), (start, _) in pairwise(runs)]

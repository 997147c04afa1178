"""Which frames a fingerspelling model looked at for each character that it read."""

import torch
from torch import Tensor

from dactylo.attention import Attention
from dactylo.errors import DactyloError, notes
from dactylo.modeldir import ModelFolder
from dactylo.nn.watch import AttentionWatch
from dactylo.spelling.clip import FRAMES_A_STEP, LONGEST_WINDOW, Clip
from dactylo.spelling.decode import search
from dactylo.spelling.landmarks import FPS
from dactylo.spelling.learn.ctc.model import CtcModel
from dactylo.spelling.learn.models import load_model
from dactylo.spelling.learn.seq2seq.frames import resized
from dactylo.spelling.learn.seq2seq.model import Seq2SeqModel
from dactylo.spelling.network import START

_Maps = tuple[str, Tensor, Tensor]
"""The text, each column's frame number, and weights `[layers, heads, characters, columns]`."""


def attention(folder: ModelFolder, name: str, clip: Clip) -> Attention:
    model = load_model(folder)
    if len(clip.frames) > LONGEST_WINDOW:
        notes.warning(f"The clip is long, so only its first {LONGEST_WINDOW // FPS} s are drawn.")
    columns = torch.from_numpy(clip.columns(model.architecture.columns)[None, :LONGEST_WINDOW])
    with torch.no_grad():
        text, frames, weights = (
            _at_spikes(model, columns) if isinstance(model, CtcModel) else _across(model, columns)
        )
    if not text.strip():
        raise DactyloError("The model read no letter in this clip, so there is nothing to draw.")
    times = tuple(f"{frame / FPS:.1f} s" for frame in frames.tolist())
    return Attention(name, text.strip(), tuple(text.replace(" ", "␣")), times, weights.numpy())


def _at_spikes(model: CtcModel, columns: Tensor) -> _Maps:
    """Self-attention, from the steps at which the characters are emitted."""
    with AttentionWatch() as watch:
        log_probs = model(columns).log_probs[0]
    spikes = search(log_probs.numpy(), model.alphabet)
    weights = torch.cat(watch.weights)[:, :, [spike.step for spike in spikes]]
    frames = torch.arange(len(log_probs)) * FRAMES_A_STEP
    return "".join(spike.char for spike in spikes), frames, weights


def _across(model: Seq2SeqModel, columns: Tensor) -> _Maps:
    """The decoder's attention over the frames, as it chooses each character."""
    classes = model.spell(columns)[0][0]
    text, memory = model.text(classes), model.encoder(columns)
    earlier = torch.cat([torch.tensor([len(model.alphabet) + START]), classes])
    with AttentionWatch() as watch:
        model.decoder(earlier[None], memory)
    _, *over_frames = watch.weights
    # Frame numbers in one more column go through the same dropping and resizing as the frames.
    numbers = torch.arange(columns.shape[1], dtype=columns.dtype)[None, :, None]
    frames = resized(torch.cat([columns, numbers], -1), model.architecture.frames)[0][0, :, -1]
    return text, frames[: memory.frames.shape[1]], torch.cat(over_frames)[:, :, : len(text)]

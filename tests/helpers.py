"""Synthetic inputs for the tests."""

import csv
from dataclasses import replace
from fractions import Fraction
from functools import cache
from unittest.mock import patch

import av
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from dactylo.cli import app
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.files import write_landmarks
from dactylo.spelling.data.landmarks import detected
from dactylo.spelling.models.ctc.config import CtcArchitecture
from dactylo.spelling.models.model import build_model
from dactylo.spelling.models.registry import get_preset
from dactylo.spelling.models.seq2seq.config import Seq2SeqArchitecture
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import read_handshapes
from dactylo.spelling.train.recipe import preset_name_of
from dactylo.spelling.video.pictures import open_video
from dactylo.training.run import Identity

TINY_SMALL = CtcArchitecture(width=32, stages=1, heads=2, kernel_size=5, attention_window=16)
TINY_LARGE = TINY_SMALL.model_copy(update={"body": True, "drop_path": 0.1})
TINY_SEQ2SEQ = Seq2SeqArchitecture(width=48, encoder_blocks=1, decoder_blocks=1)


def preset_for(architecture, **changes):
    """The recipe of the preset that this is a tiny copy of."""
    preset = get_preset(preset_name_of(architecture))
    return replace(preset, architecture=architecture, **changes)


def with_preset(name, architecture, **changes):
    """A context in which `--preset NAME` trains this architecture."""
    family = type(architecture)
    presets = family.presets() | {name: preset_for(architecture, **changes)}
    return patch.object(family, "presets", lambda *_: presets)


def task_for(model, data, settings):
    task_class = model.architecture.torch_classes().task
    return task_class(model, data, preset_for(model.architecture), settings, Identity(data=""))


@cache
def composer():
    return Composer(read_handshapes())


def spelled(phrase, pace=0.5, seed=0):
    """A composed clip, `[frames, 2, 21, 3]`."""
    return composer().spell(phrase, np.random.default_rng(seed), pace).frames


def with_body(frames, phrase="", seed=0):
    """A clip with lips and arms of noise."""
    body = np.random.default_rng(seed).normal(0.5, 0.1, (len(frames), 52, 2)).astype(np.float32)
    return Clip(frames, phrase, body=body)


def untrained(architecture, alphabet="abc ", seed=0):
    """A model in which no weight is zero, so that every input counts."""
    torch.manual_seed(seed)
    model = build_model(architecture, alphabet).eval()
    for parameter in model.parameters():
        if not parameter.any():
            parameter.detach().normal_(0, 0.3)
    return model


def one_hand(phrase, pace=0.5, seed=0):
    """Only the hand that spells, `[frames, 21, 3]`."""
    frames = spelled(phrase, pace, seed)
    heights = [
        frames[seen, k, 0, 1].mean() if seen.any() else 9
        for k, seen in enumerate(detected(frames).T)
    ]
    return frames[:, np.argmin(heights)]


def take_of(phrase, seed=0):
    """A composed clip as a camera gives it: each frame's hands, `[0 or 1, 21, 3]`, and its time."""
    return [
        (h[None][: int(detected(h))], at / 30) for at, h in enumerate(one_hand(phrase, seed=seed))
    ]


def write_dataset(folder, clips):
    """A data set folder of (phrase, signer, frames)."""
    folder.mkdir(exist_ok=True)
    write_landmarks(folder / "1.parquet", {i: clip[2] for i, clip in enumerate(clips, 1)})
    with (folder / "train.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "sequence_id", "participant_id", "phrase"])
        rows.writerows(["1.parquet", i, clip[1], clip[0]] for i, clip in enumerate(clips, 1))
    return folder


def write_video(
    path, pictures, fps=30, codec="mpeg4", times=None, rotation=None, hflip=False, **options
):
    """Encode RGB pictures, evenly spaced or at `times`. `options` are the encoder's."""
    with av.open(path, "w") as container:
        height, width, _ = pictures[0].shape
        stream = container.add_stream(codec, fps, width=width, height=height, bit_rate=4_000_000)
        stream.options = options
        unit = stream.codec_context.time_base = Fraction(1, 1000 if times else fps)
        if rotation is not None:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("this PyAV reads a rotation, but cannot write one")
            stream.set_display_rotation(rotation, hflip=hflip)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = round(times[index] / unit) if times else index, unit
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def pictures(path):
    """Decode a video, as the tracker sees it."""
    return open_video(path).pictures()


def grey(count):
    return [np.full((48, 64, 3), 128, np.uint8)] * count


def run(*arguments, stdin=None):
    """The command, in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)


def refusal(*arguments, notes=0):
    """The one line with which the command refuses, after so many `notes`."""
    result = run(*arguments)
    assert result.exit_code == 2, result.output
    (message,) = result.stderr.splitlines()[notes:]
    return message

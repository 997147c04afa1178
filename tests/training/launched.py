"""What `test_processes` runs, with a launcher and without: `launched.py DATA OUT`."""

import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import save_file

import dactylo
from dactylo.cli import app
from dactylo.spelling.presets import PRESETS, Preset
from dactylo.training.trainer import train
from tests.helpers import TINY_LARGE, TINY_SEQ2SEQ


def without_export(task, settings, folder, *more, **keywords):
    if train(task, settings, folder, *more, **keywords).writes:
        save_file(task.model.state_dict(), folder.weights)
    raise StopIteration


def main(data, out):
    # Dropout draws for a batch's rows together, so it alone depends on how they are shared.
    with (
        patch.object(torch.nn.functional, "dropout", lambda x, *_, **__: x),
        patch("dactylo.training.devices.has_bfloat16", lambda: False),
        patch("dactylo.training.optimizers.has_bfloat16", lambda: False),
    ):
        for name, start in ("ctc", TINY_LARGE), ("seq2seq", TINY_SEQ2SEQ):
            with (
                patch.dict(PRESETS, tiny=Preset(start, epochs=3, batch_size=5, lr=1e-3)),
                patch("dactylo.spelling.learn.run.train", without_export),
                suppress(StopIteration),
            ):
                dactylo.train_spelling(data, out=out / name, preset="tiny", cache=out / "cache")
        flags = f"--backbone scratch --epochs 2 --batch-size 7 --max-length 8 --out {out / 'text'}"
        app(["train", "text", str(data / "t.csv"), *flags.split()], standalone_mode=False)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

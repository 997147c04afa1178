"""What `test_distributed` runs, with a launcher and without: `launched.py TRACES DATA OUT`."""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

import torch

import dactylo
from dactylo.cli import app
from dactylo.spelling.data.cache import CachedClip
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES
from tests.helpers import TINY_LARGE, TINY_SEQ2SEQ, TINY_SMALL, with_preset
from tests.shortcuts import with_shortcuts
from tests.text.helpers import labelled
from tests.training.helpers import NO_CTC_DRAWS, without_export


def train_spelling(data, out, name, architecture, **options):
    """Also writes down which recorded clips this process loaded."""
    with (
        with_preset(
            "tiny",
            architecture,
            epochs=3,
            batch_size=5,
            lr=1e-3,
        ),
        patch.object(CachedClip, "load", autospec=True, side_effect=CachedClip.load) as load,
        without_export(),
    ):
        dactylo.train_spelling(data, out=out / name, preset="tiny", cache=out / "cache", **options)
    loaded = [call.args[0].name for call in load.call_args_list]
    (out / f"{name}-loaded-{os.environ.get('RANK', 0)}.json").write_text(json.dumps(loaded))


def train_by_different_clocks(data, out):
    """Time runs out for one process alone, while they encode the unlabelled texts."""
    rows = labelled(30) + [(text, None) for text, _ in labelled(400, seed=1)]
    share = 0 if os.environ["RANK"] == "1" else 1
    with patch("dactylo.text.train.fit._UNLABELLED_TIME_SHARE", share), without_export() as results:
        dactylo.train_text(rows, out=out / "clocks", backbone=data / "bert", epochs=1, minutes=9)
    (out / f"steps-{os.environ['RANK']}.txt").write_text(str(results[0].history[-1].steps))


def main(data, out):
    # Dropout and splicing draw for a share's rows together, so they depend on the sharing.
    with (
        patch.object(torch.nn.functional, "dropout", lambda x, *_, **__: x),
        patch.object(torch.cpu, "get_capabilities", dict, create=True),  # so float32
    ):
        train_spelling(data, out, "ctc", TINY_LARGE, overrides=NO_CTC_DRAWS)
        train_spelling(data, out, "seq2seq", TINY_SEQ2SEQ)
        train_spelling(AVERAGE_HANDSHAPES, out, "composed", TINY_SMALL, limit=6, epochs=1)
        table, options = data / "t.csv", {"epochs": 1, "batch_size": 7}
        with without_export():
            dactylo.train_text(table, out=out / "bert", backbone=data / "bert", **options)
        with without_export():
            dactylo.train_text(
                table, out=out / "bert", backbone=data / "bert", resume=True, **options
            )
        if os.environ.get("RANK"):
            train_by_different_clocks(data, out)
            train_spelling(data, out, "spliced", TINY_LARGE, epochs=1)
        flags = f"--backbone scratch --epochs 2 --batch-size 7 --max-length 8 --out {out / 'text'}"
        app(["train", "text", str(table), *flags.split()], standalone_mode=False)


if __name__ == "__main__":
    traces, *arguments = map(Path, sys.argv[1:])
    with_shortcuts(traces, main, *arguments)

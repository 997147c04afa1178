"""What `test_recovery` runs: `killed.py TRACES TABLE OUT`. It forks, to import torch only once."""

import os
import random
import signal
import sys
import time
from pathlib import Path
from unittest.mock import patch

import dactylo
from dactylo.text import export
from dactylo.text.train import package
from dactylo.training import trainer
from tests.shortcuts import with_shortcuts
from tests.text.helpers import narrow_scratch

KILLS = 20


def main(table, out):
    graphs, options = {}, narrow_scratch(out) | {"epochs": 2}

    def traced(model):
        """Exporting takes seconds, and equal weights would give an equal graph."""
        key = b"".join(each.numpy().tobytes() for each in model.state_dict().values())
        graphs[key] = graphs.get(key) or export.trace_to_onnx(model)
        return graphs[key]

    def train(name, resume=False):
        started = time.monotonic()
        dactylo.train_text(table, out=out / name, resume=resume, **options)
        return time.monotonic() - started

    patch.object(package, "trace_to_onnx", traced).start()
    patch.object(trainer, "CHECKPOINT_SECONDS", 0).start()  # so that many kills fall in a write
    patch("dactylo.api.train.write_model_report").start()
    train("unbroken")
    assert graphs  # or every run would trace, which takes minutes in all
    changes, fatal, rng = [], None, random.Random(0)

    def watch(event, arguments):
        if event in {"os.rename", "os.remove"} and str(out) in str(arguments[0]):
            if len(changes) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            changes.append(event)

    sys.addaudithook(watch)
    seconds, count = train("again"), len(changes)
    for number in range(KILLS):
        # A write is over in a moment, so every second kill is aimed at a change to the folder.
        share, aimed = rng.random(), number % 2
        if not (child := os.fork()):
            fatal = len(changes) + int(share * count) if aimed else None
            train(str(number))
            os._exit(0)
        if not aimed:
            time.sleep(share * seconds)
            os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        print(*sorted(path.name for path in (out / str(number)).rglob("*")), flush=True)
        train(str(number), resume=True)


if __name__ == "__main__":
    traces, *arguments = map(Path, sys.argv[1:])
    with_shortcuts(traces, main, *arguments)

"""What `test_recovery` runs: `killed.py TABLE OUT`. It forks, to import torch only once."""

import os
import random
import signal
import sys
import time
from pathlib import Path
from unittest.mock import patch

import dactylo
from dactylo.text.learn import export, run
from dactylo.training import trainer

KILLS = 20


def main(table, out):
    graphs = {}

    def traced(model):
        """Exporting takes seconds, and equal weights would give an equal graph."""
        key = b"".join(each.numpy().tobytes() for each in model.state_dict().values())
        graphs[key] = graphs.get(key) or export.traced(model)
        return graphs[key]

    def train(name, resume=False):
        started = time.monotonic()
        options = {"backbone": "scratch", "vectors": table.with_suffix(".txt"), "epochs": 2}
        dactylo.train_text(table, out=out / name, resume=resume, **options)
        return time.monotonic() - started

    patch.object(run, "traced", traced).start()
    patch.object(trainer, "CHECKPOINT_SECONDS", 0).start()  # so that many kills fall in a write
    patch("dactylo.api.train.report_on").start()
    train("unbroken")
    seconds, rng = train("again"), random.Random(0)
    for number in range(KILLS):
        if not (child := os.fork()):
            train(str(number))
            os._exit(0)
        time.sleep(1.2 * seconds * rng.random())
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        print(*sorted(path.name for path in (out / str(number)).rglob("*")), flush=True)
        train(str(number), resume=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

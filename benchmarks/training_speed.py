"""Times training on any device. It needs only a clone with the `train` extra, and no download.

`large` is timed beside the encoder-decoder's original recipe, on synthetic clips that are shaped
like Kaggle's. A MiniLM of random weights is timed beside transformers' Trainer, on random words.
Without a GPU, it also counts each step's operators, and its waits on a simulated T4.
"""

import argparse
import csv
import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
import transformers
from corpus import write_file
from measure import heading, row
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils._python_dispatch import TorchDispatchMode

import dactylo
from dactylo.training.devices import CPU, choose_device, describe_device
from dactylo.training.step import Stepper

sys.path.append(str(Path(__file__).parents[1]))
from tests.training.simulated_gpu import simulated_gpu

POOL = 16
"""Some work is done once in this many steps, so a multiple of it is measured."""
WARM_UP = 2
DISTINCT_CLIPS = 128
WORDS = [f"w{number}" for number in range(30_522)]
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}


class Meter:
    """Is called before each step. It reads a counter after the warm-up, and `steps` later."""

    class DoneError(Exception):
        pass

    def __init__(self, read: Callable[[], float], steps: int) -> None:
        self.read, self.steps, self.calls, self.total = read, steps, 0, 0.0

    def __call__(self) -> None:
        self.calls += 1
        if self.calls == 1 + WARM_UP:
            self.total -= self.read()
        elif self.calls == 1 + WARM_UP + self.steps:
            self.total += self.read()
            raise self.DoneError


def per_step(train: Callable[[Meter], object], read: Callable[[], float], steps: int) -> float:
    with suppress(Meter.DoneError):
        train(meter := Meter(read, steps))
        raise RuntimeError("The run was too short to measure.")
    return meter.total / steps


def ours(function: Callable[..., object], meter: Meter, **options: object) -> None:
    """Run one of dactylo's functions that train, as a user would, until the meter stops it."""
    step = Stepper.step

    def metered(stepper: Stepper, batch: object, steps: int, lr_multiplier: float) -> object:
        if steps:  # the device's trial is a step 0 too
            meter()
        return step(stepper, batch, steps, lr_multiplier)

    with (
        TemporaryDirectory() as out,
        patch.object(Stepper, "step", metered),
        # These only shorten what comes before the first step.
        patch("dactylo.training.trainer.check_exporter"),
        patch("dactylo.spelling.train.task._TRAINING_METRIC_CLIPS", 1),
        patch("dactylo.spelling.models.seq2seq.task._ACCURACY_CLIPS", 1),
        patch("dactylo.text.train.fine_tune._PROBE_MAX_ROWS", 20),
        patch("dactylo.text.train.fine_tune._TRAINING_SAMPLE_TOKENS", 200),
    ):
        function(out=out, epochs=1, valid_share=0, **options)


def trainer(
    rows: list[tuple[str, str]], backbone: Path, device: torch.device, meter: Meter
) -> None:
    """Run the stock Trainer, with the same batch size and precision, on tokenized rows."""

    class Metered(transformers.TrainerCallback):
        def on_step_begin(self, *_: object, **__: object) -> None:
            meter()

    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(backbone)
    examples = [{**tokenizer(text), "label": int(label)} for text, label in rows]
    precision = describe_device(device).split()[-1]
    arguments = transformers.TrainingArguments(
        backbone / "trainer",
        per_device_train_batch_size=32,
        use_cpu=device == CPU,
        bf16=precision == "bfloat16",
        fp16=precision == "float16",
        save_strategy="no",
        disable_tqdm=True,
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # or it would take every GPU
    transformers.Trainer(
        model, arguments, train_dataset=examples, processing_class=tokenizer, callbacks=[Metered()]
    ).train()


def write_clips(folder: Path, count: int) -> Path:
    phrases = write_file(folder / "clips.parquet", DISTINCT_CLIPS)
    with (table := folder / "train.csv").open("w", newline="", encoding="utf-8") as file:
        ids = np.arange(count) % DISTINCT_CLIPS
        rows = (["clips.parquet", each, phrases[each]] for each in ids)
        csv.writer(file).writerows([["path", "sequence_id", "phrase"], *rows])
    return table


def write_backbone(folder: Path, **sizes: int) -> Path:
    config = transformers.BertConfig(num_attention_heads=12, **MINILM | sizes)
    transformers.BertModel(config).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, WORDS[0]))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token=WORDS[0])
    fast.save_pretrained(folder)
    return folder


def random_rows(count: int) -> list[tuple[str, str]]:
    """Make texts of about 17 tokens, and of at most 64, so that all batches have 32 rows."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(2.75, 0.45, count).clip(3, 64).astype(int)
    texts = (" ".join(WORDS[i] for i in rng.integers(1, len(WORDS), each)) for each in lengths)
    return [(text, str(number % 2)) for number, text in enumerate(texts)]


class Operators(TorchDispatchMode):
    """Counts the operators that compute. A view launches nothing."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += not operator.is_view
        return operator(*args, **kwargs or {})


def counts(train: Callable[..., None]) -> list[str]:
    """Count a step's operators in float32 and under autocast, and then its waits."""
    cells = []
    for is_mixed in False, True:
        features = partial(dict, avx512_bf16=is_mixed)
        with patch.object(torch.cpu, "get_capabilities", features), Operators() as operators:
            mean = per_step(partial(train, device="cpu"), lambda: operators.count, POOL)
        cells.append(f"{mean:,.0f}")
    with simulated_gpu(cuda=(7, 5)) as record:
        return [*cells, f"{per_step(train, record.waits.total, POOL):.2f}"]


def main(device: str, steps: int | None, batch_size: int | None, only: str | None) -> None:
    logging.getLogger("dactylo").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    chosen = choose_device(device).device
    # On a GPU, the steps must outlast the pools that the workers have loaded ahead.
    steps = steps or (POOL if chosen == CPU else 30 * POOL)
    batch_size = batch_size or (8 if chosen == CPU else 64)
    needed = steps + 2 * POOL

    def clock() -> float:
        torch.ones(1, device=chosen).cpu()  # waits for all that is queued
        return time.perf_counter()

    with TemporaryDirectory() as temporary:
        folder, rows = Path(temporary), random_rows(32 * needed)
        clips = write_clips(folder, batch_size * needed)
        spelling = partial(ours, partial(dactylo.train_spelling, clips, cache=folder))
        text = partial(ours, partial(dactylo.train_text, rows))

        if only != "counts":
            print(f"On {describe_device(chosen)}, with {batch_size} clips or 32 rows a step.\n")
            heading("Training", "A second", "Its peer", "A second", "Ratio")
            large, original = (
                partial(spelling, preset=name, batch_size=batch_size, device=device)
                for name in ("large", "seq2seq")
            )
            backbone = write_backbone(folder / "minilm")
            minilm = partial(text, backbone=backbone, device=device)
            for name, size, one, peer, other in (
                ("`large`, clips", batch_size, large, "`seq2seq`", original),
                ("MiniLM, rows", 32, minilm, "Trainer", partial(trainer, rows, backbone, chosen)),
            ):
                rate, peers = (size / per_step(each, clock, steps) for each in (one, other))
                row(name, f"{rate:,.1f}", peer, f"{peers:,.1f}", f"{rate / peers:.2f}")

        if only == "counts" or (chosen == CPU and not only):
            print("\nCounts do not depend on the width, so these networks are narrow.\n")
            heading("A step of", "Operators", "Under autocast", "Waits")
            for name in "small", "large":
                row(f"`{name}`", *counts(partial(spelling, preset=name, width=24, batch_size=8)))
            narrow = write_backbone(folder / "narrow", hidden_size=24, intermediate_size=48)
            row("MiniLM", *counts(partial(text, backbone=narrow)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="As for `dactylo train`.")
    parser.add_argument("--steps", type=int, help="Default: 16 on a CPU, and else 480.")
    parser.add_argument("--batch-size", type=int, help="Of clips. Default: 8 on a CPU, else 64.")
    parser.add_argument("--only", choices=["times", "counts"])
    main(**vars(parser.parse_args()))

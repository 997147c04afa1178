"""Times fine-tuning against the usual notebook and transformers' Trainer. `table.py` runs this."""

import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from measure import ROUNDS, Race, peak_flops, seconds, training_options
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

from dactylo.modeldir import ModelFolder
from dactylo.tables.options import TableOptions
from dactylo.text.data.training_data import Sources, TrainingData, load_training_data
from dactylo.text.data.windows import Windower
from dactylo.text.models.model import TextModel
from dactylo.text.models.pretrained.config import CHECKPOINTS
from dactylo.text.models.registry import load_backbone
from dactylo.text.train.fine_tune import Batch, TextTask, regularization_of
from dactylo.text.train.head import fit_calibration, score_logits
from dactylo.training.config import TrainingOptions
from dactylo.training.devices import CPU, DeviceChoice, has_bfloat16
from dactylo.training.results import TrainingResult
from dactylo.training.run import Identity
from dactylo.training.trainer import train

OUR_STEPS = 24
NOTEBOOK_STEPS = 3
"""The steps that are timed in each round, for dactylo and for the notebook."""
ROWS = 9000
"""The rows that are used in the race to the same F1."""


def train_task(
    task_class: type[TextTask], name: str, data: TrainingData, options: TrainingOptions
) -> tuple[TextTask, TrainingResult]:
    torch.manual_seed(options.seed)
    backbone = load_backbone(name, [], None)
    model = TextModel(backbone.encoder, backbone.pooling, len(data.rule.labels))
    task = task_class(
        model,
        regularization_of(backbone),
        data,
        Windower(backbone.tokenizer, backbone.window),
        options,
        Identity(data=""),
        probes=True,
    )
    with TemporaryDirectory() as out:
        return task, train(
            task,
            options.with_defaults(epochs=1, lr=backbone.lr),
            DeviceChoice(),
            ModelFolder(Path(out)),
            False,
        )


class TimedTask(TextTask):
    """A task that runs only the first steps of an epoch, and records when each one starts."""

    def prepare(self) -> None:
        self.steps_per_epoch, self.seen = OUR_STEPS + 2, []

    def batch(self, epoch: int, step: int) -> Batch:
        batch = super().batch(epoch, step)
        if epoch and step:  # the first step also allocates the optimizer's state
            self.seen.append((time.perf_counter(), len(batch.ids), int(batch.padding_mask.sum())))
        return batch

    def training_metrics(self, model: torch.nn.Module) -> dict[str, float]:
        return {}


def rows_a_second(table: Path) -> Race:
    data = load_training_data(Sources(table), TableOptions(), training_options(valid_share=0))
    name, ratios, rates, work = CHECKPOINTS["distilbert"], [], [], []
    tokenizer = AutoTokenizer.from_pretrained(name)
    peer = AutoModelForSequenceClassification.from_pretrained(name).train()
    optimizer, starts = torch.optim.Adam(peer.parameters(), 1e-5), count(step=16)

    def notebook_step() -> None:
        texts, labels = zip(*data.train[next(starts) :][:16], strict=True)
        padding = {"padding": "max_length", "max_length": 192, "truncation": True}
        truth = torch.tensor([data.rule.positive in row_labels for row_labels in labels]).long()
        peer(**tokenizer(list(texts), return_tensors="pt", **padding), labels=truth).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    notebook_step()
    for seed in range(ROUNDS):
        task, _ = train_task(TimedTask, "distilbert", data, training_options(seed=seed))
        times, rows, tokens = zip(*task.seen, strict=True)
        taken = times[-1] - times[0]
        weights = sum(each.numel() for each in task.model.parameters() if each.requires_grad)
        rates.append(sum(rows[:-1]) / taken)
        work.append(6 * weights * sum(tokens[:-1]) / taken)
        theirs = 16 * NOTEBOOK_STEPS / sum(seconds(notebook_step) for _ in range(NOTEBOOK_STEPS))
        ratios.append(rates[-1] / theirs)
    rate, share = sum(rates) / ROUNDS, sum(work) / ROUNDS / peak_flops()
    return Race(ratios, f"{rate:.0f} rows a second, at {share:.0%} of the peak FLOPS")


def stock_trainer(data: TrainingData, seed: int) -> tuple[float, float]:
    """Return the Trainer's seconds for an epoch and validation, and its F1 at a tuned threshold."""
    set_seed(seed)
    name, positive = CHECKPOINTS["minilm"], data.rule.labels.index
    tokenizer = AutoTokenizer.from_pretrained(name)
    rows, valid = (
        [
            {**tokenizer(text, truncation=True), "label": positive(labels[0])}
            for text, labels in part
        ]
        for part in (data.train, data.valid)
    )
    with TemporaryDirectory() as out:
        arguments = TrainingArguments(
            out,
            num_train_epochs=1,
            learning_rate=1e-4,
            warmup_steps=10,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=16,
            use_cpu=True,
            bf16=has_bfloat16(CPU),
            save_strategy="no",
            disable_tqdm=True,
            seed=seed,
        )
        model = AutoModelForSequenceClassification.from_pretrained(name)
        trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
        start = time.perf_counter()
        trainer.train()
        logits = trainer.predict(valid).predictions
        taken = time.perf_counter() - start
    return taken, score_logits(
        fit_calibration(data.rule, logits, data.valid), logits, data.valid
    ).f1


def time_to_f1(table: Path) -> Race:
    """Give dactylo a growing share of the Trainer's time, until it reaches the Trainer's F1."""
    ratios, pairs = [], []
    for seed in range(ROUNDS):
        data = load_training_data(
            Sources(table), TableOptions(), training_options(limit=ROWS, valid_share=0.2, seed=seed)
        )
        theirs, goal = stock_trainer(data, seed)
        ratio = 0.0
        for share in 0.25, 0.45, 0.9:
            _, result = train_task(
                TextTask, "minilm", data, training_options(minutes=share * theirs / 60, seed=seed)
            )
            if reached := [each for each in result.history if each.validation["f1"] >= goal]:
                ratio = theirs / reached[0].seconds
                break
        ratios.append(ratio)
        pairs.append(f"{result.validation['f1']:.3f} against {goal:.3f}")
    return Race(ratios, f"F1 {', '.join(pairs)}")

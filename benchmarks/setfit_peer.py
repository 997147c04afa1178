"""Trains SetFit with its paper's settings, and prints its seconds and its accuracy.

`few_labels.py` runs this with the Python of an environment that has setfit.
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

started = time.perf_counter()  # as dactylo's time includes its imports too

from datasets import Dataset  # noqa: E402
from setfit import SetFitModel, Trainer, TrainingArguments  # noqa: E402


def read(path: str) -> dict[str, list[str]]:
    with Path(path).open(newline="", encoding="utf-8") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    return {"text": list(texts), "label": list(labels)}


def main(backbone: str, train_path: str, test_path: str) -> None:
    train, test = read(train_path), read(test_path)
    model = SetFitModel.from_pretrained(backbone)
    with tempfile.TemporaryDirectory() as folder:
        # The library's default makes every pair, which is ten times as many here.
        arguments = TrainingArguments(
            output_dir=folder, num_iterations=20, batch_size=16, num_epochs=1, save_strategy="no"
        )
        Trainer(model=model, args=arguments, train_dataset=Dataset.from_dict(train)).train()
        model.save_pretrained(folder)
    seconds = time.perf_counter() - started
    right = sum(a == b for a, b in zip(model.predict(test["text"]), test["label"], strict=True))
    print(seconds, right / len(test["text"]))


if __name__ == "__main__":
    main(*sys.argv[1:])

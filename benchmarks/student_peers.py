"""Trains model2vec's classifier and fastText, and writes their scores and their speed as JSON.

`students.py` runs this with the Python of an environment that has both.
"""

import json
import os
import random
import re
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import fasttext
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS = 3
FASTTEXT_EPOCHS = (5, 15, 60)


def texts_per_second(predict: Callable[[list[str]], object], texts: list[str]) -> list[float]:
    rates = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        predict(texts)
        rates.append(len(texts) / (time.perf_counter() - start))
    return rates


def run_model2vec(task: dict) -> dict:
    def labels_of(part: str) -> list:
        return [each if task["multi_label"] else each[0] for each in task[f"{part}_labels"]]

    model = StaticModelForClassification.from_static_model(model=distill(BACKBONE))
    model.fit(task["train"], labels_of("train"), X_val=task["valid"], y_val=labels_of("valid"))
    pipeline = model.to_pipeline()
    order = [list(pipeline.classes_).index(label) for label in task["labels"]]
    scores = {x: pipeline.predict_proba(task[x])[:, order].tolist() for x in ("valid", "test")}
    return scores | {"rates": texts_per_second(pipeline.predict, task["timed"])}


def run_fasttext(task: dict, folder: Path) -> dict:
    """Train on lower-case text with spaces around punctuation, and choose the best epochs."""
    spaced = cache(lambda text: " ".join(re.findall(r"\w+|[^\w\s]", text.lower())))
    names = {label: f"__label__{index}" for index, label in enumerate(task["labels"])}
    for part in "train", "valid":
        rows = zip(task[part], task[f"{part}_labels"], strict=True)
        lines = [" ".join([*map(names.get, labels), spaced(text)]) for text, labels in rows]
        random.Random(0).shuffle(lines)
        (folder / part).write_text("\n".join(lines), encoding="utf-8")
    train = partial(
        fasttext.train_supervised,
        str(folder / "train"),
        loss="ova" if task["multi_label"] else "softmax",
        thread=len(os.sched_getaffinity(0)),
        lr=0.3,
        wordNgrams=2,
        bucket=200_000,
    )
    trained = (train(epoch=epochs) for epochs in FASTTEXT_EPOCHS)
    model = max(trained, key=lambda each: each.test(str(folder / "valid"))[1])

    def scores_of(texts: list[str]) -> list[list[float]]:
        # With NumPy 2, `predict` fails on one text, and on a list gives every label one score.
        ranked = (model.f.predict(f"{spaced(text)}\n", -1, 0.0, "strict") for text in texts)
        found = ({label: score for score, label in each} for each in ranked)
        return [[float(row.get(name, 0)) for name in names.values()] for row in found]

    rates = texts_per_second(model.predict, list(map(spaced, task["timed"])))
    return {part: scores_of(task[part]) for part in ("valid", "test")} | {"rates": rates}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    task = json.loads((folder / "task.json").read_text())
    results = {"fastText": run_fasttext(task, folder), "model2vec": run_model2vec(task)}
    (folder / "results.json").write_text(json.dumps(results))

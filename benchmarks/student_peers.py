"""Trains model2vec's classifier and fastText, and writes their scores and their speed as JSON.

`students.py` runs this with the Python of an environment that has both.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import fasttext
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS = 3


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
    """Train with word bigrams, on lower-case text with spaces around punctuation."""
    spaced = cache(lambda text: " ".join(re.findall(r"\w+|[^\w\s]", text.lower())))
    names = {label: f"__label__{index}" for index, label in enumerate(task["labels"])}
    rows = zip(task["train"], task["train_labels"], strict=True)
    lines = sorted((" ".join([*map(names.get, x), spaced(text)]) for text, x in rows), key=hash)
    (folder / "train.txt").write_text("\n".join(lines), encoding="utf-8")
    model = fasttext.train_supervised(
        str(folder / "train.txt"),
        loss="ova" if task["multi_label"] else "softmax",
        thread=len(os.sched_getaffinity(0)),
        **task["fasttext"],
    )

    def scores_of(texts: list[str]) -> list[list[float]]:
        ranked = zip(*model.predict(list(map(spaced, texts)), k=-1), strict=True)
        found = (dict(zip(*each, strict=True)) for each in ranked)
        return [[float(row.get(name, 0)) for name in names.values()] for row in found]

    rates = texts_per_second(model.predict, list(map(spaced, task["timed"])))
    return {part: scores_of(task[part]) for part in ("valid", "test")} | {"rates": rates}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    task = json.loads((folder / "task.json").read_text())
    results = {"model2vec": run_model2vec(task), "fastText": run_fasttext(task, folder)}
    (folder / "results.json").write_text(json.dumps(results))

"""What an ensemble gains or loses against its members. Models that exist already are used.

python benchmarks/ensemble.py TRAIN TEST MODELS_FOLDER MINUTES BACKBONE BACKBONE...
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from measure import heading, request, row

import dactylo
from dactylo.bootstrap import Counts, Interval, bootstrap_intervals
from dactylo.tables.options import TableOptions
from dactylo.text.data.examples import read_examples
from dactylo.text.data.splits import load_training_data


def gain(truth: list[bool], ours: list[bool], theirs: list[bool]) -> Interval:
    """The interval of the difference in F1. Each draw scores both on the same rows."""
    kinds = Counter(zip(truth, ours, theirs, strict=True))
    true, *given = np.array(list(kinds)).T

    def figures(counts: Counts) -> dict[str, float]:
        first, second = (2 * counts @ (true & g) / (counts @ true + counts @ g) for g in given)
        return {"gain": first - second}

    return bootstrap_intervals(kinds.values(), figures)["gain"]


def main(train: Path, test: Path, out: Path, minutes: float, backbones: list[str]) -> None:
    for name in backbones:
        if not (out / name / "dactylo.json").is_file():
            dactylo.train_text(train, out=out / name, backbone=name, minutes=minutes, resume=True)
    held_out = load_training_data(train, None, TableOptions(), request())
    valid = out / "held-out.jsonl"
    lines = (json.dumps({"text": text, "label": labels[0]}) for text, labels in held_out.valid)
    valid.write_text("\n".join(lines))
    dactylo.ensemble([out / b for b in backbones], out=out / "both", valid=valid, overwrite=True)

    whole = dactylo.load_classifier(out / "both").manifest
    examples = read_examples(test, whole, TableOptions())
    truth, found = [whole.positive in example.labels for example in examples], {}
    heading("Model", "Validation F1", "Test F1", "The ensemble's gain, 95% interval")
    for name in "both", *backbones:
        model = dactylo.load_classifier(out / name)
        results = model.classify(example.text for example in examples)
        found[name] = [each.label == whole.positive for each in results]
        f1 = 2 * np.logical_and(truth, found[name]).sum() / (sum(truth) + sum(found[name]))
        gained = "{:+.3f} to {:+.3f}".format(*gain(truth, found["both"], found[name]))
        row(name, f"{model.manifest.validation['f1']:.3f}", f"{f1:.3f}", gained)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), float(sys.argv[4]), sys.argv[5:])

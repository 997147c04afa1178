"""Measures the F1 that an ensemble gains or loses against each member, on a binary task."""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
from measure import heading, row, training_options

import dactylo
from dactylo.bootstrap import Counts, Interval, bootstrap_intervals
from dactylo.tables.options import TableOptions
from dactylo.text.data.examples import read_examples
from dactylo.text.data.training_data import Sources, load_training_data


def gain(truth: list[bool], ours: list[bool], theirs: list[bool]) -> Interval:
    """Return the interval of the difference in F1, from a paired bootstrap over the rows."""
    kinds = Counter(zip(truth, ours, theirs, strict=True))
    true, *given = np.array(list(kinds)).T

    def f1_difference(counts: Counts) -> dict[str, float]:
        first, second = (2 * counts @ (true & g) / (counts @ true + counts @ g) for g in given)
        return {"gain": first - second}

    return bootstrap_intervals(kinds.values(), f1_difference)["gain"]


def main(train: Path, test: Path, out: Path, minutes: float, backbones: list[str]) -> None:
    for name in backbones:
        if not (out / name / "dactylo.json").is_file():
            dactylo.train_text(train, out=out / name, backbone=name, minutes=minutes, resume=True)
    held_out = load_training_data(Sources(train), TableOptions(), training_options())
    valid = out / "held-out.jsonl"
    lines = (json.dumps({"text": e.text, "label": e.labels[0]}) for e in held_out.valid)
    valid.write_text("\n".join(lines))
    dactylo.ensemble([out / b for b in backbones], out=out / "both", valid=valid, overwrite=True)

    manifest = dactylo.load_classifier(out / "both").manifest
    examples = read_examples(test, manifest, TableOptions())
    truth, found = [manifest.positive in example.labels for example in examples], {}
    heading("Model", "Validation F1", "Test F1", "The ensemble's gain, 95% interval")
    for name in "both", *backbones:
        model = dactylo.load_classifier(out / name)
        results = model.classify(example.text for example in examples)
        found[name] = [each.label == manifest.positive for each in results]
        f1 = 2 * np.logical_and(truth, found[name]).sum() / (sum(truth) + sum(found[name]))
        gained = "{:+.3f} to {:+.3f}".format(*gain(truth, found["both"], found[name]))
        row(name, f"{model.manifest.validation['f1']:.3f}", f"{f1:.3f}", gained)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="A table with two labels.")
    parser.add_argument("test", type=Path, help="A table to score on.")
    parser.add_argument("out", type=Path, help="A folder for the models. Finished ones are reused.")
    parser.add_argument("minutes", type=float, help="The time to train each model.")
    parser.add_argument("backbones", nargs="+", help="The ensemble's members.")
    main(**vars(parser.parse_args()))

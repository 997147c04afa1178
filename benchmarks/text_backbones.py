"""Measures each backbone's accuracy, size and speed after one epoch on 1,000 rows."""

import argparse
import tempfile
import time
from pathlib import Path

from measure import command, heading, row

import dactylo
from dactylo.text.models.registry import short_names

SHORT_RUN = ["--limit", 1000, "--epochs", 1]


def main(train: Path, test: Path, backbones: list[str]) -> None:
    costs = ["Training", "Peak memory", "Texts a second", "Beside the first"]
    heading("Backbone", "Accuracy", "Kept", "Size", *costs)
    rates = []
    for backbone in backbones or short_names():
        with tempfile.TemporaryDirectory() as out:
            cost = command("train", "text", train, "--out", out, "--backbone", backbone, *SHORT_RUN)
            model, start = dactylo.load_classifier(out), time.perf_counter()
            result = dactylo.evaluate(model, test)
            rates.append(result.rows / (time.perf_counter() - start))
            row(
                f"`{backbone}`",
                f"{result.accuracy:.3f}",
                model.manifest.precision,
                f"{Path(out, 'model.onnx').stat().st_size / 1e6:,.0f} MB",
                f"{cost.seconds / 60:.1f} min",
                f"{cost.megabytes / 1000:.1f} GB",
                f"{rates[-1]:,.0f}",
                f"{rates[-1] / rates[0]:.2f}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="A labelled table to train on.")
    parser.add_argument("test", type=Path, help="A labelled table to score on.")
    parser.add_argument("backbones", nargs="*", help="Default: all that have a short name.")
    main(**vars(parser.parse_args()))

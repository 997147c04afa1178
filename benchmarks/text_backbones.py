"""Measures each backbone's accuracy, size and speed after one epoch on 1,000 rows.

The graph that the run keeps, usually in int8, is compared with one in float32.
"""

import argparse
import tempfile
import time
from pathlib import Path

from measure import command, heading, row

import dactylo
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.text.models.registry import short_names

SHORT_RUN = ["--limit", 1000, "--epochs", 1]


def scored(folder: str, test: Path) -> tuple[float, float]:
    """Return a model's accuracy and its texts a second."""
    model, start = dactylo.load_classifier(folder), time.perf_counter()
    result = dactylo.evaluate(model, test)
    return result.accuracy, result.rows / (time.perf_counter() - start)


def main(train: Path, test: Path, backbones: list[str]) -> None:
    costs = ["Training", "Peak memory", "Texts a second", "Beside float32"]
    heading("Backbone", "Accuracy", "In float32", "Kept", "Size", *costs)
    for backbone in backbones or short_names():
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as fp32:
            cost = command("train", "text", train, "--out", out, "--backbone", backbone, *SHORT_RUN)
            command("export", out, "--out", fp32, "--precision", "fp32", "--slim")
            (accuracy, rate), (fp32_accuracy, fp32_rate) = scored(out, test), scored(fp32, test)
            row(
                f"`{backbone}`",
                f"{accuracy:.3f}",
                f"{fp32_accuracy:.3f}",
                ModelFolder(Path(out)).read(Manifest).precision,
                f"{Path(out, 'model.onnx').stat().st_size / 1e6:,.0f} MB",
                f"{cost.seconds / 60:.1f} min",
                f"{cost.megabytes / 1000:.1f} GB",
                f"{rate:,.0f}",
                f"{rate / fp32_rate:.1f}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="A labelled table to train on.")
    parser.add_argument("test", type=Path, help="A labelled table to score on.")
    parser.add_argument("backbones", nargs="*", help="Default: all that have a short name.")
    main(**vars(parser.parse_args()))

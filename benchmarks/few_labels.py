"""Measures the analyst's loop on Banking77: starting, reviewing, adding labels and routing."""

import argparse
import csv
import random
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from measure import command, heading, row, texts_in

import dactylo
from dactylo.text.models.pretrained.config import CHECKPOINTS

Pairs = list[tuple[str, str]]

ROUNDS, ROWS_PER_ROUND = 5, 100
WHOLE_TABLE_MINUTES = 3


def read(path: Path) -> Pairs:
    with path.open(newline="", encoding="utf-8") as file:
        return [(text, label) for text, label in list(csv.reader(file))[1:]]


def write(path: Path, rows: Iterable[Sequence[str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


class Benchmarks:
    def __init__(self, root: Path, models: Path, setfit: Path | None) -> None:
        self.folder, self.models, self.setfit = root / "banking77", models, setfit
        self.train, self.test = read(self.folder / "train.csv"), read(self.folder / "test.csv")
        self.labels = sorted({label for _, label in self.train})
        self.questions = texts_in(root / "quora" / "test.csv")
        models.mkdir(parents=True, exist_ok=True)

    def trained(self, name: str, rows: Pairs, **options: object) -> dactylo.Classifier:
        dactylo.train_text(rows, out=self.models / name, overwrite=True, **options)
        return dactylo.load_classifier(self.models / name)

    def start(self) -> None:
        five_shot, test = self.folder / "train-5-shot.csv", self.folder / "test.csv"
        names = write(self.models / "labels.txt", ([label] for label in self.labels))
        texts = write(self.models / "texts.csv", [["text"], *([text] for text, _ in self.train)])
        heading("Given", "Test accuracy", "Cross-validated", "Seconds")
        for name, arguments in {
            "5-shot": [five_shot],
            "5-shot-unlabelled": [five_shot, "--unlabelled", texts],
            "names": ["--labels", names],
            "names-unlabelled": ["--labels", names, "--unlabelled", texts],
        }.items():
            out = self.models / name
            cost = command("train", "text", *arguments, "--out", out, "--overwrite")
            validated = dactylo.inspect(out).validation.get("accuracy")
            accuracy = dactylo.evaluate(out, test).accuracy
            row(
                name,
                f"{accuracy:.3f}",
                f"{validated:.3f}" if validated else "",
                f"{cost.seconds:.0f}",
            )
        if self.setfit:
            peer = [Path(__file__).with_name("setfit_peer.py"), CHECKPOINTS["minilm"]]
            printed = subprocess.check_output([self.setfit, *peer, five_shot, test])
            seconds, accuracy = map(float, printed.split()[-2:])
            row("5-shot, SetFit", f"{accuracy:.3f}", "", f"{seconds:.0f}")

    def flips(self) -> None:
        heading("Seed", "Flipped among the first 500")
        for seed in range(3):
            rng, rows = random.Random(seed), list(self.train)
            flipped = set(rng.sample(range(len(rows)), len(rows) // 20))
            for index in flipped:
                text, label = rows[index]
                rows[index] = text, rng.choice([other for other in self.labels if other != label])
            found = sum(item.row - 1 in flipped for item in dactylo.review(rows, rows=500))
            row(seed, f"{found / 500:.1%}")

    def rounds(self) -> None:
        """Start from two rows a label. A reviewed row gets its label in train.csv."""
        heading("Seed", "At the start", "Random rows", "Reviewed rows")
        for seed in range(3):
            rows = random.Random(seed).sample(self.train, len(self.train))
            by_label = ([i for i, each in enumerate(rows) if each[1] == x] for x in self.labels)
            first = {index for indices in by_label for index in indices[:2]}
            others = [index for index in range(len(rows)) if index not in first]
            reviewed = set(first)
            for _ in range(ROUNDS):  # a suspect row that is already labelled costs a turn too
                table = [(text, x if i in reviewed else "") for i, (text, x) in enumerate(rows)]
                reviewed |= {item.row - 1 for item in dactylo.review(table, rows=ROWS_PER_ROUND)}
            scores = (
                dactylo.evaluate(
                    self.trained("rounds", [rows[i] for i in sorted(known)]), self.test
                )
                for known in (first, first | set(others[: ROUNDS * ROWS_PER_ROUND]), reviewed)
            )
            row(seed, *(f"{each.accuracy:.3f}" for each in scores))

    def routing(self) -> None:
        heading("Seed", "Accuracy", "Coverage", "Precision", "Test rows kept", "Quora turned down")
        for seed in range(3):
            model = self.trained(
                f"whole-{seed}", self.train, minutes=WHOLE_TABLE_MINUTES, seed=seed
            )
            precise = dactylo.evaluate(model, self.test, target_precision=0.98)
            kept = dactylo.evaluate(model, self.test, reject_unfamiliar=True).coverage
            results = model.classify(self.questions, reject_unfamiliar=True)
            caught = statistics.fmean(each.label is None for each in results)
            scores = (
                dactylo.evaluate(model, self.test).accuracy,
                precise.coverage,
                precise.precision,
            )
            row(seed, *(f"{value:.3f}" for value in (*scores, kept, caught)))

    def unknown(self) -> None:
        """Hold ten labels out. See how many of their rows are caught, and then add the labels."""
        heading("Seed", "Kept", "Caught", "By confidence", "Old before", "Old after", "New")
        for seed in range(3):
            held = set(random.Random(seed).sample(self.labels, 10))
            old, new = ([x for x in self.test if (x[1] in held) == side] for side in (False, True))
            rows = [each for each in self.train if each[1] not in held]
            model = self.trained("held-out", rows, minutes=WHOLE_TABLE_MINUTES, seed=seed)
            usual, unknown = (model.classify(x, reject_unfamiliar=True) for x in (old, new))
            kept = statistics.fmean(each.label is not None for each in usual)
            caught = statistics.fmean(each.label is None for each in unknown)
            # Confidence gets the threshold that keeps just as many of the usual rows.
            cut = np.quantile([each.confidence for each in usual], 1 - kept)
            by_confidence = statistics.fmean(each.confidence < cut for each in unknown)

            shuffled = random.Random(seed).sample(self.train, len(self.train))
            added = [each for x in sorted(held) for each in [r for r in shuffled if r[1] == x][:20]]
            grown = self.trained("grown", added, from_model=model.folder.path)
            pairs = (model, old), (grown, old), (grown, new)
            accuracies = (dactylo.evaluate(*pair).accuracy for pair in pairs)
            row(seed, *(f"{value:.3f}" for value in (kept, caught, by_confidence, *accuracies)))


if __name__ == "__main__":
    parts = ["start", "flips", "rounds", "routing", "unknown"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="A folder that holds banking77 and quora.")
    parser.add_argument("models", type=Path, help="A folder for the trained models.")
    parser.add_argument("parts", nargs="*", help=f"Default: {' '.join(parts)}.")
    parser.add_argument("--setfit", type=Path, help="A Python that has setfit, to compare with.")
    arguments = parser.parse_intermixed_args()
    benchmarks = Benchmarks(arguments.root, arguments.models, arguments.setfit)
    for part in arguments.parts or parts:
        print(f"\n{part}", file=sys.stderr)
        getattr(benchmarks, part)()

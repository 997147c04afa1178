"""Distils the models that `text_scores.py` trains, and scores each student beside its peers."""

import argparse
import json
import statistics
import subprocess
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import ROUNDS, command, heading, row, training_options
from text_scores import RUNS

import dactylo
from dactylo.tables.options import TableOptions
from dactylo.text.data.examples import read_examples
from dactylo.text.data.training_data import Sources, load_training_data
from dactylo.text.train.head import fit_calibration, score_logits

NAMES = ("banking77", "quora", "goemotions")
TIMED_TEXTS = 50_000
INFERENCE_FILES = ("model.onnx", "tokenizer.json", "dactylo.json")
_TIMED = """
import json, sys, timeit, dactylo
model, texts = dactylo.load(sys.argv[1]), json.load(sys.stdin)
timer = timeit.Timer(lambda: model.classify(texts), "import gc; gc.enable()")
print(timer.repeat(int(sys.argv[2]), number=1))
"""


def rate(folder: Path, texts: list[str]) -> float:
    """Return the median texts a second of `classify`, in a new process, as each peer has."""
    printed = subprocess.check_output(
        [sys.executable, "-c", _TIMED, folder, str(ROUNDS)], input=json.dumps(texts), text=True
    )
    return len(texts) / statistics.median(json.loads(printed))


def run_peers(
    python: Path, name: str, root: Path, model: dactylo.Classifier, timed: list[str]
) -> None:
    """Train the peers on the student's split, and calibrate and tune them as it was."""
    options = TableOptions(multi_label=model.manifest.multi_label)
    data = load_training_data(Sources(root / "train.csv"), options, training_options())
    parts = {"train": data.train, "valid": data.valid}
    parts["test"] = read_examples(root / "test.csv", model.manifest, options)
    task = {part: [each.text for each in rows] for part, rows in parts.items()}
    task |= {f"{part}_labels": [each.labels for each in rows] for part, rows in parts.items()}
    task |= {"labels": data.rule.labels, "multi_label": data.rule.multi_label}
    with TemporaryDirectory() as folder:
        Path(folder, "task.json").write_text(json.dumps(task | {"timed": timed}))
        script = Path(__file__).with_name("student_peers.py")
        subprocess.run([python, script, folder], check=True, capture_output=True)
        results = json.loads(Path(folder, "results.json").read_text())
    for peer, result in results.items():
        scores = (np.clip(result[part], 1e-7, 1 - 1e-7) for part in ("valid", "test"))
        valid, test = (np.log(p / (1 - p) if data.rule.multi_label else p) for p in scores)
        found = score_logits(fit_calibration(data.rule, valid, data.valid), test, parts["test"])
        speed = statistics.median(result["rates"])
        row(name, peer, f"{getattr(found, RUNS[name][2]):.3f}", f"{speed:,.0f}", "", "")


def main(root: Path, models: Path, names: list[str], peers: Path | None) -> None:
    heading("Data", "Model", "Score", "Texts a second", "Size", "Training")
    for name in names or NAMES:
        train, test = root / name / "train.csv", root / name / "test.csv"
        teacher = dactylo.load_classifier(models / name)
        texts = [each.text for each in read_examples(test, teacher.manifest, TableOptions())]
        # Numbered, because dactylo runs a repeated text only once.
        timed = [f"{text} {n}" for n, text in zip(range(TIMED_TEXTS), cycle(texts))]
        student, took = models / f"{name}-student", ""
        if not student.exists():
            took = (
                f"{command('distill', models / name, train, '--out', student).seconds / 60:.1f} min"
            )
        if peers:
            run_peers(peers, name, root / name, teacher, timed)
        for kind, folder, rows in ("student", student, None), ("teacher", models / name, 1000):
            model = dactylo.load_classifier(folder)
            score = getattr(dactylo.evaluate(model, test), RUNS[name][2])
            size = sum((folder / file).stat().st_size for file in INFERENCE_FILES)
            speed = rate(folder, timed[:rows])
            row(
                name,
                kind,
                f"{score:.3f}",
                f"{speed:,.0f}",
                f"{size / 1e6:.1f} MB",
                "" if rows else took,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="The folder of data, as for text_scores.py.")
    parser.add_argument("models", type=Path, help="Its folder of models. Students there are kept.")
    parser.add_argument("names", nargs="*", metavar="run", help=f"Default: {' '.join(NAMES)}.")
    parser.add_argument(
        "--peers", type=Path, help="The Python of an environment with model2vec and fastText."
    )
    main(**vars(parser.parse_intermixed_args()))

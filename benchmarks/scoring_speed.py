"""Times a student beside model2vec, on a list and on a file, and `tfidf` beside scikit-learn."""

import argparse
import csv
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from engines import numbered
from measure import ROUNDS, heading, row, seconds, spread, texts_in
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import dactylo
from dactylo.exporting.quantize import quantize
from dactylo.modeldir import ModelFolder
from dactylo.tables.options import TableOptions
from dactylo.text.config import TextManifest
from dactylo.text.data.examples import read_examples
from dactylo.text.export import trace_to_onnx
from dactylo.text.network import load_model

LABELS = 150
LIST_ROWS, FILE_ROWS, TFIDF_ROWS = 50_000, 200_000, 20_000
PEER = Path(__file__).with_name("model2vec_peer.py")
_TIMED = """
import csv, sys, timeit, dactylo
model, texts = dactylo.load(sys.argv[1]), [row["text"] for row in csv.DictReader(open(sys.argv[2]))]
work = lambda: [result.label for result in model.classify(texts)]
print(timeit.repeat(work, "import gc; gc.enable()", repeat=2, number=1)[1])
"""


def widened(student: Path, out: Path) -> Path:
    """Copy a student, and repeat its labels until it has `LABELS`. Only its speed counts."""
    folder = ModelFolder(shutil.copytree(student, out))
    manifest, model = folder.read(TextManifest), load_model(folder)
    rows = torch.arange(LABELS) % len(manifest.labels)
    model.set_head(model.head.weight[rows], model.head.bias[rows])
    model.centroids.means = model.centroids.means[rows]
    folder.graph.write_bytes(quantize(trace_to_onnx(model.eval()), manifest.precision))
    labels = tuple(f"{manifest.labels[index]} {n}" for n, index in enumerate(rows.tolist()))
    folder.manifest.write_text(manifest.model_copy(update={"labels": labels}).as_json())
    return out


def written(texts: list[str], path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
    return path


def run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, stderr=subprocess.DEVNULL)


def show(name: str, rows: int, rounds: list[tuple[float, float]]) -> None:
    ours, theirs = (
        f"{rows / sorted(times)[ROUNDS // 2]:,.0f}" for times in zip(*rounds, strict=True)
    )
    row(name, ours, theirs, spread([theirs / ours for ours, theirs in rounds]))


def race_student(student: Path, texts: list[str], python: Path, folder: Path) -> None:
    ours, theirs, out = widened(student, folder / "student"), folder / "peer", folder / "out.csv"
    run(python, PEER, "save", theirs, LABELS)
    table = written(numbered(texts, LIST_ROWS), folder / "list.csv")
    commands = (sys.executable, "-c", _TIMED, ours, table), (python, PEER, "list", theirs, table)
    rounds = [tuple(float(run(*each)) for each in commands) for _ in range(ROUNDS)]
    show("A student, on a list", LIST_ROWS, rounds)
    table = written(numbered(texts, FILE_ROWS), folder / "file.csv")
    commands = (
        (sys.executable, "-m", "dactylo", "classify", ours, table, "--output", out),
        (python, PEER, "file", theirs, table, out),
    )
    rounds = [tuple(seconds(lambda x=x: run(*x)) for x in commands) for _ in range(ROUNDS)]
    show("A student, from file to file", FILE_ROWS, rounds)


def race_tfidf(folder: Path, table: Path) -> None:
    ours = dactylo.load_classifier(folder)
    examples = read_examples(table, ours.manifest, TableOptions())
    texts, labels = [each.text for each in examples], [each.labels[0] for each in examples]
    features = TfidfVectorizer(analyzer="char", ngram_range=(2, 5), sublinear_tf=True, min_df=3)
    theirs = make_pipeline(features, SGDClassifier(max_iter=1, tol=None)).fit(texts, labels)
    texts = numbered(texts, TFIDF_ROWS)
    works = lambda: [each.label for each in ours.classify(texts)], lambda: theirs.predict(texts)
    show("`tfidf`, on a list", TFIDF_ROWS, [tuple(map(seconds, works)) for _ in range(ROUNDS)])


def main(table: Path, student: Path | None, tfidf: Path | None, peers: Path) -> None:
    heading("Rows a second", "dactylo", "The peer", "Ratio")
    if student:
        with TemporaryDirectory() as folder:
            race_student(student, texts_in(table), peers, Path(folder))
    if tfidf:
        race_tfidf(tfidf, table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="Labelled texts, such as Banking77's test.csv.")
    parser.add_argument("--student", type=Path, help="A multi-class student for them.")
    parser.add_argument("--tfidf", type=Path, help="A tfidf model for them.")
    parser.add_argument(
        "--peers", type=Path, default=sys.executable, help="A Python with model2vec and pandas."
    )
    main(**vars(parser.parse_args()))

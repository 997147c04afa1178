"""Scores the default settings on public data sets, beside scikit-learn's TF-IDF baseline."""

import argparse
from pathlib import Path

import numpy as np
from measure import command, heading, row, training_options
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union

import dactylo
from dactylo.tables.options import TableOptions
from dactylo.text.data.columns import open_texts
from dactylo.text.data.examples import examples_for_model
from dactylo.text.data.training_data import Sources, load_training_data
from dactylo.text.train.head import fit_calibration, score_logits, target_matrix

RUNS = {  # each run's data folder, minutes and metric
    "quora": ("quora", 6, "f1"),
    "banking77": ("banking77", 10, "accuracy"),
    "goemotions": ("goemotions", 20, "macro_f1"),
    "umsab": ("umsab", 30, "macro_f1"),
    "quora-scratch": ("quora", 5, "f1"),
}


def tfidf_baseline(train: Path, test: Path, options: TableOptions) -> dactylo.TextEvaluation:
    """Score TF-IDF with logistic regression, using dactylo's split and threshold tuning."""
    data = load_training_data(Sources(train), options, training_options())
    source = open_texts(test, options, data.columns, labelled=True)
    unseen = list(examples_for_model(source, data.rule, options))
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
    )
    regression = LogisticRegression(C=10, solver="liblinear")
    model = make_pipeline(features, OneVsRestClassifier(regression))
    model.fit([each.text for each in data.train], target_matrix(data.rule, data.train).numpy())
    valid_logits, logits = (
        np.asarray(model.decision_function([each.text for each in rows]))
        for rows in (data.valid, unseen)
    )
    return score_logits(fit_calibration(data.rule, valid_logits, data.valid), logits, unseen)


def main(root: Path, models: Path, names: list[str], glove: Path | None, seed: int) -> None:
    heading("Run", "Budget", "Metric", "dactylo", "TF-IDF", "Took", "Peak memory", "Kept")
    for name in names or RUNS:
        folder, minutes, metric = RUNS[name]
        (train,), (test,) = ((root / folder).glob(f"{part}.*") for part in ("train", "test"))
        flags = {
            "goemotions": ["--multi-label", "|"],
            "umsab": ["--backbone", "minilm-multilingual"],
            "quora-scratch": ["--backbone", "scratch", "--vectors", glove],
        }.get(name, [])
        out = models / name
        cost = command(
            "train", "text", train, "--out", out, "--minutes", minutes, "--seed", seed, *flags
        )
        model = dactylo.load_classifier(out)
        peer = tfidf_baseline(train, test, TableOptions(multi_label=model.manifest.multi_label))
        scores = (f"{getattr(each, metric):.3f}" for each in (dactylo.evaluate(model, test), peer))
        took, memory = f"{cost.seconds / 60:.1f} min", f"{cost.megabytes / 1000:.1f} GB"
        row(name, f"{minutes} min", metric, *scores, took, memory, model.manifest.precision)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "root",
        type=Path,
        help="A folder that holds quora, banking77, goemotions and umsab, "
        "each with a train and a test table.",
    )
    parser.add_argument("models", type=Path, help="A folder for the trained models.")
    parser.add_argument("names", nargs="*", metavar="run", help=f"Default: {' '.join(RUNS)}.")
    parser.add_argument("--glove", type=Path, help="A GloVe text file, for quora-scratch.")
    parser.add_argument("--seed", type=int, default=0, help="For dactylo's runs.")
    arguments = parser.parse_intermixed_args()
    if "quora-scratch" in (arguments.names or RUNS) and not arguments.glove:
        parser.error("The run quora-scratch needs --glove.")
    main(**vars(arguments))

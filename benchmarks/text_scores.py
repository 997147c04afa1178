"""Test scores with the default settings, beside TF-IDF with a linear model. Needs scikit-learn.

python benchmarks/text_scores.py TEXT_DATA_FOLDER MODELS_FOLDER [RUN ...]
"""

import sys
from pathlib import Path

import numpy as np
from measure import command, heading, request, row
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union

import dactylo
from dactylo.tables.options import TableOptions
from dactylo.text.data.columns import open_texts
from dactylo.text.data.examples import examples_for_model
from dactylo.text.data.splits import load_training_data
from dactylo.text.train.loss import target_matrix
from dactylo.text.train.temperature_scaling import fit_calibration, score_logits

GLOVE = Path("glove", "glove.6B.50d.subset.txt")
RUNS = {  # the data set, the minutes and the measure
    "quora": ("quora", 15, "f1"),
    "banking77": ("banking77", 10, "accuracy"),
    "goemotions": ("goemotions", 20, "macro_f1"),
    "umsab": ("umsab", 30, "macro_f1"),
    "quora-scratch": ("quora", 5, "f1"),
}


def linear(train: Path, test: Path, options: TableOptions) -> dactylo.TextEvaluation:
    """Words and character n-grams, with the same split and the same tuning of thresholds."""
    data = load_training_data(train, None, options, request())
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


def main(root: Path, models: Path, names: list[str]) -> None:
    heading("Run", "Budget", "Measure", "dactylo", "TF-IDF", "Took", "Peak memory", "Kept")
    for name in names or RUNS:
        folder, minutes, measure = RUNS[name]
        (train,), (test,) = ((root / folder).glob(f"{part}.*") for part in ("train", "test"))
        flags = {
            "goemotions": ["--multi-label", "|"],
            "umsab": ["--backbone", "minilm-multilingual"],
            "quora-scratch": ["--backbone", "scratch", "--vectors", root / GLOVE],
        }.get(name, [])
        out = models / name
        cost = command("train", "text", train, "--out", out, "--minutes", minutes, *flags)
        model = dactylo.load_classifier(out)
        peer = linear(train, test, TableOptions(multi_label=model.manifest.multi_label))
        scores = (f"{getattr(each, measure):.3f}" for each in (dactylo.evaluate(model, test), peer))
        took, memory = f"{cost.seconds / 60:.1f} min", f"{cost.megabytes / 1000:.1f} GB"
        row(name, f"{minutes} min", measure, *scores, took, memory, model.manifest.precision)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

import random
import string
from itertools import product

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import dactylo
from tests.training.helpers import without_export

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]


def test_tfidf_on_sixty_rows_is_as_good_as_scikit_learn_s_and_says_how_good(tmp_path):
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(24)]

    def row(label):  # a label's own words, among those of any label
        return " ".join(rng.choices(words[label::3], k=2) + rng.choices(words, k=4)), str(label)

    train, test = ([row(n % 3) for n in range(count)] for count in (60, 600))
    result = dactylo.train_text(train, out=tmp_path, backbone="tfidf")
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(2, 5), sublinear_tf=True)
    theirs = make_pipeline(vectorizer, LogisticRegression(C=20)).fit(*zip(*train, strict=True))
    accuracy = dactylo.evaluate(tmp_path, test).accuracy
    assert accuracy > theirs.score(*zip(*test, strict=True)) - 0.02
    assert result.validation["accuracy"] == pytest.approx(accuracy, abs=0.12)


def test_tfidf_fits_many_rows_that_are_sums_of_a_few_parts(tmp_path):
    parts = [
        ["Why do so many", "How should I answer", "Is it true that all the"],
        ["cyclists", "tourists", "landlords", "gamers", "managers", "poets", "referees"],
        ["take up chess", "learn history", "go sailing", "study law", "play jazz", "hate opera"],
        ["these days", "at work", "after forty", "in winter"],
        ["and nobody asks them why they do it?", "when they could rest?", "or not?"],
    ]
    rows = [(" ".join(words), words[0]) for words in product(*parts)]
    with without_export() as results:
        dactylo.train_text(
            rows, out=tmp_path, backbone="tfidf", valid=[("How should I", rows[-1][1])]
        )
    assert results[0].best.train_loss < 0.05

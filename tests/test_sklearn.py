import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import dactylo
from dactylo.sklearn import TextClassifier
from tests.text.helpers import labelled, tiny_backbone

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]

TEXTS, LABELS = map(list, zip(*labelled(90), strict=True))


@pytest.fixture(scope="module")
def estimator(tmp_path_factory):
    return TextClassifier(tiny_backbone(tmp_path_factory.mktemp("b"), "bert"), minutes=1)


def test_it_is_cloned_and_cross_validated(estimator):
    assert is_classifier(estimator)
    assert clone(estimator).set_params(seed=3).get_params() == estimator.get_params() | {"seed": 3}
    with pytest.raises(NotFittedError):
        estimator.predict(TEXTS)
    assert cross_val_score(estimator, TEXTS, LABELS, cv=2, error_score="raise").min() > 0.7


def test_a_pipeline_on_a_frame_outlives_its_folder_in_joblib(estimator, tmp_path):
    frame = pd.DataFrame({"subject": "", "body": TEXTS, "leak": LABELS})
    numbers = pd.Series(LABELS).map({"Fruit": 10, "animal": 2, "tool": -1})
    columns = make_column_transformer(("passthrough", ["subject", "body"]))
    pipeline = make_pipeline(columns, clone(estimator)).fit(frame, numbers)
    joblib.dump(pipeline, tmp_path / "p.joblib")
    restored = joblib.load(tmp_path / "p.joblib")
    scores = restored.predict_proba(frame)
    np.testing.assert_array_equal(scores, pipeline.predict_proba(frame))
    assert restored.classes_.tolist() == [-1, 2, 10]
    assert restored.predict(frame).tolist() == restored.classes_[scores.argmax(axis=1)].tolist()
    assert restored.score(frame, numbers) > 0.9


def test_classes_stay_apart_and_blanks_get_no_class_of_their_own(estimator, tmp_path):
    classes = [{"Fruit": "a", "animal": "A", "tool": "a|A"}[label] for label in LABELS]
    fitted = clone(estimator).set_params(out=tmp_path).fit([*TEXTS, "so"], [*classes, None])
    assert fitted.classes_.tolist() == ["A", "a", "a|A"]
    assert fitted.predict(["otter", "apple", "saw"]).tolist() == ["A", "a", "a|A"]
    assert fitted.predict_proba([None])[0] == pytest.approx([1 / 3] * 3)
    assert len(dactylo.load(tmp_path).labels) == 3

"""Fitting a linear backbone to a small table exactly, where gradient descent has too few steps."""

import torch

from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.models.model import Centroids, LinearEncoder, TextModel
from dactylo.text.train.few_shot import FrozenResult, validation_folds
from dactylo.text.train.head import FeatureRows, HeadFitter, log_loss, target_matrix

MAX_LINEAR_ROWS = 2000
MAX_LINEAR_LABELS = 128

_PENALTY = 0.05
"""On the squared weights, for inputs of unit length. It is scikit-learn's `1 / C`."""
_JITTER = 1e-5
"""Lets the Gram matrix of rows that repeat be factored."""
_CHUNK_ROWS = 128


def fit_linear(model: TextModel, windower: Windower, data: TrainingData, seed: int) -> FrozenResult:
    """Make the encoder a logistic regression, whose logits the head passes on.

    The best weights are a sum of the rows' inputs. So they are fitted in the span of the rows,
    which has far fewer dimensions.
    """
    encoder, rule, train = model.encoder, data.rule, data.train + data.names_as_examples
    assert isinstance(encoder, LinearEncoder)
    valid, folds = validation_folds(data, data.train, seed, first_valid=len(train))
    examples, training = train + valid, range(len(train))
    # Where many rows are alike, float32's rounding would add up to more than `_JITTER`.
    inputs = encoder.inputs(windower([example.text for example in examples])).double()
    chunks = torch.split(torch.arange(len(examples)), _CHUNK_ROWS)
    gram = torch.cat([inputs @ inputs.index_select(0, each).t().to_dense() for each in chunks], 1)
    features = torch.linalg.cholesky(gram + _JITTER * torch.eye(len(gram)))

    rows = FeatureRows.of(features.float(), target_matrix(rule, examples))
    fitter = HeadFitter(rule, rows, _PENALTY / len(examples))
    head, fitted = fitter.fit(training)
    shares = torch.linalg.solve_triangular(features.T, head.weight.T.double(), upper=True)
    encoder.set_matrix((inputs.t() @ shares).float())
    model.set_head(torch.eye(len(rule.labels)), head.bias)
    model.centroids = Centroids.fit(fitted.features @ head.weight.T, fitted.membership)

    out_of_fold = None
    if folds:
        out_of_fold = fitter.cross_validate(training, folds)
        similarity = model.centroids(out_of_fold.logits - head.bias)
        out_of_fold = out_of_fold._replace(similarity=similarity)
    loss = float(log_loss(rule, head(fitted.features), fitted.targets)) / len(train)
    held_out = [examples[row] for fold in folds for row in fold]
    record = {"folds": len(folds)} if folds and not valid else {}
    return FrozenResult(loss, [], held_out, out_of_fold, record)

"""Going on from a trained model without its rows: replay of features drawn around its centroids."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.text.calibration import DecisionRule
from dactylo.text.models.model import TextModel
from dactylo.text.train.logistic import Head, Rows

_PAIRS_PER_LABEL = 50
_MAX_PAIRS = 10_000

# For a model without centroids, whose head must stand in for them.
_ASSUMED_ROWS = 10
_ASSUMED_STD = 0.7
_CENTROID_LENGTH = 0.7
"""As a share of the length of the new rows' features."""
_NEW_ROW_SHARE = 0.5
"""Mixed into each sample, so that only texts close to the new rows leave their old label."""


@dataclass(frozen=True)
class Replay:
    """What an earlier model knows, over its own labels followed by the new ones."""

    head: Head
    """Its calibrated head. The new labels have no weights yet."""
    rows: Rows
    """Synthetic features with its scores as their targets. They weigh as much as its rows did."""
    num_old: int

    def balance(self, rows: Rows) -> Rows:
        """Weight the rows of each new label to match a typical old label's."""
        typical = self.rows.membership.sum(dim=0)[: self.num_old].median()
        factors = typical / rows.membership.sum(dim=0).clamp(min=1e-6)
        factor = (rows.targets * factors)[:, self.num_old :].sum(dim=1)
        is_new = rows.targets[:, self.num_old :].any(dim=1)
        return rows._replace(weights=torch.where(is_new, factor, 1) * rows.weights)


def make_replay(
    model: TextModel, old: DecisionRule, num_labels: int, new_features: Tensor, seed: int
) -> Replay:
    """Draw the replay of `model`, which still has the `old` labels."""
    num_old, generator = len(old.labels), torch.Generator().manual_seed(seed)
    shifts = torch.tensor([old.shifts.get(label, 0.0) for label in old.labels])
    head = Head(
        old.scale * model.head.weight.detach(), old.scale * model.head.bias.detach() + shifts
    )
    pairs = max(1, min(_PAIRS_PER_LABEL, _MAX_PAIRS // num_old))
    noise = torch.randn(num_old * pairs, model.encoder.width, generator=generator)
    noise = torch.cat([noise, -noise])  # so that the samples' mean is exactly the centroid
    classes = torch.arange(num_old).repeat(2 * pairs)

    if centroids := model.centroids:
        features = (centroids.means - model.origin)[classes] + centroids.std * noise
        counts = centroids.counts
    else:
        directions = head.weight - (0 if old.multi_label else head.weight.mean(dim=0))
        length = _CENTROID_LENGTH * new_features.norm(dim=1).mean()
        partners = torch.randint(len(new_features), (len(noise),), generator=generator)
        features = length * F.normalize(directions, dim=1)[classes] + _ASSUMED_STD * noise
        features += _NEW_ROW_SHARE * new_features[partners]
        counts = torch.full((num_old,), float(_ASSUMED_ROWS))

    logits, added = head(features), num_labels - num_old
    targets = F.pad(logits.sigmoid() if old.multi_label else logits.softmax(dim=1), (0, added))
    return Replay(
        Head(
            F.pad(head.weight, (0, 0, 0, added)),
            F.pad(head.bias, (0, added), value=head.bias.mean().item()),
        ),
        Rows(features, targets, counts[classes] / (2 * pairs)),
        num_old,
    )

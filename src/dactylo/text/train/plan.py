"""Choosing the stages of a run: a head on the frozen backbone, fine-tuning, or both."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize
from dactylo.text.data.examples import Example
from dactylo.text.data.training_data import TrainingData
from dactylo.text.train.sampling import is_imbalanced
from dactylo.training.config import TrainingOptions

# The limits on the rows of each kind that a head is fitted to, and on those rows times the labels.
_MAX_FROZEN_ROWS = 20_000
_MAX_FROZEN_SCORES = 20_000_000

_FEW_ROWS_PER_LABEL = 20
_FEW_ROWS = 100
"""A table with fewer rows than either of these is small."""
_MIN_UNLABELLED = 20
"""Fewer unlabelled texts have no near neighbours to learn from."""
_ROWS_TO_KEEP_A_LABEL = 10
"""Fine-tuning would forget an old label with fewer rows, unless it never had many more."""
_MIN_SHARE_OF_LABELS = 0.9
"""The share of the old labels that must be among the held-out rows, to calibrate on them."""


@dataclass(frozen=True)
class Plan:
    """A run's stages. Without `fits_frozen`, fine-tuning starts from a linear probe."""

    data: TrainingData
    fits_frozen: bool = False
    fine_tunes: bool = True
    calibrates: bool = True
    """False if the held-out rows show too few of an earlier model's labels to calibrate it."""
    samples: bool = False
    """Whether fine-tuning skips most of the easy rows of imbalanced data."""


def max_frozen_rows(num_labels: int) -> int:
    """Return the most labelled rows, and the most unlabelled ones, that a head is fitted to."""
    return min(_MAX_FROZEN_ROWS, _MAX_FROZEN_SCORES // num_labels)


def plan_run(
    data: TrainingData, options: TrainingOptions, pretrained: bool, old: Mapping[str, float]
) -> Plan:
    """Plan a run, and tell the user what it leaves out.

    `old` maps the labels of a model that the run goes on from to the rows that each had.
    """
    if not pretrained:
        if not data.train:
            raise DactyloError(
                "Only a pretrained backbone can learn from the labels' names. "
                f"Leave out {arg('backbone')}, or give labelled rows."
            )
        return Plan(_without_unlabelled(data, "only a pretrained backbone learns from them"))

    examples = data.train + data.valid if data.is_default_split else data.train
    rows, num_labels = len(examples), len(data.rule.labels)
    counts = Counter(label for example in examples for label in example.labels)
    is_small = rows < max(_FEW_ROWS, _FEW_ROWS_PER_LABEL * num_labels)
    is_small &= rows <= max_frozen_rows(num_labels)
    scarce = [each for each in old if counts[each] < min(_ROWS_TO_KEEP_A_LABEL, old[each] / 2)]
    fine_tunes = bool(data.train) and not scarce and (not is_small or options.epochs is not None)
    if scarce:
        logger.info(
            "The backbone stays frozen, so that the model does not forget "
            f"{abbreviate(list(map(repr, scarce)))}, of which there are few rows here or none."
        )
    if not fine_tunes and (options.epochs or options.lr):
        hint = "" if scarce or not data.train else f" {arg('epochs')} would fine-tune the backbone."
        ignored = arg("epochs") if options.epochs else arg("lr")
        logger.warning(f"{ignored} has no effect, as only the head is fitted.{hint}")

    if data.rule.multi_label:
        data = _without_unlabelled(data, "a multi-label task cannot use them")
    elif len(data.unlabelled) < _MIN_UNLABELLED or (not is_small and len(data.unlabelled) < rows):
        data = _without_unlabelled(data, "they are too few to help")
    if data.is_default_split and (is_small or not fine_tunes):
        data = replace(data, train=examples, valid=[])
    adds_labels = 0 < len(old) < num_labels
    fits_frozen = is_small or not fine_tunes or adds_labels or bool(data.unlabelled)
    if old and not (data.train or data.unlabelled or adds_labels):
        raise DactyloError("There is nothing new to learn. Give rows, or list a new label.")
    if fine_tunes and not is_small:
        _warn_of_labels_without_rows(data, {*counts, *old})
    can_cross_validate = {label for label, count in counts.items() if count > 1}
    held_out = {label for each in data.valid for label in each.labels} or can_cross_validate
    calibrates = fine_tunes or len(held_out.intersection(old)) >= _MIN_SHARE_OF_LABELS * len(old)
    return Plan(data, fits_frozen, fine_tunes, calibrates, fine_tunes and is_imbalanced(data.train))


def plain_plan(data: TrainingData, pretrained: bool) -> Plan:
    """Plan a linear probe and fine-tuning, whatever the table's size."""
    data = _without_unlabelled(data, "this run trains on labelled rows alone")
    return Plan(data, samples=pretrained and is_imbalanced(data.train))


def _warn_of_labels_without_rows(data: TrainingData, learned: set[str]) -> None:
    if missing := [repr(label) for label in data.rule.labels if label not in learned]:
        logger.warning(
            f"No row has {abbreviate(missing)}. Beside this many rows, a name counts for little. "
            f"Label some rows, or add such labels afterwards with {arg('from_model')}."
        )


def names_as_examples(data: TrainingData) -> list[Example]:
    """Return a row for each label that the user listed, for fine-tuning to learn from."""
    pairs = zip(data.rule.labels, data.label_texts, strict=True)
    return [Example(text, (label,)) for label, text in pairs if text and label in data.descriptions]


def _without_unlabelled(data: TrainingData, reason: str) -> TrainingData:
    if data.unlabelled:
        logger.warning(f"Skipped {pluralize(len(data.unlabelled), 'unlabelled text')}: {reason}.")
    return replace(data, unlabelled=[])


def log_plan(plan: Plan) -> None:
    data, rule = plan.data, plan.data.rule
    if data.valid:
        validation = f"Validating on {len(data.valid):,}."
    elif plan.fits_frozen and data.train:
        validation = "None is held out."
    else:
        validation = "Nothing is held out to calibrate on."
    finding = f", to find {rule.positive!r}" if rule.positive else ""
    logger.info(
        f"Training on {pluralize(len(data.train), 'row')} with {len(rule.labels):,} labels"
        f"{finding}. {validation}"
    )
    if plan.fits_frozen and plan.fine_tunes and not data.valid:
        logger.warning(
            "The scores, the calibration and the precision curve describe the head before "
            f"fine-tuning. For those of the finished model, give {arg('valid')}."
        )

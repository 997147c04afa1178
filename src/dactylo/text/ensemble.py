"""Building and tuning the manifest of an ensemble, which averages its members' scores."""

from collections.abc import Sequence
from statistics import fmean

from dactylo.errors import DactyloError, abbreviate
from dactylo.modeldir import ModelFolder
from dactylo.text.config import ClassifierManifest, TextManifest
from dactylo.text.data.examples import Example, label_matrix
from dactylo.text.decide import DEFAULT_THRESHOLD, tune_thresholds
from dactylo.text.evaluation import record_validation
from dactylo.text.inference import Scorer
from dactylo.text.labels import label_key
from dactylo.text.results import TextEvaluation


def ensemble_manifest(members: Sequence[ModelFolder], names: Sequence[str]) -> ClassifierManifest:
    """Build a manifest with the first member's labels and columns, and the mean thresholds."""
    manifests = [member.read(TextManifest) for member in members]
    first = manifests[0]
    for name, other in zip(names, manifests, strict=True):
        _check_same_task(names[0], first, name, other)
    return ClassifierManifest(
        labels=first.labels,
        multi_label=first.multi_label,
        positive=first.positive,
        thresholds={
            label: fmean(_member_threshold(each, label) for each in manifests)
            for label in first.labels
            if label in first.thresholded
        },
        columns=first.columns,
        members=tuple(names),
        precision=" and ".join(dict.fromkeys(each.precision for each in manifests)),
    )


def tune_ensemble(
    manifest: ClassifierManifest, members: Sequence[ModelFolder], examples: Sequence[Example]
) -> tuple[ClassifierManifest, TextEvaluation]:
    """Tune the thresholds on `examples`, and return the new manifest with its evaluation."""
    scores = Scorer(manifest, members)([example.text for example in examples])
    manifest = tune_thresholds(manifest, scores, label_matrix(manifest, examples))
    return record_validation(manifest, scores, examples)


def _member_threshold(member: TextManifest, label: str) -> float:
    """Return a member's threshold for one of the ensemble's labels, however it spells it."""
    spelling = next(each for each in member.labels if label_key(each) == label_key(label))
    if member.positive and member.positive != spelling:  # its positive class is the other one
        return 1 - member.thresholds.get(member.positive, DEFAULT_THRESHOLD)
    return member.thresholds.get(spelling, DEFAULT_THRESHOLD)


def _check_same_task(name: str, one: TextManifest, other_name: str, other: TextManifest) -> None:
    differences = []
    for owner, manifest, compared in (name, one, other), (other_name, other, one):
        keys = set(map(label_key, compared.labels))
        if unique := [repr(label) for label in manifest.labels if label_key(label) not in keys]:
            differences.append(f"only {owner} has {abbreviate(unique, 5)}")
    if differences:
        raise DactyloError(
            f"The models have different labels: {', and '.join(differences)}. "
            "Train them on the same labels."
        )
    if bool(one.multi_label) != bool(other.multi_label):
        several, single = (name, other_name) if one.multi_label else (other_name, name)
        raise DactyloError(
            f"{several} gives a text several labels, and {single} one. Train them alike."
        )

"""Scores a model on labelled texts."""

from collections.abc import Iterable, Sequence
from itertools import islice, tee
from pathlib import Path

from dactylo.progress import tracked
from dactylo.text.columns import TableOptions, open_texts
from dactylo.text.decision import Decision, Matrix
from dactylo.text.examples import Example, known_examples
from dactylo.text.results import TextEvaluation
from dactylo.text.scorer import Scorer
from dactylo.text.tally import Tally


def evaluate_table(model: Scorer, path: Path, options: TableOptions) -> TextEvaluation:
    """The figures of a model's labels against a table's own, in memory that does not grow."""
    source = open_texts(path, options, model.manifest.columns, labelled=True)
    examples = known_examples(source, model.manifest, options)
    return evaluate_examples(model, tracked(examples, source.table.size, "Evaluating"))


def evaluate_examples(model: Scorer, examples: Iterable[Example]) -> TextEvaluation:
    tally, (rows, again) = Tally(model.manifest), tee(examples)
    for texts in model.chunks(example.text for example in again):
        tally.add(list(islice(rows, len(texts))), model(texts))
    return tally.result()


def evaluate_scores(
    decision: Decision, scores: Matrix, examples: Sequence[Example]
) -> TextEvaluation:
    """The same from scores that are at hand, `[examples, labels]`."""
    tally = Tally(decision)
    tally.add(examples, scores)
    return tally.result()


def figures(result: TextEvaluation) -> dict[str, float]:
    """What the history and the manifest keep."""
    kept = {"score": result.score, "accuracy": result.accuracy, "macro_f1": result.macro_f1}
    guessed = {
        "baseline_accuracy": result.baseline.accuracy,
        "baseline_macro_f1": result.baseline.macro_f1,
    }
    return kept | ({} if result.f1 is None else {"f1": result.f1}) | guessed

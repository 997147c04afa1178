"""A model's report: how good it is, where it goes wrong, and how it was trained."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dactylo import web
from dactylo.introspection import Stage
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.report import charts
from dactylo.report.page import write_page
from dactylo.report.thresholds import threshold_control
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.clip import FRAMES_PER_STEP
from dactylo.spelling.data.landmarks import FPS, Floats, detected
from dactylo.spelling.metrics import align_characters
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.mistakes import MAX_MISTAKE_CHARACTERS
from dactylo.text.results import METRIC_NAMES, TextEvaluation
from dactylo.training.results import read_history

_MAX_MATRIX_LABELS = 12
_MAX_PLAYER_LETTERS = 20
_MIN_PLAYER_PEAK = 0.2
"""The player shows a letter outside the phrase and the transcript if it gets this probable."""


def write_report(
    path: Path,
    folder: ModelFolder,
    result: Evaluation | TextEvaluation | None,
    data: str | None,
    replays: Sequence[Replay] = (),
) -> None:
    """Write the page. `data` names what `result` was measured on, or is None for validation."""
    manifest: ClassifierManifest | SpellingManifest
    task_values: dict[str, Any]
    scripts = [web.REPORT / "player.js"] if replays else []
    if folder.read(Manifest).task == "text":
        manifest = folder.read(ClassifierManifest)
        members = [(each.read(TextManifest), each) for each in member_folders(folder)]
        diagrams = [(config.backbone, _stages(config, each)) for config, each in members]
        task_values = {"measure": METRIC_NAMES["f1" if manifest.positive else "macro_f1"]}
        if isinstance(result, TextEvaluation):
            task_values["matrix"] = _confusion_matrix(result)
            task_values["control"] = threshold_control(manifest, result)
            task_values["most_characters"] = MAX_MISTAKE_CHARACTERS
            scripts = [web.REPORT / "thresholds.js"]
    else:
        manifest = folder.read(SpellingManifest)
        diagrams = [(manifest.architecture.kind, _stages(manifest, folder))]
        task_values = {"measure": "Score", "aligned": align_characters, "replays": replays}
        task_values["players"] = [_player_data(each) for each in replays]
    write_page(
        path,
        f"{manifest.task}.html",
        scripts,
        name=folder.name,
        manifest=manifest,
        result=result,
        data=data,
        history=read_history(folder),
        diagrams=diagrams,
        charts=charts,
        **task_values,
    )


def _stages(manifest: TextManifest | SpellingManifest, folder: ModelFolder) -> list[Stage]:
    """Return the diagram's stages, or none for a folder that has its graph but no weights."""
    return manifest.diagram(folder.weight_shapes()) if folder.weights.is_file() else []


def _confusion_matrix(result: TextEvaluation) -> dict[str, list[tuple[str | None, int]]]:
    """Return the confusion matrix of all labels if they are few, or else of the most confused."""
    labels: list[str | None] = list(result.by_label)
    if len(labels) > _MAX_MATRIX_LABELS:
        pairs = ((c.true, c.given) for c in result.confusions if c.true != c.given)
        confused = dict.fromkeys(label for pair in pairs if None not in pair for label in pair)
        labels = list(confused)[:_MAX_MATRIX_LABELS]
    rows = Counter({(each.true, each.given): each.rows for each in result.confusions})
    return {true: [(given, rows[true, given]) for given in labels] for true in labels if true}


def _player_data(replay: Replay) -> dict[str, Any]:
    """Return the data that `player.js` draws, in integers to keep the page small."""
    spelled = set(replay.prediction.phrase + replay.prediction.text)
    peaks = {char: probs.max(initial=0) for char, probs in replay.letters.items()}
    letters = [char for char in peaks if char in spelled or peaks[char] > _MIN_PLAYER_PEAK]
    letters = sorted(letters, key=lambda char: -peaks[char])[:_MAX_PLAYER_LETTERS]
    # In the order in which they are first shown.
    letters.sort(key=lambda char: np.argmax(replay.letters[char] >= peaks[char] / 2))

    hand = _fit_to_square(replay.hand)
    return {
        "rate": FPS / FRAMES_PER_STEP,
        "hands": [[step.astype(int).tolist()] if detected(step) else [] for step in hand],
        "letters": [[c, np.rint(100 * replay.letters[c]).astype(int).tolist()] for c in letters],
    }


def _fit_to_square(hand: Floats) -> Floats:
    """Move and scale a hand `[steps, 21, 2]` to fill a square with sides of 1,000."""
    if not detected(hand).any():
        return hand
    low, high = np.nanquantile(hand, [0.03, 0.97], axis=(0, 1))  # ignores entering and leaving
    framed: Floats = np.rint(500 + 700 * (hand - (low + high) / 2) / max(*(high - low), 1e-6))
    return framed

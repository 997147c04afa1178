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
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.clip import FRAMES_PER_STEP
from dactylo.spelling.data.landmarks import FPS, Floats, detected
from dactylo.spelling.metrics import align_characters
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.results import METRIC_NAMES, TextEvaluation
from dactylo.training.results import read_history

_MATRIX_LABELS, _PLAYER_LETTERS = 12, 20


def write_report(
    path: Path,
    folder: ModelFolder,
    result: Evaluation | TextEvaluation | None,
    data: str | None,
    replays: Sequence[Replay] = (),
) -> None:
    """`data` names what `result` was measured on, or is None for the model's validation data."""
    manifest: ClassifierManifest | SpellingManifest
    own: dict[str, Any]
    if folder.read(Manifest).task == "text":
        manifest = folder.read(ClassifierManifest)
        members = [(each.read(TextManifest), each) for each in member_folders(folder)]
        diagrams = [(about.backbone, _stages(about, each)) for about, each in members]
        own = {"measure": METRIC_NAMES["f1" if manifest.positive else "macro_f1"]}
        if isinstance(result, TextEvaluation):
            own["matrix"] = _matrix(result)
    else:
        manifest = folder.read(SpellingManifest)
        diagrams = [(manifest.architecture.kind, _stages(manifest, folder))]
        own = {"measure": "Score", "aligned": align_characters, "replays": replays}
        own["players"] = [_player(each) for each in replays]
    write_page(
        path,
        f"{manifest.task}.html",
        [web.SHARED / "hand.js", web.REPORT / "player.js"] if replays else (),
        name=folder.name,
        manifest=manifest,
        result=result,
        data=data,
        history=read_history(folder),
        diagrams=diagrams,
        charts=charts,
        **own,
    )


def _stages(manifest: TextManifest | SpellingManifest, folder: ModelFolder) -> list[Stage]:
    """None for a folder that was shipped with its graph alone."""
    return manifest.diagram(folder.weight_shapes()) if folder.weights.is_file() else []


def _matrix(result: TextEvaluation) -> dict[str, list[tuple[str | None, int]]]:
    """Rows by true and given label: of all labels if they are few, and else the most confused."""
    labels: list[str | None] = list(result.by_label)
    if len(labels) > _MATRIX_LABELS:
        pairs = ((c.true, c.given) for c in result.confusions if c.true != c.given)
        confused = dict.fromkeys(label for pair in pairs if None not in pair for label in pair)
        labels = list(confused)[:_MATRIX_LABELS]
    rows = Counter({(each.true, each.given): each.rows for each in result.confusions})
    return {true: [(given, rows[true, given]) for given in labels] for true in labels if true}


def _player(replay: Replay) -> dict[str, Any]:
    """What `player.js` draws, in whole numbers to keep the page small."""
    named = set(replay.prediction.phrase + replay.prediction.text)
    peaks = {char: chances.max(initial=0) for char, chances in replay.letters.items()}
    letters = [char for char in peaks if char in named or peaks[char] > 0.2]
    letters = sorted(letters, key=lambda char: -peaks[char])[:_PLAYER_LETTERS]
    letters.sort(key=lambda char: np.argmax(replay.letters[char] >= peaks[char] / 2))

    hand = _framed(replay.hand)
    return {
        "rate": FPS / FRAMES_PER_STEP,
        "hands": [[step.astype(int).tolist()] if detected(step) else [] for step in hand],
        "letters": [[c, np.rint(100 * replay.letters[c]).astype(int).tolist()] for c in letters],
    }


def _framed(hand: Floats) -> Floats:
    """`[steps, 21, 2]`, moved and scaled to fill a square of 1,000."""
    if not detected(hand).any():
        return hand
    low, high = np.nanquantile(hand, [0.03, 0.97], axis=(0, 1))  # so not its way in and out
    framed: Floats = np.rint(500 + 700 * (hand - (low + high) / 2) / max(*(high - low), 1e-6))
    return framed

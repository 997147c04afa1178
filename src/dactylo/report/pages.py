"""The reports, each one self-contained HTML file: of a model, a comparison, and attention."""

import base64
import hashlib
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from dactylo import web
from dactylo.errors import pluralize
from dactylo.files import write_atomically
from dactylo.introspection import Attention, Stage
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.report import charts
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.clip import FRAMES_PER_STEP
from dactylo.spelling.data.landmarks import FPS, detected
from dactylo.spelling.metrics import align_characters
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.decide import DEFAULT_THRESHOLD, THRESHOLDS, DecisionRule
from dactylo.text.evaluation import MAX_MISTAKE_CHARACTERS
from dactylo.text.results import METRIC_NAMES, Comparison, CurvePoint, LabelScore, TextEvaluation
from dactylo.training.results import read_history

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_TEXT_CHARACTERS = 200
"""Users' names and labels are cut to this length, so that a page's size has a limit."""


def load_template(name: str, **shared: object) -> Template:
    environment = Environment(
        loader=FileSystemLoader([_TEMPLATES, web.REPORT, web.SHARED]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": pluralize, "cut": _truncate, "grouped": "{:,}".format}
    environment.globals |= shared
    environment.tests["drawable"] = charts.is_drawable
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(name)


def render_page(template: str, scripts: Sequence[Path] = (), **values: Any) -> str:
    """Render a whole page. Its security policy lets only the given `scripts` run."""
    script = "".join(map(_with_imports_inlined, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Each section adds its id and title to `contents`.
    return load_template(template, contents=[]).render(script=script, digest=digest, **values)


def _write_page(path: Path, template: str, scripts: Sequence[Path] = (), **values: Any) -> None:
    # JSON can hold half of a surrogate pair, which UTF-8 cannot.
    write_atomically(path, render_page(template, scripts, **values).encode(errors="replace"))


def _with_imports_inlined(script: Path) -> str:
    """Replace a script's imports, which are all of shared modules, with those modules' code."""
    return re.sub(
        r'(?m)^import .* from "\./(.+)";$',
        lambda match: (web.SHARED / match[1]).read_text("utf-8"),
        script.read_text("utf-8"),
    )


def _truncate(text: object, limit: int = _MAX_TEXT_CHARACTERS) -> str:
    text = str(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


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
            task_values["control"] = _threshold_control(manifest, result)
            task_values["limits"] = _limits(manifest, result)
            task_values["most_characters"] = MAX_MISTAKE_CHARACTERS
            scripts = [web.REPORT / "thresholds.js"]
    else:
        manifest = folder.read(SpellingManifest)
        diagrams = [(manifest.architecture.kind, _stages(manifest, folder))]
        task_values = {"measure": "Score", "aligned": align_characters, "replays": replays}
        task_values["players"] = [player_data(each) for each in replays]
    _write_page(
        path,
        f"{manifest.task}.html",
        scripts,
        name=folder.name,
        manifest=manifest,
        result=result,
        data=data and re.sub(r"^The (?=\w+$)", "the ", data),  # as in "The DataFrame"
        history=read_history(folder),
        diagrams=diagrams,
        charts=charts,
        **task_values,
    )


def _stages(manifest: TextManifest | SpellingManifest, folder: ModelFolder) -> list[Stage]:
    """Return the diagram's stages, or none for a folder that has its graph but no weights."""
    return manifest.diagram(folder.weight_shapes()) if folder.weights.is_file() else []


def _limits(rule: DecisionRule, result: TextEvaluation) -> dict[str, float]:
    """Return the thresholds that made the figures, or none if a target precision raised them."""
    if "target_precision" in result.options:
        return {}
    given = result.options.get("threshold")
    return rule.thresholds if given is None else rule.limits(given)


def _confusion_matrix(result: TextEvaluation) -> dict[str, list[tuple[str | None, int]]]:
    """Return the confusion matrix of all labels if they are few, or else of the most confused."""
    labels: list[str | None] = list(result.by_label)
    if len(labels) > _MAX_MATRIX_LABELS:
        pairs = ((c.true, c.given) for c in result.confusions if c.true != c.given)
        confused = dict.fromkeys(label for pair in pairs if None not in pair for label in pair)
        labels = list(confused)[:_MAX_MATRIX_LABELS]
    rows = Counter({(each.true, each.given): each.rows for each in result.confusions})
    return {true: [(given, rows[true, given]) for given in labels] for true in labels if true}


def player_data(replay: Replay) -> dict[str, Any]:
    """Return the data that `player.js` draws, in integers to keep the page small."""
    spelled = set(replay.prediction.phrase + replay.prediction.text)
    peaks = {char: probs.max(initial=0) for char, probs in replay.letters.items()}
    letters = [char for char in peaks if char in spelled or peaks[char] > _MIN_PLAYER_PEAK]
    letters = sorted(letters, key=lambda char: -peaks[char])[:_MAX_PLAYER_LETTERS]
    # In the order in which they are first shown.
    letters.sort(key=lambda char: np.argmax(replay.letters[char] >= peaks[char] / 2))

    hand = np.rint(1000 * replay.framed_hand())
    return {
        "rate": FPS / FRAMES_PER_STEP,
        "hands": [[step.astype(int).tolist()] if detected(step) else [] for step in hand],
        "letters": [[c, np.rint(100 * replay.letters[c]).astype(int).tolist()] for c in letters],
    }


_MAX_LABELS = 200
_LISTED = {0.01, 0.02, *(step / 20 for step in range(1, 20)), 0.98, 0.99, 0.999}
"""The thresholds that the table always shows. The slider reaches the others."""
_UNDEFINED = "\N{EN DASH}"


@dataclass(frozen=True)
class View:
    """The table's cells for one label, or for all labels together if `label` is None.

    They are formatted here, because JavaScript rounds a tie such as 1/16 the other way.
    """

    label: str | None
    reached: list[str]
    """The first row, with its heading: for the stored thresholds, or for the given options."""
    rows: list[list[str]]
    """Precision, recall, coverage and the number of labels given, at each threshold."""
    flag: tuple[str, str] = ("", "")
    """What comes before and after a threshold in the value of the flag that sets it."""


def _threshold_control(rule: DecisionRule, result: TextEvaluation) -> dict[str, Any]:
    """Return the control's thresholds and views. The first view is the one that it opens with."""
    rows_of = {label: each.rows for label, each in result.by_label.items()}
    commonest = set(sorted(rule.labels, key=lambda label: -rows_of.get(label, 0))[:_MAX_LABELS])
    views = [_label_view(rule, result, label) for label in rule.labels if label in commonest]
    if rule.positive:
        views.sort(key=lambda view: view.label != rule.positive)
    else:
        views.insert(0, _overall_view(result))
    assert result.stored
    start = DEFAULT_THRESHOLD if result.stored.threshold is None else result.stored.threshold
    return {
        "thresholds": [(f"{each:g}", each in _LISTED) for each in THRESHOLDS.tolist()],
        "start": int(abs(THRESHOLDS - start).argmin()),
        "views": views,
    }


def _overall_view(result: TextEvaluation) -> View:
    assert result.stored
    points = {point.threshold: point for point in result.curve}
    curve = [points.get(each, CurvePoint(each, 0, 0)) for each in THRESHOLDS.tolist()]
    return _view(result, None, result.stored, curve, has_rows=result.positive_rows != 0)


def _label_view(rule: DecisionRule, result: TextEvaluation, label: str) -> View:
    own = result.by_label.get(label, LabelScore(0, 0, 0, 0))
    stored = rule.thresholds.get(rule.positive or label)
    reached = CurvePoint(stored, own.precision, own.recall, own.coverage, own.given)
    view = _view(result, label, reached, result.label_curve(label), has_rows=own.rows > 0)
    # A binary task has one threshold, the positive label's, whichever label's figures are shown.
    return view if rule.positive else replace(view, flag=_label_flag(label))


def _label_flag(label: str) -> tuple[str, str]:
    """Quote `LABEL=P` for a shell. Only double quotes work on Windows too, so they come first."""
    if re.fullmatch(r"[\w.:/+-]+", label):
        return f"{label}=", ""
    if re.search(r'["“”„$`\\!%]', label):
        return shlex.quote(f"{label}= ").removesuffix(" '"), "'"
    return f'"{label}=', '"'


def _view(
    result: TextEvaluation,
    label: str | None,
    reached: CurvePoint,
    curve: Sequence[CurvePoint],
    has_rows: bool,
) -> View:
    def cells(point: CurvePoint) -> list[str]:
        precision = f"{point.precision:.3f}" if point.given else _UNDEFINED
        recall = f"{point.recall:.3f}" if has_rows else _UNDEFINED
        return [precision, recall, f"{point.coverage:.3f}", f"{point.given:,}"]

    name = "As stored" if reached.threshold is None else f"{reached.threshold:.3f}, stored"
    name = name if result.coverage is None else "Given flags"
    return View(label, [name, *cells(reached)], list(map(cells, curve)))


def write_comparison(path: Path, comparison: Comparison) -> None:
    _write_page(
        path,
        "comparison.html",
        result=comparison,
        measure=METRIC_NAMES[comparison.measure],
        megabytes=[model.size / 1e6 for model in comparison.models],
        charts=charts,
    )


def write_attention(path: Path, maps: Sequence[Attention], over_frames: bool) -> None:
    """Write the page. `over_frames` says that the keys are a clip's frames, and not tokens."""
    drawn = [
        {
            "shape": each.weights.shape,
            "rows": each.rows,
            "columns": each.columns,
            "roots": _encode_weights(each.weights),
        }
        for each in maps
    ]
    _write_page(
        path,
        "attention.html",
        [web.REPORT / "attention.js"],
        maps=maps,
        drawn=drawn,
        over_frames=over_frames,
    )


def _encode_weights(weights: np.ndarray) -> str:
    """Encode weights in base64 as one byte each. Square roots keep the small ones apart."""
    return base64.b64encode(np.rint(255 * weights**0.5).astype(np.uint8).tobytes()).decode()

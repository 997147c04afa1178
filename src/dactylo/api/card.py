"""A shared model's `README.md`, in the form of the Hugging Face hub's model cards.

It is made from the manifest alone, and names no text, column or file of the user's.
"""

import re
from collections.abc import Iterable
from typing import Any

from dactylo.modeldir import Manifest, ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders

_METRICS = {
    "text": {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "f1": "F1"},
    "spelling": {"score": "One minus the character error rate", "exact": "Clips read exactly"},
}

_USE = """\
With dactylo, where `MODEL` is this folder, or `hf://OWNER/NAME` once it is on the hub:

```sh
dactylo {command}
```

```python
import dactylo

print(dactylo.load("MODEL").{call})
```"""
_SPELLING_USE = _USE.format(
    command="transcribe clip.mp4 --model MODEL", call='transcribe("clip.mp4").text'
)
_TEXT_USE = _USE.format(
    command="classify MODEL texts.csv --output labelled.csv", call='classify(["Some text"])[0]'
)
_SENTENCE_TRANSFORMERS_USE = """\
`encode` returns a calibrated logit for each label, in the order below and in `labels.json`.
`MODEL` is this folder, or its name on the hub.

```python
from sentence_transformers import SentenceTransformer

logits = SentenceTransformer("MODEL").encode(["Some text"], convert_to_tensor=True)
print(logits.{scores})
```

It reads only a text's first {window:,} tokens. dactylo reads all of a longer text, in windows, and
so gives it other scores."""


def model_card(folder: ModelFolder, sentence_transformer: TextManifest | None = None) -> str:
    """Describe a model folder, or given its manifest, a folder for sentence-transformers."""
    from huggingface_hub import EvalResult, ModelCardData

    manifest: Manifest
    metadata: dict[str, Any] = {"library_name": "dactylo", "tags": ["dactylo"]}
    if sentence_transformer or folder.read(Manifest).task == "text":
        manifest = text = sentence_transformer or folder.read(ClassifierManifest)
        if sentence_transformer:
            members, metadata["library_name"] = [sentence_transformer], "sentence-transformers"
            scores = "sigmoid()" if text.multi_label else "softmax(dim=1)"
            use = _SENTENCE_TRANSFORMERS_USE.format(scores=scores, window=members[0].window)
        else:
            members, use = [each.read(TextManifest) for each in member_folders(folder)], _TEXT_USE
        backbones = list(dict.fromkeys(member.backbone for member in members))
        metadata["base_model"] = [name for name in backbones if "/" in name] or None
        task, sections = "text-classification", {"Use": use, "Labels": _labels(text)}
        summary = f"A text classifier, on {' and '.join(map(_plain, backbones))}."
    else:
        manifest = spelling = folder.read(SpellingManifest)
        metadata["tags"] += ["sign-language", "fingerspelling"]
        task = "video-text-to-text"
        sections = {"Use": _SPELLING_USE, "Characters": _plain(" ".join(spelling.alphabet))}
        summary = (
            "It reads fingerspelling from video or MediaPipe landmarks. Fingerspelling is a small "
            "part of a sign language, and this is no interpreter."
        )

    names, validation = _METRICS[manifest.task], manifest.validation
    if scored := {key: round(validation[key], 3) for key in names if key in validation}:
        sections["Scores"] = (
            "These are on its validation data, which also guided training, so expect a little less "
            "on new data."
            + " Clips that were composed from handshapes or photos are synthetic, and flatter more."
            * (manifest.task == "spelling")
            + "\n\n"
            + _table(["Metric", "Value"], ([names[key], f"{scored[key]:.3f}"] for key in scored))
        )
        metadata["eval_results"] = [
            EvalResult(task, "private", "Validation data", key, value, metric_name=names[key])
            for key, value in scored.items()
        ]
    header = ModelCardData(model_name=folder.name, pipeline_tag=task, **metadata).to_yaml()
    parts = [f"---\n{header}\n---", f"# {_plain(folder.name)}", summary]
    return "\n\n".join([*parts, *(f"## {title}\n\n{body}" for title, body in sections.items()), ""])


def _labels(manifest: ClassifierManifest) -> str:
    labels, thresholds = manifest.labels, manifest.thresholds
    if not thresholds:
        rows = ([_plain(label)] for label in labels)
        return f"A text gets the label with the highest score.\n\n{_table(['Label'], rows)}"
    rule = (
        "A text gets each label whose score reaches its threshold."
        if manifest.multi_label
        else "A text whose score reaches the threshold gets that label, and any other the other."
    )
    rows = (
        [_plain(each), f"{thresholds[each]:.3g}" if each in thresholds else ""] for each in labels
    )
    return f"{rule}\n\n{_table(['Label', 'Threshold'], rows)}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _plain(text: str) -> str:
    """Keep a user's text from being read as Markdown or HTML, or from ending a line."""
    return re.sub(
        r"[\\`*\[\]<>|~&$#!:@]|\b_+|_+\b",
        lambda found: "\\" + "\\".join(found[0]),
        " ".join(text.split()),
    )

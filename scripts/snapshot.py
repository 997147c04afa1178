"""Write down what users can see of dactylo, to show that a refactoring changes none of it.

    python scripts/snapshot.py before.json     # then refactor
    python scripts/snapshot.py after.json
    diff before.json after.json

It records the public names and flags, the outputs of the stored format-1 models, and the
seeded losses, weights and stored files of a short run of every model family. It uses only the
public interface. Compare snapshots from one machine only, as processors round differently.
"""

import dataclasses
import hashlib
import inspect
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import typer

import dactylo
from dactylo.cli import app

STORED = Path(__file__).resolve().parents[1] / "tests" / "format-1"
TEXTS = ["it was the saw", "the otter was very quiet today", "apple " * 40, ""]
SPELLING_RUNS: dict[str, dict[str, Any]] = {
    "small": {"preset": "small", "width": 16},
    "large": {"preset": "large", "width": 8},
    "seq2seq": {"preset": "seq2seq", "width": 24, "warm_up": "tenfold"},
    "adapted": {"from_model": STORED / "spelling"},
    "adapted-large": {"from_model": "large"},
}
TEXT_RUNS = ["scratch", "transformer-xl", "tfidf", "tiny-bert"]


def parameters(function: Any) -> list[str]:
    """Each parameter's name, kind and default."""
    found = inspect.signature(function).parameters.values()
    return [f"{each.name} {each.kind.name} {each.default!r}" for each in found]


def public_names() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in dactylo.__all__:
        value = getattr(dactylo, name)
        found[name] = parameters(value) if inspect.isfunction(value) else None
        for member in dir(value) if isinstance(value, type) else []:
            if not member.startswith("_"):
                own = getattr(value, member)
                found[f"{name}.{member}"] = parameters(own) if inspect.isfunction(own) else None
    return found


def flags(command: Any) -> dict[str, Any]:
    own = {" ".join(p.opts): [p.required, str(p.default)] for p in command.params}
    return own | {name: flags(each) for name, each in getattr(command, "commands", {}).items()}


def outputs(folder: Path | str) -> dict[str, Any]:
    """What a model says of fixed inputs."""
    model, found = dactylo.load(folder), {"inspect": dactylo.inspect(folder)}
    found["members"] = sorted(name for name in vars(model) if not name.startswith("_"))
    if isinstance(model, dactylo.Classifier):
        found["classify"] = model.classify(TEXTS, explain=True)
        if "tool" in model.labels:
            found["evaluate"] = dactylo.evaluate(model, "texts.csv")
    else:
        found["transcribe"] = list(model.transcribe_all("composed"))
        found["evaluate"] = dactylo.evaluate(model, "composed")
    return found


def run_record(result: dactylo.TrainingResult) -> dict[str, Any]:
    folder = result.folder
    return {
        "history": [dataclasses.replace(epoch, seconds=0) for epoch in result.history],
        "manifest": json.loads((folder / "dactylo.json").read_bytes()),
        "weights": hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest(),
        "files": sorted(path.name for path in folder.iterdir()),
    } | outputs(folder)


def snapshot() -> dict[str, Any]:
    found = {"names": public_names(), "flags": flags(typer.main.get_command(app))}
    dactylo.compose(out="composed", clips=12)
    found["data set"] = dactylo.inspect("composed", cache="cache")
    found["builtin"] = outputs("builtin")
    found["words"] = list(dactylo.load().transcribe_all("composed", words=["cab", "quiz"]))
    for task in "spelling", "text":
        found[f"format-1 {task}"] = outputs(STORED / task)
    for name, options in SPELLING_RUNS.items():
        batch_size = 64 if "from_model" in options else 4
        result = dactylo.train_spelling(
            "composed", out=name, epochs=2, batch_size=batch_size, cache="cache", **options
        )
        found[name] = run_record(result)
    for name in TEXT_RUNS:
        result = dactylo.train_text("texts.csv", out=f"{name}-model", backbone=name, epochs=2)
        found[name] = run_record(result)
    joined = dactylo.ensemble(["scratch-model", "tfidf-model"], out="both", valid="texts.csv")
    found["ensemble"] = outputs(joined.folder)
    return found


def plain(value: Any) -> Any:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else str(value)


def main(out: Path) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(STORED / "unfinished" / "texts.csv", folder)
        shutil.copytree(STORED / "unfinished" / "tiny-bert", Path(folder, "tiny-bert"))
        os.chdir(folder)
        found = snapshot()
        os.chdir(out.parent)
    out.write_text(json.dumps(found, indent=1, sort_keys=True, default=plain) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

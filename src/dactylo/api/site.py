"""Writes a static site: the live page, `dactylo.js`, the models, and the packages that run them."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from dactylo import web
from dactylo.errors import DactyloError, arg, overwrite_advice
from dactylo.files import has_files, is_within, refuse_replacing_inputs, write_all_atomically
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.decoding.language import LANGUAGES
from dactylo.spelling.decoding.options import choices_for
from dactylo.spelling.video.weights import read_hand_model
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.inference import label_order
from dactylo.web import packages

_INDEX = "site.json"
"""Lists a site's files and models. `Index` in `web/runtime/site.js` describes it."""
_HAND_MODEL = "vendor/hand_landmarker.task"
_MAX_FILE_BYTES = 100_000_000
"""GitHub takes no file over 100 MiB. It warns of one over 50, so a part is half as large."""
_PACKAGES = {"spelling": packages.MEDIAPIPE, "text": packages.TOKENIZERS}
_LICENCE_FILES = (
    "NOTICE",
    "LICENSE",
    "LICENSES/MIT.txt",
    "LICENSES/PocketSphinx.txt",
    "LICENSES/SCOWL.txt",
)


def check_site_folder(
    out: Path, sources: Collection[ModelFolder], inputs: Iterable[object], overwrite: bool
) -> None:
    """Check that a site may be written to `out`, and would replace no model or other input."""
    for source in sources:
        ModelFolder(out).check_no_overlap(source)
        if is_within(source.path, out / "models"):
            raise DactyloError(f"{out} holds {source.path}. Choose another {arg('out')}.")
    earlier = [out / name for name in (_INDEX, _HAND_MODEL, *_listed_files(out))]
    model_files = [path for source in sources for path in source.files()]
    refuse_replacing_inputs(earlier, [*model_files, *inputs])
    if has_files(out) and not overwrite:
        raise DactyloError(f"{out} is not empty. {overwrite_advice()}")


def code_files(tasks: Collection[str], hand_model: Path | None) -> dict[str, bytes]:
    """Return all of a site for these tasks but its models, by path. This needs npm."""
    own = {name: web.ROOT / name for name in ("dactylo.js", "dactylo.d.ts", "offline.js")}
    own |= web.page_files()
    for folder in web.RUNTIME, *(web.RUNTIME / task for task in _PACKAGES):
        own |= {path.relative_to(web.ROOT).as_posix(): path for path in folder.glob("*.js")}
    files = {name: path.read_bytes() for name, path in own.items()}
    body = f'<body data-backend="browser" data-tasks="{" ".join(tasks)}">'
    files["index.html"] = re.sub(
        "<body.*>", body, (web.LIVE / "index.html").read_text("utf-8")
    ).encode()

    if "spelling" in tasks:
        if not hand_model:
            packages.find_npm()  # before the weights are downloaded
        files[_HAND_MODEL] = read_hand_model(hand_model)
    needed = [packages.ONNX_RUNTIME, *(_PACKAGES[task] for task in tasks)]
    files |= packages.fetch(needed)
    notices = [f"{each}, in vendor: {each.licence}" for each in needed]
    notices += [
        metadata.distribution("dactylo").read_text(f"licenses/{name}") or ""
        for name in _LICENCE_FILES
    ]
    return files | {"licences.txt": "\n\n".join(notices).encode()}


def write_site(out: Path, code: Mapping[str, bytes], staged: Path, names: Mapping[str, str]) -> int:
    """Write a site, and return its size in bytes.

    `staged` holds a slim model folder `models/TASK` for each task in `names`, the models' names.
    """
    paths = sorted(path for path in staged.rglob("*") if path.is_file())
    models = {path.relative_to(staged).as_posix(): path.read_bytes() for path in paths}
    index: dict[str, Any] = {"spelling": None, "text": None}
    if "spelling" in names:
        index["spelling"] = _spelling_entry(staged, names["spelling"])
        priors = index["spelling"]["priors"]
        models |= {path: LANGUAGES[language].read_bytes() for language, path in priors.items()}
    if "text" in names:
        index["text"] = _text_entry(staged, names["text"])
    index["parts"] = {}
    for name in [name for name in models if len(models[name]) > _MAX_FILE_BYTES]:
        parts = _in_parts(name, models.pop(name))
        index["parts"][name] = list(parts)
        models |= parts
    files = {**code, **models}
    index["model_files"] = ["vendor/onnxruntime.wasm", *models]
    index["tracker_files"] = [
        each for each in ("vendor/mediapipe.wasm", _HAND_MODEL) if each in code
    ]
    index["files"] = {
        path: {"size": len(files[path]), "hash": _hash(files[path])} for path in sorted(files)
    }
    index["version"] = _hash(json.dumps(index).encode())
    files[_INDEX] = json.dumps(index, indent=2).encode()

    stale = _listed_files(out) - files.keys()
    write_all_atomically({out / path: content for path, content in files.items()})
    for path in (out / name for name in stale):
        if is_within(path, out):
            path.unlink(missing_ok=True)
    return sum(map(len, files.values()))


def _in_parts(path: str, content: bytes) -> dict[str, bytes]:
    size = _MAX_FILE_BYTES // 2
    starts = enumerate(range(0, len(content), size), 1)
    return {f"{path}.part{number}": content[start : start + size] for number, start in starts}


def _spelling_entry(staged: Path, name: str) -> dict[str, Any]:
    folder = "models/spelling"
    manifest = ModelFolder(staged / folder).read(SpellingManifest)
    is_searched = manifest.architecture.decoder_class().takes_words
    languages = LANGUAGES if is_searched else {}
    return {
        "name": name,
        "folder": folder,
        "alphabet": manifest.alphabet,
        "language": manifest.language,
        "characters": choices_for(manifest.alphabet) if is_searched else ["all"],
        "priors": {language: f"models/prior-{language}.safetensors" for language in languages},
    }


def _text_entry(staged: Path, name: str) -> dict[str, Any]:
    folder = "models/text"
    manifest = ModelFolder(staged / folder).read(ClassifierManifest)
    members = [
        {
            "folder": member.path.relative_to(staged).as_posix(),
            "order": label_order(member.read(TextManifest), manifest),
        }
        for member in member_folders(ModelFolder(staged / folder))
    ]
    return {"name": name, "folder": folder, "labels": manifest.labels, "members": members}


def _listed_files(out: Path) -> set[str]:
    """Return the files of an earlier export to `out`. Any others are the user's own."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return set(json.loads((out / _INDEX).read_bytes())["files"])
    return set()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

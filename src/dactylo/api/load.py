"""`load` and its typed variants: open a model for inference."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, overload

from dactylo.errors import DactyloError, arg, require_file
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.spelling.config import BUILTIN
from dactylo.spelling.transcriber import Transcriber
from dactylo.text.classifier import Classifier
from dactylo.text.config import member_folders


@overload
def load(
    model: Literal["builtin"] = ..., *, hand_model: str | Path | None = ..., device: str = ...
) -> Transcriber: ...
@overload
def load(
    model: str | Path, *, hand_model: str | Path | None = ..., device: str = ...
) -> Transcriber | Classifier: ...
def load(
    model: str | Path = "builtin", *, hand_model: str | Path | None = None, device: str = "auto"
) -> Transcriber | Classifier:
    """Open a model folder of either task, or the 'builtin' fingerspelling model.

    Wherever a model is taken, 'hf://OWNER/NAME' is one on the Hugging Face hub, and
    'hf://OWNER/NAME@REVISION' a branch, tag or commit of it.

    `hand_model` is a MediaPipe `.task` file to track hands with, so that none is fetched. `device`
    is where a text model runs: 'auto', 'cpu' or 'cuda'.
    """
    folder = find_model(model)
    if folder.read(Manifest).task == "text":
        return load_classifier(folder.path, device=device)
    if device not in {"auto", "cpu"}:
        raise DactyloError(f"A fingerspelling model runs on the CPU. Leave out {arg('device')}.")
    return load_transcriber(folder.path, hand_model=hand_model)


def load_transcriber(
    model: str | Path = "builtin", *, hand_model: str | Path | None = None
) -> Transcriber:
    """Open a fingerspelling model, as `load` does. A text model is an error."""
    return Transcriber(find_model(model), Path(hand_model) if hand_model else None)


def load_classifier(model: str | Path, *, device: str = "auto") -> Classifier:
    """Open a text model, as `load` does. A fingerspelling model is an error."""
    return Classifier(find_model(model), device)


def find_model(model: str | Path) -> ModelFolder:
    """Return the folder at a path, the packaged one for 'builtin', or a hub model's download."""
    # A `Path` has made one slash of the two, and on Windows a backslash.
    if address := re.fullmatch(r"hf:/+(.*?)/?(?:@(.+))?", str(model).replace("\\", "/")):
        return _download(address[1], address[2] or "main")
    return ModelFolder(BUILTIN if model == "builtin" else Path(model))


def _download(name: str, revision: str) -> ModelFolder:
    """Bring a model's own files, and no others, into the hub's cache."""
    from huggingface_hub import errors, hf_hub_download

    from dactylo.hub import Wanted, from_hub

    if name.count("/") != 1:
        raise DactyloError(f"hf://{name} is not of the form hf://OWNER/NAME.")

    def fetch(source: str) -> ModelFolder:
        snapshot, is_cached = Path(source), source != name  # a snapshot is named by its commit
        if not is_cached:
            snapshot = Path(hf_hub_download(name, "dactylo.json", revision=revision)).parent
        folder = ModelFolder(snapshot)
        is_text = folder.read(Manifest).task == "text"
        for each in member_folders(folder) if is_text else [folder]:
            for path in each.shared_files:
                file = path.relative_to(snapshot).as_posix()
                with suppress(errors.EntryNotFoundError):  # a slim folder lacks some
                    hf_hub_download(name, file, revision=snapshot.name, local_files_only=is_cached)
            require_file(each.graph)
            if is_text:
                require_file(each.tokenizer)
        return folder

    hints = "Name a repository that holds a model folder.", "or name a local model folder."
    return from_hub(Wanted(name, "dactylo", "dactylo.json", *hints, revision), fetch)

"""What one server holds: its models by name, and its recordings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from dactylo.api.load import load, load_transcriber
from dactylo.errors import DactyloError, logger
from dactylo.spelling.data.takes import TakeStore
from dactylo.spelling.decoding.vocabulary import Words
from dactylo.spelling.transcriber import Transcriber
from dactylo.spelling.video.tracker import Tracker
from dactylo.text.classifier import Classifier

T = TypeVar("T")


class NotServedError(DactyloError):
    """A request names a model or a take that is not there."""


class ServerState:
    """The first model of each task is its default. With none for fingerspelling, it is builtin."""

    def __init__(
        self,
        models: Sequence[str | Path],
        recordings: Path,
        words: Words | None = None,
        hand_model: Path | None = None,
    ) -> None:
        loaded: dict[str, Transcriber | Classifier] = {}
        for model in (load(each, hand_model=hand_model) for each in models):
            if loaded.setdefault(model.folder.name, model) is not model:
                raise DactyloError(f"Two models are named {model.folder.name}. Rename a folder.")
        self.classifiers = {n: m for n, m in loaded.items() if isinstance(m, Classifier)}
        self.readers = {n: m for n, m in loaded.items() if isinstance(m, Transcriber)} or {
            "builtin": load_transcriber(hand_model=hand_model)
        }
        self.words = {m: m.vocabulary(words) if words else None for m in self.readers.values()}
        self.recordings = TakeStore(recordings)
        self.recordings.counts()  # refuses a table that takes could not be added to
        self.no_tracker = ""
        """Why pictures cannot be read, if they cannot."""
        try:
            with Tracker(hand_model):  # its weights are fetched now, not while a user waits
                pass
        except DactyloError as error:
            if hand_model:
                raise
            self.no_tracker = str(error)
            logger.warning(f"Cameras and videos will not work, but all else will. {error}")

    def reader(self, name: str | None) -> Transcriber:
        return _named(self.readers, name, "fingerspelling")

    def classifier(self, name: str | None) -> Classifier:
        return _named(self.classifiers, name, "text")


def _named(models: Mapping[str, T], name: str | None, task: str) -> T:
    if not models:
        raise NotServedError(f"No {task} model is served. Name one to `dactylo serve`.")
    if name is not None and name not in models:
        raise NotServedError(f"No {task} model is named {name[:60]!r}. Use: {', '.join(models)}.")
    return models[next(iter(models)) if name is None else name]

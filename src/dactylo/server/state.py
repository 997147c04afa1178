"""What one server holds: its models by name, and its recordings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, Unpack

from dactylo.api.load import load, load_transcriber
from dactylo.errors import DactyloError, logger
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.takes import TakeStore
from dactylo.spelling.decoding.options import DecodingOptions, choices_for
from dactylo.spelling.transcriber import Transcriber
from dactylo.spelling.video.landmarker import Landmarker
from dactylo.text.classifier import Classifier

if TYPE_CHECKING:  # building the schemas would slow every import of dactylo
    from dactylo.server.schemas import Decoding

T = TypeVar("T")


class NotServedError(DactyloError):
    """A request names a model or a take that is not there."""


class ServerState:
    """Each task's first model is its default. If none reads fingerspelling, builtin is added."""

    def __init__(
        self,
        models: Sequence[str | Path],
        recordings: Path,
        hand_model: Path | None = None,
        **decoding: Unpack[DecodingOptions],
    ) -> None:
        loaded: dict[str, Transcriber | Classifier] = {}
        for model in (load(each, hand_model=hand_model) for each in models):
            if loaded.setdefault(model.folder.name, model) is not model:
                raise DactyloError(f"Two models are named {model.folder.name}. Rename a folder.")
        self.classifiers = {n: m for n, m in loaded.items() if isinstance(m, Classifier)}
        self.transcribers = {n: m for n, m in loaded.items() if isinstance(m, Transcriber)}
        if not self.transcribers:
            self.transcribers["builtin"] = load_transcriber(hand_model=hand_model)
        words = decoding.get("words")
        self._words = {
            m: m.vocabulary(words) if words else None for m in self.transcribers.values()
        }
        self._defaults = decoding
        for each in self.transcribers.values():  # refuses wrong options now, not at each request
            each.stream(**decoding | {"words": self._words[each]})
        self.recordings = TakeStore(recordings)
        self.recordings.counts()  # fails now if the recordings' index is damaged
        self.tracker_error = ""
        """Why the hand tracker cannot start, or empty if it can."""
        try:
            Landmarker(hand_model)  # its weights are fetched now, not while a user waits
        except DactyloError as error:
            if hand_model:
                raise
            self.tracker_error = str(error)
            logger.warning(f"Cameras and videos will not work, but all else will. {error}")

    def transcriber(self, name: str | None) -> Transcriber:
        return _select_model(self.transcribers, name, "fingerspelling")

    def decoding(self, transcriber: Transcriber, asked: "Decoding") -> DecodingOptions:
        """Return the options for a request, with the server's as the defaults."""
        words = self._words[transcriber] if asked.server_words else None
        only_words = self._defaults.get("only_words", False) and asked.server_words
        return {
            "words": asked.words or words,
            "language": asked.language or self._defaults.get("language"),
            "only_words": only_words if asked.only_words is None else asked.only_words,
            "characters": asked.characters or self._defaults.get("characters", "all"),
        }

    def characters(self, transcriber: Transcriber) -> list[str]:
        """List the values of `characters` that a model takes, the server's default first."""
        decoder = transcriber.folder.read(SpellingManifest).architecture.decoder_class()
        choices = choices_for(transcriber.alphabet) if decoder.takes_words else ["all"]
        default = self._defaults.get("characters", "all").lower()
        return sorted(choices, key=lambda choice: choice != default)

    def classifier(self, name: str | None) -> Classifier:
        return _select_model(self.classifiers, name, "text")


def _select_model(models: Mapping[str, T], name: str | None, task: str) -> T:
    if not models:
        raise NotServedError(f"No {task} model is served. Name one when starting the server.")
    if name is not None and name not in models:
        raise NotServedError(f"No {task} model is named {name[:60]!r}. Use: {', '.join(models)}.")
    return models[next(iter(models)) if name is None else name]

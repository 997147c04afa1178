"""What the page needs to print the commands that adapt a model and start this server again."""

from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path

from dactylo.api.load import find_model
from dactylo.server.schemas import Restart
from dactylo.server.state import ServerState
from dactylo.spelling.config import BUILTIN, SpellingManifest
from dactylo.spelling.transcriber import Transcriber
from dactylo.text.classifier import Classifier


def describe_restart(
    state: ServerState, name: str | None, options: Mapping[str, object]
) -> Restart:
    """Describe a server in which a newly adapted model replaces the one that is called `name`."""
    adapted = state.transcriber(name)
    served: dict[str, Transcriber | Classifier] = {**state.transcribers, **state.classifiers}
    names = chain(["mine"], (f"mine-{number}" for number in count(2)))
    return Restart(
        start=_starting_point(adapted, state.recordings.folder),
        out=next(each for each in names if each not in served and not Path(each).exists()),
        others=[_as_typed(each.folder.path) for each in served.values() if each is not adapted],
        options=dict(options),
    )


def _starting_point(model: Transcriber, recordings: Path) -> str:
    """Choose the model to adapt. An earlier round would keep the takes that were removed since."""
    training = model.folder.read(SpellingManifest).training
    candidates = [model.folder]
    if training.get("data") == recordings.name and training.get("from"):
        candidates.insert(0, find_model(str(training["from"])))
    return next((_as_typed(each.path) for each in candidates if each.weights.is_file()), "builtin")


def _as_typed(folder: Path) -> str:
    return "builtin" if folder == BUILTIN else str(folder)

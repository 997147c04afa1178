"""From texts to calibrated scores, for a single model or an ensemble."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from tokenizers import Tokenizer

from dactylo.errors import DactyloError, require_file
from dactylo.modeldir import ModelFolder
from dactylo.text.decision import Decision, Matrix
from dactylo.text.labels import label_key
from dactylo.text.manifest import ClassifierManifest, TextManifest, member_folders
from dactylo.text.network import Network
from dactylo.text.windows import Windower, chunks

_SCORES_AT_ONCE = 500_000


def load_windower(folder: ModelFolder, window: int) -> Windower:
    require_file(folder.tokenizer)
    try:
        return Windower(Tokenizer.from_buffer(folder.tokenizer.read_bytes()), window)
    except ValueError as error:
        raise DactyloError(f"{folder.tokenizer} is damaged. Copy or train it again.") from error


class Scorer:
    """The mean of its members' scores. A single model is its own one member."""

    def __init__(self, manifest: ClassifierManifest, members: Sequence[ModelFolder]) -> None:
        self.manifest = manifest
        self._members = [_Member(folder, manifest) for folder in members]

    @classmethod
    def load(cls, folder: ModelFolder) -> "Scorer":
        manifest = folder.read(ClassifierManifest)
        own = manifest if manifest.members else folder.read(TextManifest)
        return cls(own, member_folders(folder))

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """`[texts, labels]`. A text that is repeated is read once."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        scores: Matrix = np.mean([member(list(places)) for member in self._members], axis=0)
        return scores[[places[text] for text in texts]]

    def chunks(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """Runs of texts that can be scored at once in little memory."""
        return chunks(texts, max(1, _SCORES_AT_ONCE // len(self.manifest.labels)))


class _Member:
    def __init__(self, folder: ModelFolder, whole: Decision) -> None:
        self._manifest = folder.read(TextManifest)
        self._windower = load_windower(folder, self._manifest.window)
        require_file(folder.graph)
        try:
            self._network = Network(folder.graph.read_bytes())
            classes = self._network(self._windower(["a"])).shape[1]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise DactyloError(f"{folder.graph} is damaged. Copy or train it again.") from error
        if classes != len(self._manifest.labels):
            raise DactyloError(f"{folder.manifest} does not describe {folder.graph}.")
        own = {label_key(label): place for place, label in enumerate(self._manifest.labels)}
        if own.keys() != set(map(label_key, whole.labels)):
            raise DactyloError(f"{folder.path} does not have its ensemble's labels.")
        self._order = [own[label_key(label)] for label in whole.labels]

    def __call__(self, texts: Sequence[str]) -> Matrix:
        return self._manifest.scores(self._network(self._windower(texts)))[:, self._order]

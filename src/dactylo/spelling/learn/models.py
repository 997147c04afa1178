"""Either kind of fingerspelling model, in torch."""

from dactylo.exporting.weights import load_weights
from dactylo.modeldir import ModelFolder
from dactylo.spelling.learn.ctc.model import CtcModel
from dactylo.spelling.learn.seq2seq.model import Seq2SeqModel
from dactylo.spelling.manifest import Architecture, SpellingManifest

Model = CtcModel | Seq2SeqModel


def build(architecture: Architecture, alphabet: str) -> Model:
    if architecture.kind == "ctc":
        return CtcModel(architecture, alphabet)
    return Seq2SeqModel(architecture, alphabet)


def load_model(folder: ModelFolder) -> Model:
    """A finished model's network."""
    manifest = folder.read(SpellingManifest)
    model = build(manifest.architecture, manifest.alphabet)
    load_weights(model, folder)
    return model

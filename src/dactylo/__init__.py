"""Small transformers that read ASL fingerspelling on your own device."""

from dactylo.api.compose import compose
from dactylo.api.evaluate import evaluate
from dactylo.api.load import load
from dactylo.api.train import train_spelling
from dactylo.errors import DactyloError
from dactylo.spelling.results import Character, Evaluation, Prediction, Transcript
from dactylo.spelling.subtitles import to_vtt
from dactylo.spelling.transcriber import Transcriber
from dactylo.training.settings import Epoch, TrainingResult

__all__ = [
    "Character",
    "DactyloError",
    "Epoch",
    "Evaluation",
    "Prediction",
    "TrainingResult",
    "Transcriber",
    "Transcript",
    "compose",
    "evaluate",
    "load",
    "to_vtt",
    "train_spelling",
]

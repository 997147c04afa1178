"""Small transformers that read ASL fingerspelling and classify text, on your own device."""

from dactylo.api import notebook as _notebook  # noqa: F401 (lets results draw themselves)
from dactylo.api.clips import load_clip, watch
from dactylo.api.compare import compare
from dactylo.api.compose import compose
from dactylo.api.distill import Distillation, ModelFigures, distill
from dactylo.api.ensemble import Ensemble, ensemble
from dactylo.api.evaluate import evaluate
from dactylo.api.export import Export, export
from dactylo.api.inspect import Layer, ModelInfo, inspect, inspect_attention
from dactylo.api.load import load, load_classifier, load_transcriber
from dactylo.api.review import review
from dactylo.api.track import track
from dactylo.api.train import train_spelling, train_text
from dactylo.api.transcripts import write_transcripts
from dactylo.errors import DactyloError
from dactylo.introspection import Attention
from dactylo.server.run import serve
from dactylo.spelling.data.cache import Problem
from dactylo.spelling.data.survey import DataSetInfo, Spread
from dactylo.spelling.decoding.options import DecodingOptions
from dactylo.spelling.decoding.vocabulary import Vocabulary
from dactylo.spelling.outputs import to_srt, to_vtt
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import (
    Alternative,
    Character,
    Edit,
    Evaluation,
    Guess,
    LiveText,
    PhraseLength,
    Prediction,
    Transcript,
    Word,
)
from dactylo.spelling.streaming import Stream
from dactylo.spelling.transcriber import Transcriber
from dactylo.tables.options import TableOptions
from dactylo.text.classification import Classification, Influence, ScoredLabel
from dactylo.text.classifier import Classifier
from dactylo.text.decide import DecidingOptions
from dactylo.text.results import (
    Baseline,
    Candidate,
    Comparison,
    Confusion,
    CurvePoint,
    LabelScore,
    LengthScore,
    Mistake,
    ReviewItem,
    ScoreBin,
    TextEvaluation,
    ThresholdCounts,
)
from dactylo.training.config import TrainingArguments
from dactylo.training.results import Epoch, TrainingResult

__all__ = [
    "Alternative",
    "Attention",
    "Baseline",
    "Candidate",
    "Character",
    "Classification",
    "Classifier",
    "Comparison",
    "Confusion",
    "CurvePoint",
    "DactyloError",
    "DataSetInfo",
    "DecidingOptions",
    "DecodingOptions",
    "Distillation",
    "Edit",
    "Ensemble",
    "Epoch",
    "Evaluation",
    "Export",
    "Guess",
    "Influence",
    "LabelScore",
    "Layer",
    "LengthScore",
    "LiveText",
    "Mistake",
    "ModelFigures",
    "ModelInfo",
    "PhraseLength",
    "Prediction",
    "Problem",
    "Replay",
    "ReviewItem",
    "ScoreBin",
    "ScoredLabel",
    "Spread",
    "Stream",
    "TableOptions",
    "TextEvaluation",
    "ThresholdCounts",
    "TrainingArguments",
    "TrainingResult",
    "Transcriber",
    "Transcript",
    "Vocabulary",
    "Word",
    "compare",
    "compose",
    "distill",
    "ensemble",
    "evaluate",
    "export",
    "inspect",
    "inspect_attention",
    "load",
    "load_classifier",
    "load_clip",
    "load_transcriber",
    "review",
    "serve",
    "to_srt",
    "to_vtt",
    "track",
    "train_spelling",
    "train_text",
    "watch",
    "write_transcripts",
]

"""A new family of networks takes its own classes and one line in a table, and no other change."""

import math
from typing import ClassVar, Literal

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import dactylo
from dactylo.introspection import Stage
from dactylo.spelling.data.landmarks import HAND_COLUMNS, POINTS
from dactylo.spelling.decoding.decoder import Decoded, Decoder, Hypothesis
from dactylo.spelling.models import base as spelling
from dactylo.spelling.models import registry as spelling_registry
from dactylo.spelling.models.model import ExportedGraph, SpellingModel
from dactylo.spelling.train.task import SpellingTask, pad_clips
from dactylo.text.models import base as text
from dactylo.text.models import registry as text_registry
from dactylo.text.models.base import Backbone
from dactylo.text.models.model import Encoder
from dactylo.text.models.word_vocabulary import most_common_words, word_tokenizer
from dactylo.training.task import Loss
from tests.helpers import one_hand, refusal, run, write_dataset
from tests.text.helpers import labelled, write_csv

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]


class OneLetterArchitecture(spelling.Architecture):
    """Neither CTC nor an encoder-decoder: a classifier that reads each clip as a single letter."""

    title: ClassVar[str] = "a one-letter model"
    stable_slots: ClassVar[bool] = False  # the network adds up both hands
    kind: Literal["one-letter"] = "one-letter"

    @classmethod
    def presets(cls):
        return {"letter": spelling.Preset(cls(width=32), epochs=40, batch_size=6, lr=0.03)}

    @property
    def columns(self):
        return HAND_COLUMNS

    def why_unlearnable(self, phrase, frames):
        return "with several letters" if len(phrase) > 1 else None

    def stages_of(self, alphabet):
        return [Stage("Perceptron on the mean hand", (len(alphabet),), "layers")]

    def decoder_class(self):
        return OneLetterDecoder

    def torch_classes(self):
        return spelling.TorchClasses(OneLetterModel, OneLetterTask, OneLetterGraph)


class OneLetterDecoder(Decoder):
    def accepts(self, outputs):
        return outputs[0].shape == (len(self.alphabet),)

    def read(self, clip):
        (probabilities,) = self.run(clip)
        best = probabilities.argmax()
        letter, probability = self.alphabet[best], float(probabilities[best])
        character = dactylo.Character(letter, None, None, probability)
        return Decoded([character], [Hypothesis(letter, math.log(probability))])


class OneLetterModel(SpellingModel):
    def __init__(self, architecture, alphabet):
        super().__init__(architecture, alphabet)
        width = architecture.width
        self.layers = nn.Sequential(
            nn.Linear(3 * POINTS, width), nn.Tanh(), nn.Linear(width, len(alphabet))
        )

    def forward(self, columns):
        columns = F.pad(columns, (0, 0, 0, 1))  # so that no frames are one
        points = torch.where(columns.abs() < 10, columns, 0).sum(1).reshape(-1, 3, 2, POINTS).sum(2)
        return self.layers(5 * F.normalize((points - points[..., :1]).flatten(1))).float()


class OneLetterTask(SpellingTask):
    def optimizers(self, lr):
        return [torch.optim.Adam(self.model.parameters(), lr)]

    def collate(self, clips):
        letters = [self.model.alphabet.index(clip.phrase) for clip in clips]
        return pad_clips(clips, HAND_COLUMNS), torch.tensor(letters)

    def loss(self, model, batch):
        columns, letters = batch
        return Loss.of((F.cross_entropy(model(columns), letters, reduction="sum"), len(letters)))

    def transcribe(self, model, clips):
        return [self.model.alphabet[i] for i in model(pad_clips(clips, HAND_COLUMNS)).argmax(1)]


class OneLetterGraph(ExportedGraph):
    output_names = ("probabilities",)

    def forward(self, landmarks):
        return (self.model(landmarks[None])[0].softmax(-1),)

    def decode(self, landmarks):
        best = self.model(landmarks[None]).argmax(-1)
        return best, best >= 0

    def is_near_tie(self, landmarks, text, other, precision):
        return False


class BagOfWordsArchitecture(text.Architecture):
    short_names: ClassVar[tuple[str, ...]] = ("bag",)
    kind: Literal["bag-of-words"] = "bag-of-words"
    vocab_size: int

    @classmethod
    def load_backbone(cls, request):
        words = most_common_words(request.texts, 100)
        config, tokenizer = cls(vocab_size=len(words)), word_tokenizer(words, lowercase=True)
        encoder = config.build_encoder()
        return Backbone("bag", config, encoder, tokenizer, False, lr=0.1, window=32, max_window=32)

    def build_encoder(self):
        return BagOfWords(self.vocab_size)

    def stages_of(self, width, pooling):
        return [Stage("Bag of words", (width,), "")]


class BagOfWords(Encoder):
    width = 16

    def __init__(self, vocab_size):
        super().__init__()
        self.words = nn.Embedding(vocab_size, self.width)

    def forward(self, ids, mask):
        return self.words(ids) * mask[..., None]


def held(letter, seed):
    """A right hand that holds a letter, `[frames, 2, 21, 3]`."""
    hand = one_hand(letter, pace=2, seed=seed)
    hand = hand[len(hand) // 2 :][:8]
    return np.stack([hand, hand * np.nan], axis=1)


def test_a_fingerspelling_family_trains_reads_streams_and_exports(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(spelling_registry.FAMILIES, "one-letter", OneLetterArchitecture)
    clips = [(letter, seed, held(letter, seed)) for letter in "bs" for seed in range(6)]
    data, out = write_dataset(tmp_path / "data", [*clips, ("bs", 1, held("b", 1))]), tmp_path / "m"
    result = run("train", "spelling", data, "--preset", "letter", "--out", out)
    assert result.exit_code == 0, result.output
    assert "skipped 1 clip with several letters" in result.stderr

    model = dactylo.load(out)
    assert [model.transcribe(frames).text for _, _, frames in clips] == [*"bbbbbbssssss"]
    with model.stream() as stream:
        for frame, hands in enumerate(held("s", 1)):
            stream.push(hands, frame / 30)
        assert stream.finish().text == "s"
    assert dactylo.inspect(out).architecture == {"kind": "one-letter", "width": 32}
    assert "Perceptron on the mean hand" in (out / "report.html").read_text("utf-8")
    assert dactylo.export(out, out=tmp_path / "m.tflite", format="tflite").difference == 0
    with pytest.raises(dactylo.DactyloError, match="A one-letter model cannot take"):
        model.vocabulary(["b"])

    monkeypatch.undo()
    assert "its kind is 'one-letter'" in refusal("inspect", out)


def test_a_text_family_trains_classifies_and_exports(tmp_path, monkeypatch):
    monkeypatch.setitem(text_registry.FAMILIES, "bag-of-words", BagOfWordsArchitecture)
    table, out = write_csv(tmp_path / "t.csv", labelled(150)), tmp_path / "m"
    assert run("train", "text", table, "--backbone", "Bag", "--out", out).exit_code == 0
    results = dactylo.load(out).classify(["it was the otter", "a drill"])
    assert [each.label for each in results] == ["animal", "tool"]
    assert "Bag of words" in (out / "report.html").read_text("utf-8")
    assert dactylo.export(out, out=tmp_path / "m.onnx").difference < 1e-4

"""From a data set to a submission, run in the real interpreter."""

import json
import tempfile
import zipfile
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import dactylo
from dactylo.api.load import find_model
from dactylo.exporting.tflite import convert
from dactylo.spelling.alphabet import KAGGLE_ALPHABET
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.hand_slots import assign_slots
from dactylo.spelling.decoding.phrases import PhraseSegmenter
from dactylo.spelling.export import kaggle, tflite
from tests.helpers import (
    TINY_LARGE,
    TINY_SEQ2SEQ,
    refusal,
    run,
    spelled,
    with_body,
    with_preset,
    write_dataset,
)
from tests.traces import real_exporter

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts", "few_scored_clips")]

WORDS = {"abc": "abc", "cab": "c@b", "lac": "l c", "bal": "+4l"}
"""What is shown, and its label: there are no handshapes for symbols."""
CLIPS = [(WORDS[word], seed, spelled(word, 0.25, seed)) for seed in (1, 2) for word in WORDS]
TINY = {"large": TINY_LARGE, "seq2seq": TINY_SEQ2SEQ}
TRACES = {}
EACH_MODEL = pytest.mark.parametrize("model", ["small", *TINY], indirect=True)
EACH_PRECISION = pytest.mark.parametrize("precision", ["fp32", "fp16"])


@cache
def trained(preset, folder):
    valid = write_dataset(folder / "four-words", CLIPS)
    # 300 steps, which is twice what it needs, in few epochs, as each one is scored and saved.
    data = write_dataset(folder / "repeated", CLIPS * 15)
    exporter = real_exporter() if preset == "large" else nullcontext()  # seq2seq's is traced again
    with exporter, with_preset(preset, TINY[preset], epochs=10, batch_size=4, lr=0.01):
        flags = {"preset": preset, "valid": valid, "cache": folder / "clips"}
        return dactylo.train_spelling(data, out=folder / preset, **flags).folder


@pytest.fixture
def model(request, tmp_path_factory, monkeypatch):
    """A model of each preset's kind. Its exports share one graph, which is slow to optimise."""
    preset = request.param

    def traced_once(*arguments, trace=tflite.end_to_end_onnx):
        TRACES[preset] = TRACES.get(preset) or trace(*arguments)
        return TRACES[preset]

    monkeypatch.setattr(tflite, "end_to_end_onnx", traced_once)
    return "builtin" if preset == "small" else trained(preset, tmp_path_factory.getbasetemp())


@cache
def submission(model, precision):
    """The zip's files, its columns, and a function that runs it as the competition does."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "submission.zip")
        result = run("export", model, "--format", "kaggle", "--out", out, "--precision", precision)
        assert result.exit_code == 0, result.output
        with zipfile.ZipFile(out) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    interpreter = Interpreter(model_content=files["model.tflite"])
    runner = interpreter.get_signature_runner("serving_default")

    def read(columns):
        outputs = runner(inputs=columns)["outputs"]
        assert (outputs.dtype, outputs.shape[1]) == (np.float32, 59)
        return "".join(KAGGLE_ALPHABET[index] for index in outputs.argmax(axis=1))

    return files, tuple(json.loads(files["inference_args.json"])["selected_columns"]), read


@EACH_PRECISION
@EACH_MODEL
def test_the_submission_has_two_files_and_only_built_in_operators(model, precision):
    files, _, _ = submission(model, precision)
    assert set(files) == {"model.tflite", "inference_args.json"}
    stored = schema.ModelT.InitFromPackedBuf(files["model.tflite"], 0)
    assert stored.operatorCodes
    assert not any(code.customCode for code in stored.operatorCodes)


@EACH_PRECISION
@EACH_MODEL
def test_it_reads_as_its_source_does_at_any_length(model, precision):
    _, columns, read = submission(model, precision)
    reader, long = dactylo.load(model), np.concatenate([clip[2] for clip in CLIPS] * 4)
    for frames in *(clip[2] for clip in CLIPS), long[:0], long[20:21], long[:128], long[:807]:
        source = reader.transcribe(frames, language="none")
        assert read(Clip(frames).columns(columns)) == source.text
    assert len(long) > 807
    assert read(np.full((50, len(columns)), np.nan, np.float32)) == ""


@EACH_PRECISION
@EACH_MODEL
def test_it_reads_real_clips_as_its_source_does(real, model, precision):
    _, columns, read = submission(model, precision)
    reader, texts = dactylo.load(model), []
    for path in (real / "words/train_landmarks").iterdir():
        table = pq.read_table(path, columns=["sequence_id", *columns])
        ids, *values = (np.asarray(column) for column in table.columns)
        for source in reader.transcribe_all(path, language="none"):
            texts.append((read(np.stack(values, 1)[ids == source.id]), source.text))
    assert len(texts) == 32
    # A model of four words can only guess at these clips, and rounding may tip a near tie.
    allowed = 2 if precision == "fp16" and model != "builtin" else 0
    assert len([pair for pair in texts if pair[0] != pair[1]]) <= allowed


@EACH_MODEL
def test_in_int8_it_still_reads_what_it_learned(model):
    _, columns, read = submission(model, "int8")
    for _, _, frames in CLIPS:
        source = dactylo.load(model).transcribe(frames, language="none")
        assert read(Clip(frames).columns(columns)) == source.text


@EACH_MODEL
def test_the_model_learned_and_reads_hands_alone_as_a_video_gives_them(model):
    decoder = dactylo.load(model)._decoder
    for (label, _, frames), word in zip(CLIPS[: len(WORDS)], WORDS, strict=True):
        recording = PhraseSegmenter(decoder)
        recording.push(assign_slots(frames))
        assert recording.finish().text == (word if model == "builtin" else label)


@EACH_MODEL
def test_a_bare_file_comes_with_its_columns_and_alphabet(model, tmp_path):
    dactylo.export(model, out=tmp_path / "m.tflite", format="tflite")
    described = json.loads((tmp_path / "m.json").read_text())
    runner = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner()
    rows = runner(inputs=with_body(CLIPS[0][2]).columns(tuple(described["selected_columns"])))
    assert "".join(described["alphabet"][index] for index in rows["outputs"].argmax(1)) == "abc"


@pytest.mark.parametrize(
    ("model", "fault"),
    # Only the check of the texts differs between the families.
    [("small", "operator"), ("large", "size"), *((name, "wrong") for name in ["small", *TINY])],
    indirect=["model"],
)
def test_a_failed_export_says_why_and_leaves_no_file(model, tmp_path, monkeypatch, fault):
    if fault == "operator":
        monkeypatch.delitem(convert.OPERATORS, "Softmax")
    elif fault == "wrong":
        monkeypatch.setitem(
            convert.OPERATORS, "LayerNormalization", lambda node: node.emit("NEG", node.x)
        )
    else:
        monkeypatch.setattr(kaggle, "MAX_MODEL_BYTES", 1000)
    message = refusal("export", model, "--format", "kaggle", "--out", tmp_path / "s.zip", notes=1)
    causes = {"operator": "no operator Softmax", "wrong": "not written", "size": "Kaggle takes"}
    assert causes[fault] in message
    assert not [*tmp_path.iterdir()]


def test_an_encoder_decoder_logs_its_accuracy_and_gives_no_times(tmp_path_factory, tmp_path):
    model = trained("seq2seq", tmp_path_factory.getbasetemp())
    last = json.loads((model / "history.jsonl").read_text().splitlines()[-1])
    assert last["validation"].pop("loss") > 0
    assert last["training"] == last["validation"] == {"score": 1, "exact": 1, "top1": 1, "top5": 1}
    reader = dactylo.load(model)
    transcript = reader.transcribe(CLIPS[0][2])
    assert [(each.char, each.start) for each in transcript.characters] == [(c, None) for c in "abc"]
    with pytest.raises(dactylo.DactyloError, match="need times"):
        dactylo.to_vtt(transcript)
    with pytest.raises(dactylo.DactyloError, match="`words`"):
        reader.vocabulary(["cab"])
    smaller = dactylo.export(model, out=tmp_path, precision="int8").path
    assert dactylo.load(smaller).transcribe(CLIPS[0][2]).text == "abc"


def test_an_alphabet_that_kaggle_lacks_is_refused():
    manifest = find_model("builtin").read(SpellingManifest).model_copy(update={"alphabet": "añ"})
    assert kaggle.output_alphabet(manifest) == KAGGLE_ALPHABET + "ñ"
    with pytest.raises(dactylo.DactyloError, match="'ñ'"):
        kaggle.check_alphabet(manifest)

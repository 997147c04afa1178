"""What dactylo parses itself gives a result or a `DactyloError`, whatever it holds."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dactylo
from dactylo import DactyloError
from dactylo.text.models.word_vocabulary import read_vectors
from tests.helpers import spelled

STORED = Path(__file__).with_name("format-1")
PIECES = [
    "cat",
    "Dog",
    " ",
    "\t",
    "\n",
    "\r\n",
    ",",
    "1",
    "-0.5",
    "1e200",
    "1e39",
    "nan",
    "é",
    "\0",
]
FILES = st.binary(max_size=30) | st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode)
VALUES = st.sampled_from(
    [None, True, -1, 0, 2, 10**30, 0.5, 1e308, np.nan, "", "a", "text", [], ["a"], ["a", "a"], {}]
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=300)
@given(FILES | FILES.map(b"cat 1 2\ncat ".__add__) | FILES.map(b"cat ".__add__))
def test_vector_files(scratch, content):
    (scratch / "vectors").write_bytes(content)
    with suppress(DactyloError):
        assert read_vectors(scratch / "vectors", ["<unk>", "cat", "dog"]).isfinite().all()


@given(FILES)
def test_word_lists(reader, scratch, content):
    (scratch / "words").write_bytes(content)
    with suppress(DactyloError):
        assert reader.transcribe(spelled("black"), words=scratch / "words").text == "black"


def use(folder):
    with suppress(DactyloError):
        dactylo.inspect(folder)
    with suppress(DactyloError):
        model = dactylo.load(folder)
        if isinstance(model, dactylo.Classifier):
            scores = model.classify("the saw " * 20)[0].scores
            assert len(scores) == len(model.labels)
            assert all(0 <= score <= 1 for score in scores.values())
        else:
            assert 0 <= model.transcribe(spelled("ab")).confidence <= 1


@settings(max_examples=150)
@given(st.sampled_from(["text", "spelling"]), st.data(), VALUES)
def test_a_manifest_with_any_value_anywhere(scratch, task, data, value):
    folder = shutil.copytree(STORED / task, scratch / task, dirs_exist_ok=True)
    manifest = part = json.loads((folder / "dactylo.json").read_text())
    key = data.draw(st.sampled_from(sorted(manifest)))
    while isinstance(part[key], dict | list) and part[key] and data.draw(st.booleans()):
        part = part[key]
        key = data.draw(st.sampled_from(sorted(part) if isinstance(part, dict) else [0, -1]))
    part[key] = value
    (folder / "dactylo.json").write_text(json.dumps(manifest))
    use(folder)


@given(st.sampled_from(sorted(STORED.glob("[st]*/*"))), st.floats(0, 1), st.binary(max_size=8))
def test_a_model_s_file_cut_short_anywhere(scratch, file, share, end):
    folder = shutil.copytree(file.parent, scratch / file.parent.name, dirs_exist_ok=True)
    content = file.read_bytes()
    (folder / file.name).write_bytes(content[: int(share * len(content))] + end)
    use(folder)

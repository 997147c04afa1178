"""What dactylo parses itself gives a result or a `DactyloError`, whatever it holds.

Either is right for a drawn input, so `usable` is None for those. Each property also has examples
that must be used and that must be refused, so that refusing everything does not pass.
"""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import dactylo
from dactylo import DactyloError
from dactylo.text.models.word_vocabulary import read_vectors
from tests.helpers import spelled

pytestmark = pytest.mark.slow

STORED = Path(__file__).with_name("format-1")
WORDS = ["cat", "Dog", "é", "\0"]
SEPARATORS = [" ", "\t", "\n", "\r\n", ","]
NUMBERS = ["1", "-0.5", "1e200", "1e39", "nan"]
TEXTS = st.lists(st.sampled_from(WORDS + SEPARATORS + NUMBERS)).map("".join)
FILES = st.binary(max_size=30) | TEXTS.map(str.encode)
VALUES = st.sampled_from(
    [None, True, -1, 0, 2, 10**30, 0.5, 1e308, np.nan, "", "a", "text", [], ["a"], ["a", "a"], {}]
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def attempt(call, path, usable):
    """Return what `call` returns, or None if it refuses with a message that names `path`."""
    try:
        result = call()
    except DactyloError as error:
        result, message = None, str(error)
    if result is None:
        assert str(path) in message
        assert usable is not True, message
    else:
        assert usable is not False, f"{path} was not refused"
    return result


@settings(max_examples=300)
@given(FILES | FILES.map(b"cat 1 2\ncat ".__add__) | FILES.map(b"cat ".__add__), st.none())
@example(b"cat 1 2\r\nDog -0.5 1\n", True)
@example(b"cat 1 2\ndog 1e39 1\n", False)
@example(b"\xff\xfe\0", False)
def test_vector_files(scratch, content, usable):
    path = scratch / "vectors"
    path.write_bytes(content)
    vectors = attempt(lambda: read_vectors(path, ["<unk>", "cat", "dog"]), path, usable)
    if vectors is not None:
        assert len(vectors) == 3
        assert vectors.isfinite().all()


@given(FILES, st.none())
@example("cat,Dog\r\né".encode(), True)
@example("é,\n".encode(), True)
@example("ж,\n".encode(), False)
@example(b"", False)
def test_word_lists(reader, scratch, content, usable):
    path = scratch / "words"
    path.write_bytes(content)
    transcript = attempt(lambda: reader.transcribe(spelled("black"), words=path), path, usable)
    if transcript is not None:
        assert transcript.text == "black"


def use(folder, usable):
    """Inspect, load and run a model. `inspect` reads other files, so only a success binds it."""
    attempt(lambda: dactylo.inspect(folder), folder, usable or None)
    model = attempt(lambda: dactylo.load(folder), folder, usable)
    if isinstance(model, dactylo.Classifier):
        scores = model.classify("the saw " * 20)[0].scores
        assert list(scores) == list(model.labels)
        assert 0 <= np.min([*scores.values()]) <= np.max([*scores.values()]) <= 1
    elif model is not None:
        assert 0 <= model.transcribe(spelled("ab")).confidence <= 1


def stored_manifest(task):
    return json.loads((STORED / task / "dactylo.json").read_text())


def key_paths(part):
    """Yield the keys that lead to each value in some JSON. Of a list, only the ends count."""
    if part and isinstance(part, dict | list):
        for key in part if isinstance(part, dict) else (0, -1):
            yield (key,)
            yield from ((key, *rest) for rest in key_paths(part[key]))


PLACES = [
    (task, *keys) for task in ("text", "spelling") for keys in key_paths(stored_manifest(task))
]


@settings(max_examples=150)
@given(st.sampled_from(PLACES), VALUES, st.none())
@example(("text", "thresholds", "1"), 0.5, True)
@example(("text", "labels"), ["a", "a"], False)
@example(("spelling", "training"), {}, True)
@example(("spelling", "alphabet"), "a", False)
def test_a_manifest_with_any_value_anywhere(scratch, place, value, usable):
    task, *parents, key = place
    folder = shutil.copytree(STORED / task, scratch / task, dirs_exist_ok=True)
    manifest = stored_manifest(task)
    reduce(getitem, parents, manifest)[key] = value
    (folder / "dactylo.json").write_text(json.dumps(manifest))
    use(folder, usable)


MODEL_FILES = st.sampled_from(sorted([*STORED.glob("text/*"), *STORED.glob("spelling/*")]))


@given(MODEL_FILES, st.floats(0, 1), st.binary(max_size=8), st.none())
@example(STORED / "text" / "tokenizer.json", 1, b"\n", True)
@example(STORED / "text" / "tokenizer.json", 0.5, b"", False)
@example(STORED / "spelling" / "dactylo.json", 1, b"\n", True)
@example(STORED / "spelling" / "model.onnx", 0.5, b"", False)
def test_a_model_s_file_cut_short_anywhere(scratch, file, share, end, usable):
    folder = shutil.copytree(file.parent, scratch / file.parent.name, dirs_exist_ok=True)
    content = file.read_bytes()
    (folder / file.name).write_bytes(content[: int(share * len(content))] + end)
    use(folder, usable)

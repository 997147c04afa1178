"""A model's results, the model as a function of a pipeline, and the devices that it runs on."""

import copy
import json
import pickle
import shutil
from dataclasses import FrozenInstanceError, asdict, replace

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dactylo
from dactylo import Classification, Classifier, DactyloError
from dactylo.exporting.quantize import quantize
from dactylo.modeldir import ModelFolder
from dactylo.runtime import Session
from dactylo.text import inference
from tests.text.helpers import labelled

TEXTS = ["a pear", None, "the saw " * 600, " ", "a pear", "an otter"]


@pytest.fixture(scope="module")
def model(topics):
    return dactylo.load(topics)


@pytest.mark.parametrize(
    "view",
    [
        lambda result: result,
        lambda result: json.dumps(asdict(result)),
        lambda result: json.dumps(result, default=vars),
        lambda result: vars(pickle.loads(pickle.dumps(result))),
        lambda result: replace(result, label="x"),
        copy.deepcopy,
        repr,
    ],
)
def test_a_result_whose_scores_were_not_read_is_like_any_other(model, view):
    (result,), (read,) = (model.classify(["a pear"], top=1) for _ in range(2))
    scores = dict(zip(model.labels, model.scorer(["a pear"])[0].tolist(), strict=True))
    plain = Classification(
        "Fruit", ("Fruit",), scores["Fruit"], scores, (), read.familiarity, read.top
    )
    assert view(result) == view(plain)
    assert result.scores is result.scores
    assert not hasattr(result, "score")
    with pytest.raises(FrozenInstanceError):
        result.scores = {}


def test_many_texts_on_several_cores_get_what_each_gets_alone(model, monkeypatch):
    monkeypatch.setattr(inference, "available_cores", lambda: 3)
    monkeypatch.setattr(model.scorer, "chunk_size", 100)
    texts = [*TEXTS, *(text for text, _ in labelled(300, seed=5))]
    for text, result in list(zip(texts, model.classify(texts), strict=True))[::4]:
        (alone,) = model.classify([text])
        assert (result.labels, result.scores) == (
            alone.labels,
            pytest.approx(alone.scores, abs=1e-3),
        )


@pytest.mark.parametrize("options", [{}, {"threshold": {"tool": 1}, "reject_unfamiliar": True}])
def test_called_on_arrow_it_adds_the_columns_of_a_file(model, tmp_path, monkeypatch, options):
    monkeypatch.setattr(model.scorer, "chunk_size", 2)
    table = pa.table({"id": pa.array(range(6), pa.int8()), "remark": TEXTS})
    model.write_labelled(table, tmp_path / "out.parquet", **options)
    expected = pq.read_table(tmp_path / "out.parquet")
    assert model(table, **options).equals(expected)
    assert model(table.slice(0, 0), **options).schema == expected.schema
    assert pa.Table.from_batches(model(iter(table.to_batches(4)), **options)).equals(expected)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    assert model(columns, **options).equals(expected)


def test_a_batch_s_cells_never_choose_its_column(model):
    batch = pa.record_batch({"a": ["it was a pear"], "b": ["saw"]})
    with pytest.raises(DactyloError, match="Choose with `text_column`"):
        model(batch)
    (row,) = model(batch, text_column="b", explain=True).to_pylist()
    assert (row["prediction"], row["explanation"].split()[0]) == ("tool", "saw")
    with pytest.raises(DactyloError, match="call classify"):
        model(["a pear"])


def test_several_paths_are_not_taken_for_texts(model, tmp_path):
    with pytest.raises(DactyloError, match="call classify_file"):
        model.classify([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_a_worker_loads_each_model_once(topics, tmp_path):
    manifest = shutil.copytree(topics, tmp_path / "other") / "dactylo.json"
    manifest.write_text(manifest.read_text().replace("Fruit", "Food"))
    one, other = (pickle.dumps(dactylo.load(each)) for each in (topics, manifest.parent))
    first, second, again = map(pickle.loads, [one, other, one])
    assert again.scorer is first.scorer
    assert [each.classify("a pear")[0].label for each in (second, again)] == ["Food", "Fruit"]


def test_a_gpu_gets_large_batches_and_no_integer_product(topics, tmp_path, monkeypatch):
    """The GPU's graph runs on the CPU here."""
    folder = ModelFolder(shutil.copytree(topics, tmp_path / "int8"))
    folder.graph.write_bytes(quantize(folder.graph.read_bytes(), "int8"))
    texts = [text for text, _ in labelled(200, seed=6)]
    expected, operators, sizes = Classifier(folder).scorer(texts), set(), []

    class Gpu(Session):
        def __init__(self, graph, threads, on_cuda):
            assert on_cuda
            operators.update(node.op_type for node in onnx.load_from_string(graph).graph.node)
            super().__init__(graph, threads)

        def run(self, outputs, inputs):
            sizes.append(len(inputs["input_ids"]))
            if sizes[-1] > 200:
                raise RuntimeError("Failed to allocate memory")
            return super().run(outputs, inputs)

    monkeypatch.setattr(inference, "uses_cuda", lambda device: True)
    monkeypatch.setattr(inference, "Session", Gpu)
    scorer = Classifier(folder, "cuda").scorer
    np.testing.assert_allclose(scorer(texts), expected, atol=2e-3)
    assert operators & {"QuantizeLinear", "MatMulInteger"} == {"QuantizeLinear"}
    assert max(sizes) > 100
    with pytest.raises(DactyloError, match=r"The GPU failed \(Failed to allocate"):
        scorer([f"a pear {number}" for number in range(100, 400)])

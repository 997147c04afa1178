"""Folders as format 1 was first written. Never make them again: later releases must open these."""

from pathlib import Path

import pytest
import torch

import dactylo
from dactylo.exporting.parity import check_parity
from dactylo.modeldir import ModelFolder
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.spelling.export.graph import graph_of
from dactylo.spelling.models.model import load_model as spelling_weights
from dactylo.text.models.model import load_model as text_weights
from tests.helpers import spelled, write_dataset
from tests.text.helpers import labelled, write_csv

STORED = Path(__file__).with_name("format-1")


def test_a_text_model_gives_its_scores_from_its_graph_and_its_weights(tmp_path):
    folder = ModelFolder(STORED / "text")
    (result,) = dactylo.load(folder.path).classify("it was the saw")
    assert (result.label, result.confidence) == ("1", pytest.approx(0.9863, abs=0.005))
    ids = torch.tensor([[3, 9, 12, 1]])
    inputs = [{"input_ids": ids, "attention_mask": torch.ones_like(ids)}]
    assert check_parity(text_weights(folder), folder.graph.read_bytes(), inputs, "int8") < 0.05
    table = write_csv(tmp_path / "t.csv", [(t, int(x == "tool")) for t, x in labelled(30, seed=5)])
    assert dactylo.evaluate(folder.path, table, report=tmp_path / "r.html").f1 == 1
    assert 'id="training"' in (tmp_path / "r.html").read_text("utf-8")


def test_a_fingerspelling_model_reads_from_its_graph_and_its_weights(tmp_path):
    folder, frames = ModelFolder(STORED / "spelling"), spelled("cab", 0.4)
    data = write_dataset(tmp_path, [("cab", 1, frames)])
    assert dactylo.evaluate(folder.path, data, report=tmp_path / "r.html").score == 1
    inputs = [{"landmarks": torch.from_numpy(Clip(frames).columns(HAND_COLUMNS))}]
    graph = folder.graph.read_bytes()
    assert check_parity(graph_of(spelling_weights(folder)), graph, inputs) < 1e-3

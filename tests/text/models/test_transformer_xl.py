"""The reference states come from transformers 4.57, by scripts/transformer_xl_reference.py."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from dactylo import DactyloError
from dactylo.text.models.registry import load_backbone
from dactylo.text.models.transformer_xl import model as transformer_xl

REFERENCE = Path(__file__).with_name("xl_reference")


def encoder(folder):
    return load_backbone(str(folder), [], None).encoder.eval()


@pytest.mark.parametrize("name", ["like_wt103", "otherwise"])
def test_states_match_the_reference_with_memory_carried_across_segments(name):
    model, expected = (
        encoder(REFERENCE / name),
        load_file(REFERENCE / name / "expected.safetensors"),
    )
    memories, states = None, []
    for segment in expected["ids"].split(expected["segments"].tolist(), dim=1):
        state, memories = model.segment(segment, memories)
        states.append(state)
    torch.testing.assert_close(torch.cat(states, dim=1), expected["states"], atol=1e-4, rtol=1e-4)


def test_training_by_segments_gives_the_states_of_one_pass(monkeypatch):
    monkeypatch.setattr(transformer_xl, "SEGMENT_LENGTH", 4)
    model, ids = encoder(REFERENCE / "like_wt103"), torch.arange(30).view(2, 15)
    one_pass = model(ids, None)
    model.training = True  # and its dropout stays off
    torch.testing.assert_close(model(ids, None), one_pass)


def test_torch_s_own_weights_file_loads_and_a_pickled_vocabulary_does_not(tmp_path):
    folder = Path(shutil.copytree(REFERENCE / "like_wt103", tmp_path / "xl"))
    expected = encoder(folder).state_dict()
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    torch.testing.assert_close(encoder(folder).state_dict(), expected)
    (folder / "vocab.txt").rename(folder / "vocab.pkl")
    with pytest.raises(DactyloError, match="30 words, one a line"):
        encoder(folder)

"""Training another alphabet from photos."""

import json
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors import safe_open
from safetensors.torch import load, save

import dactylo
from dactylo.spelling.data.splits import hold_out_photos
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES, Handshapes, read_handshapes
from tests.helpers import run
from tests.training.helpers import without_export

RENAMED = {"a": "Ñ", "b": unicodedata.normalize("NFD", "ä"), "l": "ж", "v": "a", "w": "ß", "y": "p"}


def test_two_people_s_photos_teach_an_alphabet_that_reads_a_third_s(
    real, tmp_path, monkeypatch, untraced
):
    monkeypatch.setattr("dactylo.spelling.data.splits._VALIDATION_CLIPS", 24)
    monkeypatch.setattr("dactylo.spelling.train.task._TRAINING_METRIC_CLIPS", 4)
    for old, new in RENAMED.items():
        for photo in (real / "photos" / old).iterdir():
            folder = tmp_path / ("third" if photo.stem == "3" else "photos") / new
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, folder)
    flags = ["--out", tmp_path / "m", "--epochs", 1, "--limit", 200, "--batch-size", 8]
    result = run("train", "spelling", tmp_path / "photos", *flags)
    assert "flatter the model" in result.stderr
    assert set(result.stdout.splitlines()[-1].split()[::2]) == set("ñäжaßp")

    stored = json.loads((tmp_path / "m" / "dactylo.json").read_text(encoding="utf-8"))
    assert (set(stored["alphabet"]), stored.get("language")) == (set(" ñäжaßp"), None)
    scores = dactylo.evaluate(tmp_path / "m", tmp_path / "third").by_character
    assert set(scores) == set("ñäжaßp")
    assert sum(scores.values()) >= 4


def store_as_0_1_0(checkpoint):
    """That release's fingerprint hashed clips from a composer of its own."""
    with safe_open(checkpoint, "pt") as file:
        state = json.loads(file.metadata()["position"])
    architecture = state.pop("identity")["plan"]["architecture"]
    del architecture["dropout"]
    state["fingerprint"] = f"0123abcd {json.dumps(architecture)}"
    checkpoint.write_bytes(save(load(checkpoint.read_bytes()), {"position": json.dumps(state)}))


@pytest.mark.slow
def test_a_run_on_photos_resumes_although_training_s_composer_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("dactylo.spelling.data.splits._VALIDATION_CLIPS", 4)
    monkeypatch.setattr("dactylo.spelling.train.task._TRAINING_METRIC_CLIPS", 2)
    hands = pq.read_table(AVERAGE_HANDSHAPES)
    hands = hands.append_column("tracked_from", pa.repeat("photo", len(hands)))
    pq.write_table(hands, tmp_path / "a.parquet")
    pq.write_table(hands.slice(1), tmp_path / "b.parquet")

    def train(data, **flags):
        options = {"width": 8, "epochs": 1, "limit": 4}
        with without_export() as results:
            dactylo.train_spelling(tmp_path / data, out=tmp_path / "m", **options, **flags)
        return results[0].history

    begun = train("a.parquet")
    store_as_0_1_0(tmp_path / "m" / "checkpoint" / "state.safetensors")
    assert train("a.parquet", resume=True) == begun

    begun = train("a.parquet", overwrite=True)
    monkeypatch.setattr("dactylo.spelling.synth.scenes._CAREFUL_LAXNESS", 0.1)
    assert train("a.parquet", resume=True) == begun
    with pytest.raises(dactylo.DactyloError, match="had other data"):
        train("b.parquet", resume=True)


def photos_of(people, each):
    numbered = iter(range(1000))
    return Handshapes(
        {
            f"person {person}": {c: [np.array(next(numbered)) for _ in range(each)] for c in "añ"}
            for person in range(people)
        }
    )


@pytest.mark.parametrize(
    ("people", "each", "spared"), [(3, 1, 0), (4, 1, 2), (1, 4, 2), (2, 10, 4)]
)
def test_photos_are_held_out_only_if_there_are_enough(people, each, spared):
    parts = hold_out_photos(photos_of(people, each), 0.1, np.random.default_rng(0))
    kept, held = (
        [int(take) for shapes in part.takes.values() for takes in shapes.values() for take in takes]
        if part
        else []
        for part in parts
    )
    assert (len(held), sorted(kept + held)) == (spared, list(range(2 * people * each)))
    assert all(part.characters == "añ" for part in parts if part)


@pytest.mark.parametrize("char", "pgjzo2")
def test_another_alphabet_s_letters_are_varied_alike_whatever_their_names(char):
    ((signer, takes),) = read_handshapes().takes.items()

    def formed(name):
        others = {other: takes[other] for other in "div0"}
        shapes = replace(Handshapes({signer: others | {name: takes[char]}}), is_asl=False)
        rngs = map(np.random.default_rng, range(20))
        return np.concatenate([Hand(shapes, signer, rng, varied=True).form(name) for rng in rngs])

    np.testing.assert_array_equal(formed(char), formed("ñ"))

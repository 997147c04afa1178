import numpy as np
import pytest

from dactylo.api.load import find_model
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import mirrored
from dactylo.spelling.inference import load_decoder
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.harvest import extract_handshapes
from tests.helpers import composer, spelled


def nearest(take):
    (average,) = composer().shapes.takes.values()
    letters = filter(str.isalpha, average)
    return min(letters, key=lambda c: np.abs(average[c][0][0] - take[0])[p.SHAPE].sum())


@pytest.mark.parametrize("view", [np.asarray, mirrored])
def test_each_still_is_its_letter_s_even_where_the_model_reads_another(view):
    # This signer makes a q where others make a y, and an s for l.
    clips = [Clip(view(spelled("bay cw", 0.8)), "baq cw"), Clip(view(spelled("l")), "s")]
    (own,) = extract_handshapes(clips, load_decoder(find_model("builtin"))).takes.values()
    found = {char: {nearest(take) for take in takes} for char, takes in own.items()}
    assert found == {"b": {"b"}, "a": {"a"}, "q": {"y"}, "c": {"c"}, "w": {"w"}, "s": {"l"}}

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dactylo
from tests.helpers import run
from tests.text.helpers import read_csv


@pytest.fixture(scope="module")
def model(topics):
    return dactylo.load(topics)


def test_an_effect_is_the_score_that_is_lost_without_the_word(model):
    (result,) = model.classify("we saw, then so", explain=True)
    assert [each.word for each in result.explanation] == ["we", "saw", "then", "so"]
    without = model.classify(["saw, then so", "we, then so", "we saw, so", "we saw, then"])
    assert [each.effect for each in result.explanation] == pytest.approx(
        [result.confidence - other.scores["tool"] for other in without], abs=1e-5
    )


@given(st.text(min_size=1, max_size=40))
def test_words_are_spans_of_the_text_in_order(model, text):
    words = model.classify(text, explain=True)[0].explanation
    assert bool(words) == bool(text.strip())
    assert all(text[each.start : each.end] == each.word for each in words)
    assert [each.start for each in words] == sorted({each.start for each in words})


def test_chinese_goes_by_character_and_a_long_text_by_runs_of_words(model):
    chinese, long = model.classify(["你好 otter", "so " * 1000], explain=True)
    assert [each.word for each in chinese.explanation] == ["你", "好", "otter"]
    assert [each.word for each in long.explanation] == ["so so so so so"] * 200


def test_the_command_names_the_telling_word_in_each_form(topics, tmp_path):
    arguments = ["classify", topics, "--explain", "--text", "it was a horse today", "--text", " "]
    assert run(*arguments).stdout.startswith("animal\thorse +0.")
    horse, blank = map(json.loads, run(*arguments, "--json").stdout.splitlines())
    strongest = max(horse["explanation"], key=lambda each: each["effect"])
    assert (strongest["word"], strongest["start"], blank["explanation"]) == ("horse", 9, [])
    run(*arguments, "--output", tmp_path / "o.csv")
    assert read_csv(tmp_path / "o.csv")[1][3].startswith("horse +0.")

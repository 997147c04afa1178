"""The options of decoding, through the library and the command."""

import json
import shutil
from itertools import count, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dactylo
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.config import BUILTIN
from dactylo.spelling.data.landmarks import detected, no_hands
from dactylo.spelling.decoding import only_words
from dactylo.spelling.decoding.vocabulary import as_spelled
from tests.helpers import one_hand, refusal, run, spelled, write_dataset

GUESTS = ["José", "O'Brien", "Mary Ann", "Mary", "Joseph", "Łukasz", "Smith, John", "Иван"]


@pytest.mark.parametrize(
    ("phrase", "entry"),
    [
        ("jose", "José"),
        ("obrien", "O'Brien"),
        ("mary ann", "Mary Ann"),
        ("maryann", "Mary Ann"),
        ("mary", "Mary"),
        ("lukasz", "Łukasz"),
        ("smith john", "Smith, John"),
        ("obrian", "O'Brien"),
    ],
)
def test_an_entry_is_matched_as_it_is_spelled_and_returned_as_it_is_listed(reader, phrase, entry):
    result = reader.transcribe(spelled(phrase), words=GUESTS, only_words=True, alternatives=3)
    assert result.text == entry
    assert "".join(each.char for each in result.characters) == entry
    assert all(a.start <= a.end <= b.start for a, b in pairwise(result.characters))
    assert result.alternatives[0] == dactylo.Alternative(entry, result.confidence)
    assert len({each.text for each in result.alternatives} & set(GUESTS)) == 3


@pytest.mark.parametrize("phrase", ["window", "cat", "b", "4711"])
def test_nothing_fits(reader, phrase):
    result = reader.transcribe(spelled(phrase), words=GUESTS, only_words=True)
    assert (result.text, result.confidence) == ("", 0)
    assert result.note == "nothing in the word list fits"


def test_entries_that_are_spelled_alike_share_the_confidence(reader):
    words = ["José", "Jose", "Ann", "Jose\u0301"]
    result = reader.transcribe(spelled("jose"), words=words, only_words=True, alternatives=2)
    assert [each.text for each in result.alternatives] == words[:2]
    assert result.confidence == pytest.approx(0.5, abs=0.05)


def test_each_phrase_of_a_stream_is_one_entry(reader):
    pause = no_hands(70)[:, 0]
    hands = np.concatenate([one_hand("maryann"), pause, one_hand("cat"), pause, one_hand("jose")])
    stream = reader.stream(words=GUESTS, only_words=True, alternatives=2)
    for frame, hand in enumerate(hands):
        stream.push(hand, frame / 30)
    result = stream.finish()
    assert result.text == "Mary Ann José"
    assert [each.text for each in result.alternatives] == ["José", "Joseph"]


def test_a_stream_says_when_nothing_fits(reader):
    stream = reader.stream(words=GUESTS, only_words=True, alternatives=2)
    frames, results = count(), []
    for phrase in "jose", "window", "mary":
        for hand in one_hand(phrase):
            stream.push(hand, next(frames) / 30)
        results.append(stream.finish())
    assert [each.note for each in results] == [None, "nothing in the word list fits", None]
    assert [len(each.alternatives) for each in results] == [2, 0, 2]


def test_an_entry_that_outlasts_a_window_is_still_matched_whole(reader):
    frames = spelled("maria del carmen rodriguez", pace=1.6)
    assert len(frames) > 35 * 30
    words = ["Maria", "Rodriguez", "María del Carmen Rodríguez"]
    assert reader.transcribe(frames, words=words, only_words=True).text == words[-1]


@pytest.mark.parametrize(
    ("listed", "phrase", "entry"),
    [
        ("\ufeffJosé\r\n", "jose", "José"),
        ("=SUM", "sum", "=SUM"),
        ("Mary-Jo", "mary jo", "Mary-Jo"),
    ],
)
def test_marks_are_not_spelled_or_scored(reader, tmp_path, caplog, listed, phrase, entry):
    options = {"words": [listed], "only_words": True}
    assert reader.transcribe(spelled(phrase), **options).text == entry
    assert not caplog.text
    data = write_dataset(tmp_path, [(phrase, 1, spelled(phrase))])
    assert dactylo.evaluate(reader, data, **options).score == 1


@given(st.integers(0, 10**6), st.lists(st.text("abc", min_size=1, max_size=4), min_size=1))
def test_entries_are_scored_as_torch_scores_them(seed, texts):
    alphabet, rng = Alphabet("abc"), np.random.default_rng(seed)
    probs = rng.dirichlet([1] * 4, 9)
    smoothed = torch.tensor(probs + only_words._SMOOTHING).log()
    expected = [
        -torch.ctc_loss(
            smoothed[:, None], torch.tensor([alphabet.classes_of(text)]), [9], [len(text)], 0, 2
        ).item()
        - len(text)
        for text in texts
    ]
    assert only_words._ctc_log_scores(probs, alphabet, texts) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("typed", "alphabet", "expected"),
    [
        ("Zoë", "zoe", "zoe"),
        ("Straße", "a", "strasse"),
        ("N\u0303u", "ñu", "ñu"),
        ("a-b", "a-", "a-b"),
    ],
)
def test_a_word_loses_only_what_the_alphabet_lacks(typed, alphabet, expected):
    assert as_spelled(typed, alphabet) == expected


def test_alternatives_are_ranked_and_change_nothing_else(reader):
    clip = spelled("marsh runner", pace=0.16, seed=3)
    plain, listed = reader.transcribe(clip), reader.transcribe(clip, alternatives=5)
    assert (listed.text, listed.confidence, plain.alternatives) == (
        plain.text,
        plain.confidence,
        (),
    )
    confidences = [each.confidence for each in listed.alternatives]
    assert confidences == sorted(confidences, reverse=True)
    assert sum(confidences) <= 1.001
    assert listed.alternatives[0].text == plain.text
    assert len({each.text for each in listed.alternatives}) == 5


def test_each_word_has_readings_that_the_likeliest_texts_lack(reader):
    clip = spelled("the old band plays every night", pace=0.2)
    result = reader.transcribe(clip, alternatives=5)
    assert [word.readings[0] for word in result.words] == result.text.split()
    assert {len(set(word.readings)) for word in result.words} == {5}
    assert "bands" in result.words[2].readings
    assert not any("bands" in each.text for each in result.alternatives)
    assert not any(word.readings for word in reader.transcribe(clip).words)


def test_a_stream_searches_its_words_only_while_the_hand_is_lowered(reader):
    stream, frames = reader.stream(alternatives=3), count()

    def readings_after(hands):
        for hand in hands:
            stream.push(hand, next(frames) / 30)
        return {word.text: len(word.readings) for word in stream.read().words}

    cab, lady = (hands[detected(hands)] for hands in map(one_hand, ["cab", "lady"]))
    assert readings_after(cab) == {"cab": 0}
    assert readings_after([None] * 30) == {"cab": 3}
    assert readings_after(lady) == {"cab": 3, "lady": 0}
    assert readings_after([None] * 70) == {"cab": 3, "lady": 3}


def test_a_stream_offers_the_readings_of_its_last_word(reader):
    stream = reader.stream(alternatives=3)
    for frame, hand in enumerate(one_hand("black bird", pace=0.2)):  # quick, so in some doubt
        stream.push(hand, frame / 30)
    for result in stream.read(), stream.finish():
        assert (result.text, result.alternatives[0].text) == ("black bird", "bird")
        assert len(result.alternatives) == 3


def test_only_a_folder_that_names_a_language_reads_with_its_prior(reader, tmp_path):
    folder = shutil.copytree(BUILTIN, tmp_path / "m")
    manifest = json.loads((folder / "dactylo.json").read_text("utf-8"))
    assert manifest.pop("language") == "en"
    (folder / "dactylo.json").write_text(json.dumps(manifest), "utf-8")
    older, clip = dactylo.load(folder), spelled("morning", pace=0.16)
    assert older.transcribe(clip) == reader.transcribe(clip, language="None")
    assert older.transcribe(clip, language="en") == reader.transcribe(clip)
    assert older.transcribe(clip).confidence < reader.transcribe(clip).confidence


@pytest.mark.parametrize("language", ["en", "none"])
@pytest.mark.parametrize("spelled_as", ["wolf", "60l9"])
def test_shapes_that_letters_and_digits_share_are_read_as_the_user_says(
    reader, spelled_as, language
):
    def read(text, characters):
        return reader.transcribe(spelled(text), characters=characters, language=language)

    letters = read(spelled_as, "letters")
    assert letters.text == "wolf"
    assert all(each.confidence > 0.8 and each.end - each.start > 0.1 for each in letters.characters)
    assert read(spelled_as.replace("l", "v"), "Digits").text == "6029"


@settings(max_examples=10)
@given(
    st.text("ab01 ", min_size=1, max_size=5).filter(str.strip),
    st.sampled_from(["letters", "digits"]),
)
def test_nothing_but_the_chosen_characters_is_read_from_a_clip_or_a_stream(
    reader, text, characters
):
    options, hands = {"characters": characters, "alternatives": 5}, one_hand(text)
    stream = reader.stream(**options)
    for frame, hand in enumerate(hands):
        stream.push(hand, frame / 30)
    for result in reader.transcribe(hands, **options), stream.read(), stream.finish():
        texts = [each.text for each in (result, *result.alternatives)]
        texts += [text for word in result.words for text in word.readings]
        read = "".join(texts).replace(" ", "")
        assert read.isalpha() if characters == "letters" else read.isdigit()


def test_the_commands_take_the_characters(tmp_path):
    data = write_dataset(tmp_path, [("260", 1, spelled("vwo"))])
    assert run("transcribe", data, "--characters", "letters").stdout == "vwo\n"
    assert run("transcribe", data, "--characters", "digits").stdout == "260\n"
    scored = run("evaluate", "builtin", data, "--characters", "digits", "--json")
    assert json.loads(scored.stdout)["score"] == 1


def test_the_commands_take_the_options(tmp_path):
    data = write_dataset(tmp_path / "data", [("obrien", 1, spelled("obrien"))])
    (tmp_path / "guests.txt").write_text("\r\n".join(GUESTS[:3]), "utf-8-sig", newline="")
    flags = ["--words", tmp_path / "guests.txt", "--only-words"]
    assert run("transcribe", data, *flags).stdout == "O'Brien\n"
    assert run("transcribe", data, *flags, "--alternatives", 1).stdout == "O'Brien\tO'Brien 1.00\n"
    assert json.loads(run("evaluate", "builtin", data, *flags, "--json").stdout)["score"] == 1
    assert "alternatives" not in json.loads(run("transcribe", data, "--json").stdout)
    listed = json.loads(run("transcribe", data, *flags, "--json", "--alternatives", 2).stdout)
    assert [set(each) for each in listed["alternatives"]] == [{"text", "confidence"}] * 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--only-words", "Give one with --words"),
        ("--language fr", "Choose from: en, none"),
        ("--characters vowels", "This model reads: letters, digits, all"),
        ("--alternatives 21", "from 0 to 20"),
        ("--alternatives -1", "from 0 to 20"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, flags, cause):
    data = write_dataset(tmp_path, [("a", 1, spelled("a"))])
    assert cause in refusal("transcribe", data, *flags.split())

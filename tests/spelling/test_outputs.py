import math

from dactylo import Character, Transcript, Word, to_srt, to_vtt
from dactylo.spelling.results import words_of


def transcript(*timed):
    characters = [
        Character(char, start + i / 2, start + (i + 1) / 2, 1)
        for start, text in timed
        for i, char in enumerate(text)
    ]
    return Transcript(None, None, "".join(text for _, text in timed), 1, tuple(characters))


def test_a_word_has_its_letters_times_and_loses_confidence_to_other_readings():
    letters = [("h", 1, 2, 0.5), ("i", 2, 3, 0.8), (" ", 3, 4, 0.1), ("a", 5, 6, 0.9)]
    result = Transcript(None, None, "hi a", 1, tuple(Character(*each) for each in letters))
    assert result.words == (Word("hi", 1, 3, 0.65), Word("a", 5, 6, 0.9))
    readings = [("hi a", -800 + math.log(3)), ("hi at", -800)]
    assert [each.confidence for each in words_of(result.characters, readings)] == [0.65, 0.675]


def test_cues_break_at_pauses_and_markup_stays_text():
    assert to_vtt(transcript((1, "hi bo "), (3661, "<b>&-->"))) == (
        "WEBVTT\n\n"
        "00:00:01.000 --> 00:00:04.200\nhi bo\n\n"
        "01:01:01.000 --> 01:01:05.200\n&lt;b&gt;&amp;--&gt;\n"
    )


def test_long_text_is_cut_into_lines_that_do_not_overlap():
    cues = [block.splitlines() for block in to_vtt(transcript((0, "word " * 20))).split("\n\n")[1:]]
    assert [len(text) for _, text in cues] == [39, 39, 19]
    assert cues[0][0].split(" --> ")[1] == cues[1][0].split(" --> ")[0]


def test_no_text_is_a_valid_empty_file():
    assert to_vtt(transcript()) == "WEBVTT\n"
    assert to_srt(transcript()) == ""


def test_srt_has_numbered_cues_and_no_markup():
    assert to_srt(transcript((1, "hi "), (61, "<b>{-->"))).replace("\N{WORD JOINER}", "|") == (
        "1\n00:00:01,000 --> 00:00:02,700\nhi\n\n2\n00:01:01,000 --> 00:01:05,200\n<|b>{|-|->\n\n"
    )

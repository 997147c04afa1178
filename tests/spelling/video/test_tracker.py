import numpy as np
import pytest

import dactylo
from tests.helpers import grey, pictures, run, write_video
from tests.spelling.video.drawn import draw


@pytest.fixture
def empty(tmp_path):
    return write_video(tmp_path / "empty.mp4", grey(10))


def test_a_video_without_a_hand_is_empty_text_and_a_note(empty):
    result = run("transcribe", empty)
    assert (result.exit_code, result.stdout) == (0, "\n")
    assert "no hand was found" in result.stderr


def test_the_real_videos_are_read(reader, real):
    assert dactylo.evaluate(reader, real / "videos").score >= 0.8


def test_a_real_video_reads_the_same_mirrored_sideways_and_at_60_fps(reader, real, tmp_path):
    original = [picture.rgb() for picture in pictures(real / "videos" / "clip6.mp4")]
    copies = [
        write_video(tmp_path / "mirrored.avi", [each[:, ::-1] for each in original]),
        write_video(tmp_path / "phone.mov", [np.rot90(each) for each in original], rotation=-90),
        write_video(tmp_path / "untagged.mp4", [np.rot90(each) for each in original]),
        write_video(tmp_path / "fast.mp4", [each for each in original for _ in range(2)], fps=60),
    ]
    assert [reader.transcribe(copy).text for copy in copies] == ["bear"] * 4


def test_joined_recordings_are_two_phrases_with_a_player_s_times(reader, real, tmp_path):
    original = [picture.rgb()[::2, ::2] for picture in pictures(real / "videos" / "clip6.mp4")]
    # The hand is up at both ends, so only the new clock parts the words.
    part = write_video(
        tmp_path / "a.ts", [each[:, :638] for each in original[:42]], codec="mpeg2video"
    )
    part.write_bytes(2 * part.read_bytes())
    result = reader.transcribe(part)
    assert (result.text, result.note) == ("bear bear", None)
    assert result.characters[5].start == pytest.approx(42 / 30, abs=0.15)


def test_a_video_of_few_pictures_a_second_gets_a_note(tmp_path):
    video = write_video(tmp_path / "slow.mp4", [draw((320 + 300j, 0))] * 5, fps=6)
    assert "slow.mp4: at 6 frames a second" in run("transcribe", video).stderr


def test_a_lowered_hand_is_tracked_half_as_often_as_one_that_moves_above_it(reader):
    with reader.stream() as stream:
        scenes = ([(150 + 290j - 7j * at, 0), (440 + 290j + 4j * at, 0)] for at in range(17))
        hands = [stream.push_picture(draw(*each), at / 30) for at, each in enumerate(scenes)]
    upper, lower = np.diff(hands[-5:], axis=0).any(axis=(2, 3)).T.tolist()
    assert (upper, lower) == ([True] * 4, [False, True] * 2)


def test_a_video_of_one_picture_is_read_as_a_held_letter(reader, tmp_path):
    assert reader.transcribe(write_video(tmp_path / "a.mp4", [draw((320 + 290j, 0))])).text == "5"

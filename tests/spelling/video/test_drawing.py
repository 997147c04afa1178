"""`--output x.mp4`: the hands and the text, on the video with its sound or on a backdrop."""

from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest
from PIL import Image

import dactylo
from dactylo.spelling.video.landmarker import Landmarker
from tests.helpers import grey, pictures, run, spelled, write_dataset, write_video
from tests.spelling.video.drawn import draw


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def has_bones(rgb):
    return (rgb[..., 2].astype(int) - rgb[..., 0] > 100).sum() > 300


def test_an_mp4_has_the_video_s_times_with_the_hand_and_then_the_text():
    picture, times = draw((320 + 250j, 0)), [0, 0.1, 0.5, 0.6]
    video = write_video(Path("a.mp4"), [picture] * 4, times=times)
    spelling = dactylo.Transcript(str(video), None, "ñ", 1, (dactylo.Character("ñ", 0.4, 0.6, 1),))
    (copy,) = dactylo.write_transcripts(spelling, "{name} read.mp4")
    drawn = [(each.seconds, each.rgb()) for each in pictures(copy)]
    assert [seconds for seconds, _ in drawn] == pytest.approx(times, abs=0.002)
    assert all(has_bones(rgb) for _, rgb in drawn)
    assert [(rgb[315:].max(-1) < 90).sum() > 200 for _, rgb in drawn] == [False, False, True, True]


def test_a_video_is_tracked_once(reader):
    write_video(Path("a.mp4"), [draw()] * 2 + [draw((320 + 250j, 0))] * 2, fps=10)
    with patch.object(Landmarker, "find", autospec=True, side_effect=Landmarker.find) as find:
        run("transcribe", "a.mp4", "--output", "b.mp4")
        dactylo.write_transcripts(reader.transcribe("a.mp4"), "c.mp4")
    assert find.call_count == 2 * 4
    for copy in Path("b.mp4"), Path("c.mp4"):
        assert [has_bones(each.rgb()) for each in pictures(copy)] == [False, False, True, True]


def test_a_photo_of_odd_size_becomes_a_second_of_video():
    Image.fromarray(draw((320 + 250j, 0))[:359, :639]).save("a.png")
    assert run("transcribe", "a.png", "--output", "a.mp4").stdout == "5\n"
    assert [has_bones(each.rgb()) for each in pictures(Path("a.mp4"))] == [True] * 30


@pytest.mark.parametrize("unit", [1, 500])
def test_landmarks_in_any_unit_are_drawn_at_their_rate(unit):
    np.save("a.npy", frames := spelled("by")[::2] * unit)
    assert run("transcribe", "a.npy", "--fps", 15, "--output", "a.mp4").stdout == "by\n"
    drawn = [each.rgb() for each in pictures(Path("a.mp4"))]
    assert len(drawn) == 2 * len(frames)
    assert has_bones(drawn[len(frames)])
    assert [(each[560:].min(-1) > 200).sum() > 100 for each in (drawn[0], drawn[-1])] == [0, 1]


def test_a_clip_without_frames_is_drawn_and_one_without_kept_hands_is_refused(reader):
    dactylo.write_transcripts(reader.transcribe([]), "empty.mp4")
    data = write_dataset(Path("data"), [("", 1, spelled("b"))])
    with pytest.raises(dactylo.DactyloError, match="keep_hands=True"):
        dactylo.write_transcripts(reader.transcribe_all(data), "a.mp4")
    dactylo.write_transcripts(reader.transcribe_all(data, keep_hands=True), "a.mp4")


def with_beep(name, codec, rate, layout, start):
    """Write two seconds of video, whose sound begins at `start` and beeps from 1 to 1.5 s."""
    with av.open(name, "w") as container:
        video = container.add_stream("mpeg4", 5, width=64, height=48)
        audio = container.add_stream(codec, rate, layout=layout)
        times = np.arange(start * rate, 2 * rate) / rate
        beep = np.sin(2 * np.pi * 440 * times) * (abs(times - 1.25) < 0.25) / 2
        sound = av.AudioFrame.from_ndarray(np.float32([beep]), "fltp", "mono")
        sound.sample_rate, sound.pts = rate, round(start * rate)
        packets = [*audio.encode(sound), *audio.encode()]
        for number, rgb in enumerate(grey(10)):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts = number
            packets += video.encode(frame)
        container.mux(sorted([*packets, *video.encode()], key=lambda p: p.pts * p.time_base))
    return Path(name)


def beeps_of(path):
    """The times at which the sound becomes loud, and quiet again."""
    with av.open(path) as container:
        frames = [(f.time, f.to_ndarray().std() > 0.1) for f in container.decode(audio=0)]
    times, is_loud = np.array(frames).T
    return times[1:][np.diff(is_loud) != 0].tolist()


@pytest.mark.parametrize(
    "source",
    [
        ("a.mp4", "aac", 44_100, "stereo", 0),
        ("a.mkv", "libopus", 48_000, "mono", 0.5),
        ("a.avi", "pcm_s16le", 8000, "mono", 0),
        ("a.mov", "ac3", 48_000, "5.1", 0),
    ],
)
def test_the_sound_is_kept_in_time(source):
    run("transcribe", with_beep(*source), "--output", "copy.mp4")
    assert beeps_of("copy.mp4") == pytest.approx([1, 1.5], abs=0.06)


def test_joined_recordings_keep_the_sound_of_each():
    parts = [with_beep("a.ts", "mp2", rate, "stereo", 0).read_bytes() for rate in (44_100, 32_000)]
    Path("a.ts").write_bytes(b"".join(parts))
    run("transcribe", "a.ts", "--output", "copy.mp4")
    assert beeps_of("copy.mp4") == pytest.approx([1, 1.5, 3, 3.5], abs=0.1)

"""Files and stretches are tracked side by side, and give what one pass gives."""

import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import Image

import dactylo
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.video import tracking
from dactylo.spelling.video.landmarker import NO_HANDS, Landmarker
from dactylo.spelling.video.tracking import Footage, track_one
from tests.helpers import grey, one_hand, pictures, refusal, run, write_video
from tests.spelling.video.drawn import draw

HAND = one_hand("b")[len(one_hand("b")) // 2]
HIDDEN, FIST, OPEN = 20, 100, 180
"""The brightness of a picture with no hand, one that can only be followed, and any other."""


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tracking, "_STRETCH_SECONDS", (0.3, 0.3))


@pytest.fixture
def toy(monkeypatch):
    """A quick landmarker, whose hand depends on the picture and a little on the last hand."""

    def find(rgb, last, *_):
        if rgb.mean() < (FIST if len(last) else OPEN) - 20:
            return NO_HANDS
        shift = rgb.mean() + (100 * (last[0, 0, 0] - HAND[0, 0]) / 3 if len(last) else 0)
        return HAND[None] + np.float32(round(shift) / 100)

    landmarker = Mock(find=Mock(side_effect=find))
    monkeypatch.setattr(tracking, "Landmarker", lambda _: landmarker)
    return landmarker.find


def on_cores(monkeypatch, cores):
    monkeypatch.setattr(tracking, "available_cores", lambda: cores)


def frames_on(monkeypatch, cores, path):
    on_cores(monkeypatch, cores)
    with track_one(Footage(path)) as video:
        return video.all_frames()


def shades(levels):
    return [np.full((48, 64, 3), level + at % 7, np.uint8) for at, level in enumerate(levels)]


FORMATS = [
    ("a.mp4", "h264", {}),
    ("open.mp4", "h264", {"x264-params": "open-gop=1"}),
    ("a.mkv", "h264", {}),
    ("a.webm", "libvpx", {"deadline": "realtime"}),
    ("a.ts", "h264", {}),
    ("a.mpg", "mpeg2video", {}),
    ("a.avi", "mpeg4", {}),
    ("b.avi", "mpeg4", {"bf": "2"}),
    ("c.avi", "h264", {}),
]


@pytest.mark.parametrize(("name", "codec", "options"), FORMATS)
@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example([(OPEN, 5), (FIST, 40), (HIDDEN, 15), (OPEN, 20)], 30)
@given(
    st.lists(
        st.tuples(st.sampled_from([HIDDEN, FIST, OPEN]), st.integers(5, 30)), min_size=3, max_size=6
    ),
    st.sampled_from([25, 30, 60]),
)
def test_stretches_give_exactly_one_pass(toy, monkeypatch, name, codec, options, scenes, fps):
    levels = [level for level, length in scenes for _ in range(length)]
    video = write_video(Path(name), shades(levels), fps, codec, g="10", **options)
    np.testing.assert_array_equal(*(frames_on(monkeypatch, cores, video) for cores in (1, 3)))


def test_joined_recordings_with_one_clock_are_not_mixed_up(toy, monkeypatch):
    parts = [
        write_video(
            Path("a.ts"), shades([HIDDEN] * 35 + [last] * 25), codec="h264", g="10"
        ).read_bytes()
        for last in (HIDDEN, OPEN)
    ]
    Path("a.ts").write_bytes(b"".join(parts))
    np.testing.assert_array_equal(*(frames_on(monkeypatch, n, Path("a.ts")) for n in (1, 3)))


def test_real_models_soon_agree_so_that_threads_do_the_work(monkeypatch):
    shown = [draw((200 + 6 * at + 290j, at / 100)) for at in range(45)]
    video, threads, find = write_video(Path("a.mp4"), shown, g="15"), [], Landmarker.find
    alone = frames_on(monkeypatch, 1, video)
    monkeypatch.setattr(
        Landmarker,
        "find",
        lambda *given: threads.append(threading.current_thread()) or find(*given),
    )
    np.testing.assert_array_equal(frames_on(monkeypatch, 2, video), alone)
    assert len(set(threads) - {threading.main_thread()}) == 3
    assert threads.count(threading.main_thread()) < 20


@pytest.mark.parametrize(
    "command",
    [
        "transcribe a.mp4 b.mp4",
        "transcribe .",
        "track a.mp4 b.mp4 --out out",
        "evaluate builtin train.csv",
        "inspect train.csv",
    ],
)
def test_files_are_tracked_at_the_same_time(toy, monkeypatch, command):
    on_cores(monkeypatch, 2)
    for name in "a.mp4", "b.mp4":
        write_video(Path(name), grey(2))
    if "train.csv" in command:
        Path("train.csv").write_text("path,phrase\na.mp4,a\nb.mp4,b\n")
    both = threading.Barrier(2, timeout=30)
    toy.side_effect = lambda *_: [NO_HANDS, both.wait()][0]
    assert run(*command.split()).exit_code == 0
    assert toy.called


def test_only_a_little_is_tracked_ahead_of_the_reader(toy, monkeypatch):
    on_cores(monkeypatch, 2)
    monkeypatch.setattr(tracking, "_MAX_PICTURES_AHEAD", 8)
    for key_frames in "10", "600":
        toy.reset_mock()
        video = write_video(Path("a.mp4"), shades([OPEN] * 300), g=key_frames)
        with track_one(Footage(video)):
            for thread in threading.enumerate():
                if thread.name.endswith("(_work)"):
                    thread.join()
        assert 0 < toy.call_count <= 4 * 8
        assert len(frames_on(monkeypatch, 2, video)) >= 299


ENDLESS = """
import signal, sys, time, dactylo
from dactylo.spelling.video import landmarker, tracking
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
tracking.available_cores, find = lambda: 2, landmarker.Landmarker.find
def slowly(self, rgb, *more):
    if rgb.any():
        print("tracking", flush=True)
        time.sleep(0.2)
    return find(self, rgb, *more)
landmarker.Landmarker.find = slowly
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signal")
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("import dactylo.__main__", 130),
        ("left = dactylo.load('builtin').transcribe_all(sys.argv[2:]); next(left)", 0),
    ],
)
def test_ctrl_c_and_the_program_s_end_stop_the_threads(script, status):
    write_video(Path("a.mp4"), [grey(1)[0] * 0] * 2)
    write_video(Path("b.mp4"), grey(900), g="300")
    command = [sys.executable, "-c", ENDLESS + script, "transcribe", "a.mp4", "b.mp4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        next(line for line in process.stdout if b"tracking" in line)
        if status:
            process.send_signal(signal.SIGINT)
        printed, errors = process.communicate(timeout=60)
    assert (process.returncode, b"Traceback" in errors) == (status, False)
    assert printed.count(b"tracking") < 100  # of 450


def test_a_row_may_name_a_folder_of_numbered_frames(toy, monkeypatch):
    on_cores(monkeypatch, 2)
    Path("clip.1").mkdir()
    for number, rgb in enumerate(shades([HIDDEN] * 9 + [OPEN] * 7), 1):
        Image.fromarray(rgb).save(f"clip.1/frame{number}.png")
    Path("clip.1/boxes.txt").touch()
    Path("train.csv").write_text("path,phrase,fps\nclip.1,b,15\n")
    ((_, clip),) = read_clips(read_entries(dactylo.track("train.csv", out="out")))
    assert np.isfinite(clip.frames).any(axis=(1, 2, 3)).tolist() == [False] * 18 + [True] * 13
    run("transcribe", "train.csv", "--output", "a.mp4")
    assert [each.seconds for each in pictures(Path("a.mp4"))] == pytest.approx(np.arange(16) / 15)

    assert dactylo.inspect("train.csv").frames.most == 31
    toy.reset_mock()
    assert (dactylo.inspect("train.csv").frames.most, toy.called) == (31, False)
    Path("clip.1/frame16.png").unlink()
    assert dactylo.inspect("train.csv").frames.most == 29
    Path("train.csv").write_text("path,phrase,fps\nclip.1,b,30\n")
    assert dactylo.inspect("train.csv").frames.most == 15

    Path("clip.1/frame12.png").write_text("junk")
    assert "frame12.png is not a whole photo" in refusal("transcribe", "train.csv")
    Path("train.csv").write_text("path\nout\n")
    assert "out is a folder without frames" in refusal("transcribe", "train.csv")

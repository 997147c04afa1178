"""Drives the live page, with composed hands in place of the tracker's."""

import json
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import expect

from tests.helpers import take_of

SITE = "some one/ünder here"
"""A path that needs escaping."""
CAMERA = ("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream")
STILL_CAMERA = (CAMERA[0], f"{CAMERA[1]}=fps=1")
COMPOSED = Path(__file__).with_name("composed.js")
PAUSE = [[]] * 23
"""A little over two seconds without a hand. The stand-in camera has ten frames a second."""

expect.set_options(timeout=60_000)


def opened(chromium, url, *flags, composed=True, **context):
    # Drawing a camera's pictures and copying the site for offline use are most of a page's work.
    flags = flags or (STILL_CAMERA if composed else CAMERA)
    watched = chromium(*flags, service_workers="block", **context)
    if composed:
        watched.page.add_init_script(path=COMPOSED)
    watched.page.goto(url)
    expect(watched.page.locator("#reader")).to_be_visible()
    return watched


def frames_of(phrase, seed=0):
    """The frames that spell a phrase, up to the last that has a hand."""
    frames = [hands.tolist() for hands, _ in take_of(phrase, seed)[::3]]
    return frames[: max(at for at, hands in enumerate(frames) if hands) + 1]


def held(letter, seconds):
    frames = [hands for hands in frames_of(letter) if hands]
    return [frames[len(frames) // 2]] * round(10 * seconds)


def steps_of(*parts, fps=10):
    """Time frames for `show` of composed.js. Of those without a hand, every third is enough."""
    frames, steps, count = [frame for part in parts for frame in part], [], 0
    for at, hands in enumerate(frames):
        count += 1
        if count == 3 or at == 0 or frames[at - 1 : at + 2] != [[]] * 3:
            steps.append({"hands": hands, "milliseconds": 1000 * count / fps})
            count = 0
    return json.dumps(steps)


def show(page, *parts, fps=10):
    """Show frames to the camera, and wait until the last is tracked. Time then stands still."""
    page.evaluate("steps => show(JSON.parse(steps))", steps_of(*parts, fps=fps))


def spell(page, phrase):
    show(page, frames_of(phrase), PAUSE)


def as_camera(video, path, fps):
    """Return the flag that has Chromium's camera play a video in a loop, with a pause after it."""
    with av.open(video) as source, av.open(path, "w") as out:
        frames = [frame.reformat(640, 360, "yuv420p") for frame in source.decode(video=0)]
        stream = out.add_stream("rawvideo", fps, width=640, height=360, pix_fmt="yuv420p")
        blank = av.VideoFrame.from_ndarray(np.zeros((360, 640, 3), np.uint8))
        for number, frame in enumerate([*frames, *[blank] * 3 * fps]):
            frame.pts, frame.time_base = number, 1 / stream.codec_context.framerate
            out.mux(stream.encode(frame))
    return f"--use-file-for-fake-video-capture={path}"

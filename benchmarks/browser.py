"""Measures exported sites in Chromium: their size, frame rate and agreement with Python."""

import argparse
import gzip
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from measure import heading, row, seconds, spread, texts_in
from playwright.sync_api import Page, Playwright, sync_playwright

import dactylo

WINDOW_SECONDS = 12
ROUNDS = 7
"""More than other benchmarks have, as each round is short and noisy."""

# MediaPipe as its own guide uses it: on the page's thread, for each new picture of the camera.
BARE = """async ([numHands, seconds]) => {
  const { HandLandmarker } = await import("./builtin/vendor/mediapipe.js");
  const files = {
    wasmLoaderPath: "builtin/vendor/mediapipe-wasm.js",
    wasmBinaryPath: "builtin/vendor/mediapipe.wasm",
  };
  const baseOptions = { modelAssetPath: "builtin/vendor/hand_landmarker.task" };
  const options = { baseOptions, numHands, runningMode: "VIDEO" };
  const tracker = await HandLandmarker.createFromOptions(files, options);
  const video = document.querySelector("video");
  video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
  await video.play();
  const times = [];
  do {
    const now = await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    tracker.detectForVideo(video, now);
    times.push(performance.now());
  } while (times.at(-1) - times[0] < 1000 * (seconds + 2));
  return times;
}"""

# The whole page, in Spell mode. Only pictures that were really tracked count.
COUNT_TRACKED = """
window.times = [];
window.Worker = class extends Worker {
  constructor(url, options) {
    super(url, options);
    if (options.name !== "tracker") return;
    this.addEventListener("message", ({ data }) => data.value && times.push(performance.now()));
  }
};"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def write_camera(videos: list[Path], path: Path) -> None:
    """Join videos into a file that Chromium plays as a camera of 640 by 480 at 30 fps."""
    with av.open(path, "w") as out:
        stream, number = out.add_stream("rawvideo", 30, width=640, height=480, pix_fmt="yuv420p"), 0
        for video in videos:
            with av.open(video) as source:
                for picture in source.decode(video=0):
                    frame = picture.reformat(640, 480, "yuv420p")
                    frame.pts, frame.time_base = number, 1 / stream.codec_context.framerate
                    out.mux(stream.encode(frame))
                    number += 1


def new_page(playwright: Playwright, *flags: str) -> Page:
    flags += ("--enable-unsafe-swiftshader", "--use-fake-ui-for-media-stream")
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=flags
    ).new_page()


def frame_rate(playwright: Playwright, url: str, camera: Path, bare_hands: int | None) -> float:
    """Return the pictures tracked a second, by the page or by a bare tracker of so many hands."""
    page = new_page(
        playwright,
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera}",
    )
    if bare_hands:
        page.goto(url)
        times = page.evaluate(BARE, [bare_hands, WINDOW_SECONDS])
    else:
        page.add_init_script(COUNT_TRACKED)
        page.goto(f"{url}/builtin/")
        page.wait_for_function("times.length", polling=200)
        page.wait_for_timeout(1000 * (WINDOW_SECONDS + 2))
        times = page.evaluate("times")
        assert page.locator("#text").input_value(), "the page read nothing"
    page.context.browser.close()
    warm = [each for each in times if each > times[0] + 2000]
    return 1000 * (len(warm) - 1) / (warm[-1] - warm[0])


def print_frame_rates(playwright: Playwright, url: str, camera: Path) -> None:
    names = {None: "The page", 2: "MediaPipe for two hands", 1: "MediaPipe for one hand"}
    rounds = [
        {hands: frame_rate(playwright, url, camera, hands) for hands in names}
        for _ in range(ROUNDS)
    ]
    heading("Tracking", "Frames a second", "The page's rate as a share of it")
    for hands, name in names.items():
        shares = spread([each[None] / each[hands] for each in rounds]) if hands else ""
        row(name, spread([each[hands] for each in rounds], 1), shares)


def print_sizes(sites: list[Path]) -> None:
    heading("Site", "MB", "MB with gzip")
    for site in sites:
        files = [path.read_bytes() for path in site.rglob("*") if path.is_file()]
        sizes = sum(map(len, files)), sum(len(gzip.compress(each, 6)) for each in files)
        row(site.name, *(f"{size / 1e6:.1f}" for size in sizes))


def print_agreement(page: Page, models: list[Path], table: Path) -> None:
    heading(
        "Model",
        "Other labels",
        "Their widest margin",
        "Score difference: mean",
        "Largest",
        "ms a text",
    )
    texts = texts_in(table)
    for model in models:
        load = (
            "async name => { window.model = await (await import(`./${name}/dactylo.js`)).load() }"
        )
        page.evaluate(load, model.name)
        classify = "async texts => { window.results = await model.classify(JSON.parse(texts)) }"
        took = seconds(partial(page.evaluate, classify, json.dumps(texts)))
        results = json.loads(page.evaluate("JSON.stringify(results)"))
        pairs = list(zip(results, dactylo.load(model).classify(texts), strict=True))
        # How far Python put its own label ahead of the browser's.
        margins = [
            py.confidence - py.scores[js["label"]] for js, py in pairs if js["label"] != py.label
        ]
        gaps = [max(abs(js["scores"][k] - v) for k, v in py.scores.items()) for js, py in pairs]
        row(
            model.name,
            f"{len(margins)} of {len(texts):,}",
            f"{max(margins):.3f}" if margins else "",
            f"{np.mean(gaps):.1g}",
            f"{max(gaps):.1g}",
            f"{1000 * took / len(texts):.1f}",
        )


def main(videos: list[Path], models: list[Path], texts: Path | None) -> None:
    with TemporaryDirectory() as temporary, sync_playwright() as playwright:
        root = Path(temporary)
        (root / "index.html").write_text("<!doctype html><video muted></video>")
        host = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=root))
        threading.Thread(target=host.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{host.server_port}"
        print_sizes(
            [
                dactylo.export(each, format="web", out=root / Path(each).name).path
                for each in ["builtin", *models]
            ]
        )
        if videos:
            write_camera(videos, root / "camera.y4m")
            print_frame_rates(playwright, url, root / "camera.y4m")
        if texts:
            page = new_page(playwright)
            page.goto(url)
            print_agreement(page, models, texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path, nargs="+", default=[], help="To play as the camera.")
    parser.add_argument(
        "--models", type=Path, nargs="+", default=[], help="Single-label text models."
    )
    parser.add_argument("--texts", type=Path, help="A table for them to label.")
    main(**vars(parser.parse_args()))

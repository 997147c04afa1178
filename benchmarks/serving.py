"""Measures the server under load. Its clients, including a real browser, share its cores."""

import argparse
import asyncio
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from measure import ROUNDS, megabytes_now, seconds, spread, texts_in
from playwright.sync_api import sync_playwright
from websockets.asyncio.client import connect

import dactylo
from dactylo.spelling.data.landmarks import FPS, detected, no_hands
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import read_handshapes

PARTS = "camera", "streams", "classify", "hour"
STREAMS = 20
CLIENTS = 16
SECONDS = 40
"""How long the camera and each stream run."""
TIMED_REPLIES = """
window.waits = [];
window.WebSocket = class extends WebSocket {
  constructor(address) {
    super(address);
    this.addEventListener("message", ({ data }) => {
      waits.push(performance.now() - 1000 * JSON.parse(data).time);
    });
  }
};
"""


def composed(seed: int, length: int) -> np.ndarray:
    """Compose `length` seconds of phrases, with pauses between them."""
    composer, rng, parts = Composer(read_handshapes()), np.random.default_rng(seed), []
    while sum(map(len, parts)) < length * FPS:
        parts += [composer.improvise(rng).frames, no_hands(3 * FPS)]
    return np.concatenate(parts)[: length * FPS].astype(float).round(4)


def camera(port: int, video: Path) -> None:
    """Time the live page. The video loops without a pause, so the phrase grows to its limit."""
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        clip = Path(folder, "clip.y4m")
        with av.open(video) as source, av.open(clip, "w") as out:
            stream = out.add_stream("rawvideo", FPS, width=640, height=360, pix_fmt="yuv420p")
            for frame in source.decode(video=0):
                out.mux(stream.encode(frame))
        flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
        flags.append(f"--use-file-for-fake-video-capture={clip}")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        page.add_init_script(TIMED_REPLIES)
        page.goto(f"http://127.0.0.1:{port}")
        page.wait_for_selector("#stage .palm")
        page.wait_for_timeout(1000)
        page.evaluate("waits.length = 0")
        page.wait_for_timeout(1000 * SECONDS)
        waits = page.evaluate("waits")
    middle, slow = np.quantile(waits, [0.5, 0.95])
    print(f"camera: {len(waits) / SECONDS:.1f} frames a second; {middle:.0f} ms, 95% {slow:.0f} ms")


def hour() -> None:
    """Stream the same ten minutes six times, and read the text twice a second."""
    frames, stream, laps = composed(0, 600), dactylo.load("builtin").stream(), []
    for lap in range(6):
        started = time.process_time()
        for number, frame in enumerate(frames, lap * len(frames)):
            stream.push(frame, number / FPS)
            if number % 15 == 0:
                stream.read()
        laps.append((1000 * (time.process_time() - started) / len(frames), megabytes_now()))
    print("each ten minutes:", ", ".join(f"{ms:.2f} ms a frame {mb:.0f} MB" for ms, mb in laps))


def streams(port: int) -> None:
    clips, reader = [composed(seed, SECONDS) for seed in range(STREAMS)], dactylo.load("builtin")
    messages = [
        [
            json.dumps({"time": n / FPS, "hands": f[detected(f)].tolist()})
            for n, f in enumerate(clip)
        ]
        for clip in clips
    ]
    waits: list[float] = []

    async def client(outgoing: list[str]) -> dict:
        async def send() -> None:
            for number, message in enumerate(outgoing):
                await asyncio.sleep(start + number / FPS - time.monotonic())
                await socket.send(message)
            await socket.send('{"action": "finish"}')

        async with connect(f"ws://127.0.0.1:{port}/v1/stream", proxy=None) as socket:
            start, sending, oldest = time.monotonic(), asyncio.create_task(send()), 0.0
            while not (reply := json.loads(await socket.recv()))["action"]:
                waits.append(time.monotonic() - start - oldest)
                oldest = reply["time"] + 1 / FPS
            await sending
            return reply

    async def everyone() -> list[dict]:
        return await asyncio.gather(*map(client, messages))

    replies, right = asyncio.run(everyone()), 0
    for clip, reply in zip(clips, replies, strict=True):
        alone = reader.stream()
        for number, frame in enumerate(clip):
            alone.push(frame, number / FPS)
        right += reply["text"] == alone.finish().text != ""
    print(
        f"{STREAMS} streams: {right} with the library's text, {sum(r['dropped'] for r in replies)} "
        f"frames dropped; the oldest frame of a reply waited {1000 * np.quantile(waits, 0.95):.0f} "
        "ms or less in 95%"
    )


def classify(port: int, model: Path, table: Path) -> None:
    """Time `/v1/classify` against the library, given all texts at once and one at a time."""
    texts, library = list(islice(cycle(texts_in(table)), 2048)), dactylo.load_classifier(model)

    def client(requests: list[str]) -> None:
        connection = HTTPConnection("127.0.0.1", port)
        for body in requests:
            connection.request("POST", "/v1/classify", body, {"Content-Type": "application/json"})
            if not isinstance(json.load(connection.getresponse()), list):
                raise RuntimeError("A request was refused.")

    def served(size: int) -> float:
        bodies = [json.dumps({"texts": texts[at : at + size]}) for at in range(0, len(texts), size)]
        with ThreadPoolExecutor(CLIENTS) as pool:
            return seconds(
                lambda: list(pool.map(client, (bodies[n::CLIENTS] for n in range(CLIENTS))))
            )

    def singly() -> float:
        return 4 * seconds(lambda: [library.classify(text) for text in texts[::4]])

    rounds = [
        [seconds(lambda: library.classify(texts)), singly(), served(32), served(1)]
        for _ in range(ROUNDS)
    ]
    whole, single, by_32, by_1 = np.array(rounds).T
    print("the library, texts a second:", spread(list(len(texts) / whole), 0))
    print("  served 32 a request:", spread(list(whole / by_32)))
    print("  served 1 a request:", spread(list(whole / by_1)))
    print("  the same, against one text a call:", spread(list(single / by_1)))


def main(model: Path, table: Path, video: Path, chosen: list[str]) -> None:
    command = [sys.executable, "-m", "dactylo", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rsplit(":", 1)[1].strip("/\n"))
            parts = {
                "camera": lambda: camera(port, video),
                "streams": lambda: streams(port),
                "classify": lambda: classify(port, model, table),
                "hour": hour,
            }
            for name in chosen or PARTS:
                parts[name]()
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A text model's folder.")
    parser.add_argument("table", type=Path, help="A table of texts.")
    parser.add_argument(
        "video", type=Path, help="A video of a spelling hand, to use as the camera."
    )
    parser.add_argument("chosen", nargs="*", metavar="part", help=f"Default: {' '.join(PARTS)}.")
    main(**vars(parser.parse_args()))

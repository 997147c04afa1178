import av
import numpy as np
from playwright.sync_api import expect

import dactylo
from tests.browser import PHONE
from tests.helpers import spelled, take_of, write_dataset

CAMERA = ("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream")
expect.set_options(timeout=60_000)

# Stands in for the tracker: each picture that the page sends becomes the next composed frame.
COMPOSED = """
window.frames_ = []; let time_ = 0; const sent = [], send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  const message = JSON.parse(data);
  if (!message.picture) return send.call(this, data);
  const hands = frames_.shift() ?? [];
  sent.push([(time_ += 0.1), message.time, hands]);
  send.call(this, JSON.stringify({ time: time_, hands }));
};
const parse = JSON.parse;
JSON.parse = (text) => {
  const reply = parse(text), own = reply.dropped >= 0 && sent.find(([time]) => time === reply.time);
  return own ? { ...reply, time: own[1], hands: own[2] } : reply;
};
"""

# Older releases of Playwright poll `wait_for_function` with `eval`, which the page's CSP forbids.
TAKE_IS_KEPT = """async () => {
  const deadline = Date.now() + 60_000;
  while (!JSON.parse(localStorage["dactylo takes"] ?? "[]").length) {
    if (Date.now() > deadline) throw new Error("no take was kept");
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}"""


def opened(chromium, server, *flags, composed=True, **context):
    watched = chromium(*flags, **context)
    if composed:
        watched.page.add_init_script(COMPOSED)
    watched.page.goto(server.url)
    return watched


def spell(page, phrase):
    frames = [hands.tolist() for hands, _ in take_of(phrase)[::3]]
    page.evaluate("frames => frames_.push(...frames)", frames)


def test_a_real_video_as_the_camera_is_read_off_the_page(chromium, server, real, tmp_path):
    clip = tmp_path / "clip.y4m"
    with av.open(real / "videos" / "clip6.mp4") as source, av.open(clip, "w") as out:
        frames = [frame.reformat(640, 360, "yuv420p") for frame in source.decode(video=0)]
        stream = out.add_stream("rawvideo", 15, width=640, height=360, pix_fmt="yuv420p")
        blank = av.VideoFrame.from_ndarray(np.zeros((360, 640, 3), np.uint8))
        # At half speed, so that a busy machine still sees every letter.
        for number, frame in enumerate([*frames, *[blank] * 45]):
            frame.pts, frame.time_base = number, 1 / stream.codec_context.framerate
            out.mux(stream.encode(frame))
    flag = f"--use-file-for-fake-video-capture={clip}"
    watched = opened(chromium, server, *CAMERA, flag, composed=False)
    expect(watched.page.locator("#stage .palm")).to_be_visible()
    expect(watched.page.locator("#settled")).to_contain_text("bear")
    assert watched.errors == []
    watched.page.close()


def test_spelling_labelling_and_editing_by_keyboard(chromium, server):
    watched = opened(chromium, server, *CAMERA, permissions=["clipboard-read", "clipboard-write"])
    page, text = watched.page, watched.page.locator("#text")
    expect(page.locator("#status")).to_contain_text("No hand is in view")
    expect(page.locator("#alphabet li")).to_have_count(36)
    spell(page, "drill")
    expect(page.locator("#labels li")).to_contain_text(["tool"])
    expect(text).to_have_text("drill")

    for _ in range(2):
        page.keyboard.press("Backspace")
    spell(page, "b")
    expect(page.locator("#settled")).to_have_text("drib")
    expect(page.locator("#labels li")).to_have_count(2)
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.locator("#notice")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == "drib"
    page.keyboard.press("Escape")
    expect(text).to_have_text("")

    page.get_by_label("A text to label").fill("<img src=x> otter")
    page.keyboard.press("Enter")
    expect(page.locator("#labels li").first).to_contain_text("<img src=x> otteranimal")
    assert watched.errors == []
    assert watched.origins() == {server.url}
    page.close()


def test_another_reading_of_the_last_word_can_be_chosen_and_taken_back(chromium, server):
    watched = opened(chromium, server, *CAMERA)
    page, text = watched.page, watched.page.locator("#text")
    expect(page.locator("#alphabet li")).to_have_count(36)
    spell(page, "black mow")  # its last two letters could be digits
    expect(page.locator("#settled")).to_have_text("black mow")

    other = page.locator("#alternatives button").first
    reading = other.text_content()
    other.click()
    expect(text).to_have_text(f"black {reading}")
    page.get_by_role("button", name="mow", exact=True).click()
    expect(text).to_have_text("black mow")
    page.keyboard.press("Escape")
    expect(page.locator("#alternatives button")).to_have_count(0)
    assert watched.errors == []
    page.close()


def test_practice_shows_which_letters_were_read(chromium, server):
    page = opened(chromium, server, *CAMERA).page
    expect(page.locator("#alphabet li")).to_have_count(36)
    page.get_by_label("Practice").check()
    page.get_by_label("A word of your own").fill("Lady")
    page.keyboard.press("Enter")
    spell(page, "lay")
    expect(page.locator("#word .read")).to_have_text([*"lay"])
    expect(page.locator("#word .missed")).to_have_text(["d"])
    page.close()


def test_a_take_is_kept_until_the_server_has_it_and_can_be_undone(chromium, server):
    page = opened(chromium, server, *CAMERA).page
    page.get_by_label("Teach", exact=True).check()
    page.get_by_label("Only these").fill("l")
    page.route("**/v1/recordings", lambda route: route.abort())
    page.get_by_role("button", name="Start", exact=True).click()
    take = take_of("l")
    page.evaluate("hands => { frames_.shift = () => hands }", take[len(take) // 2][0].tolist())
    page.evaluate(TAKE_IS_KEPT)
    page.get_by_role("button", name="Pause").click()

    page.unroute_all()
    page.reload()
    page.get_by_label("Teach", exact=True).check()
    expect(page.locator("#count")).to_contain_text("1 take is saved")
    assert dactylo.evaluate("builtin", server.recordings).score == 1
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#count")).to_contain_text("0 takes")
    page.close()


def test_without_a_camera_files_are_read_and_a_lost_server_is_found_again(
    chromium, server, tmp_path
):
    flags = "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream=deny"
    watched = opened(chromium, server, *flags, viewport=PHONE, color_scheme="dark")
    page, status = watched.page, watched.page.locator("#status")
    expect(status).to_contain_text("camera was refused")
    file = write_dataset(tmp_path, [("", 1, spelled("black"))]) / "1.parquet"
    dropped = page.evaluate_handle(
        """bytes => { const data = new DataTransfer();
           data.items.add(new File([Uint8Array.from(bytes)], "a.parquet")); return data }""",
        list(file.read_bytes()),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#text")).to_have_text("black")
    assert watched.fits()

    server.kill()
    expect(status).to_contain_text("connection to dactylo dropped")
    server.start()
    expect(status).to_contain_text("camera was refused")
    page.set_input_files("#file", {"name": "n.mp4", "mimeType": "video/mp4", "buffer": b"junk"})
    expect(page.locator("#notice")).to_contain_text("Cannot read n.mp4")
    expect(page.locator("#text")).to_have_text("black")


def test_the_command_to_copy_is_quoted_for_every_shell(chromium, server):
    page = chromium().page
    page.goto(f"{server.url}/docs")
    paths = ["a/b", r"C:\Ann's takes", "my $HOME"]
    script = "async paths => paths.map((await import('/static/teach.js')).quoted)"
    assert page.evaluate(script, paths) == ["a/b", '"C:\\Ann\'s takes"', "'my $HOME'"]


def test_the_api_s_page_needs_nothing_from_outside(chromium, server):
    watched = chromium()
    watched.page.goto(f"{server.url}/docs")
    for route in "POST /v1/classify", "POST /v1/transcribe":
        expect(watched.page.locator("section", has_text=route)).to_contain_text("confidence")
    assert watched.errors == []
    assert watched.origins() == {server.url}

"""Spell mode and the rest of the live page. What depends on the backend is tested in both."""

import re

from playwright.sync_api import expect

from tests.browser import PHONE
from tests.helpers import spelled, write_dataset
from tests.web.page import CAMERA, PAUSE, STILL_CAMERA, as_camera, frames_of, opened, show, spell

CLIPBOARD = ["clipboard-read", "clipboard-write"]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def labelled(page):
    """The texts that have been labelled, the latest first."""
    return page.locator("#labels li > bdi")


def test_a_real_video_as_the_camera_is_read_off_the_page(chromium, url, real, tmp_path_factory):
    # Slowed down, so that a busy machine without a GPU still sees every letter.
    flag = as_camera(real / "videos" / "clip6.mp4", tmp_path_factory.getbasetemp() / "a.y4m", 12)
    watched = opened(chromium, url, *CAMERA, flag, composed=False)
    expect(watched.page.locator("#stage .palm")).to_be_visible()
    expect(watched.page.locator("#settled")).to_contain_text("bear", timeout=120_000)
    assert watched.errors == []
    watched.page.close()


def test_spelling_labelling_and_editing_by_keyboard(chromium, url):
    watched = opened(chromium, url, permissions=CLIPBOARD)
    page, text = watched.page, watched.page.locator("#text")
    expect(page.locator("#reader")).to_contain_text("builtin")
    show(page, [[]])
    expect(page.locator("#status")).to_contain_text("No hand is in view")
    spell(page, "drill")
    expect(page.locator("#labels li")).to_contain_text(["tool"])
    expect(text).to_have_text("drill")

    press(page, "Backspace", "Backspace")
    show(page, PAUSE)  # a correction may take its time
    spell(page, "b")
    expect(labelled(page)).to_have_text(["drib", "drill"])
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.locator("#notice")).to_have_text("Copied.")
    press(page, "Escape")
    expect(text).to_have_text("")
    assert page.locator("#notice").text_content() == ""
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#notice")).to_contain_text("no text to copy")
    assert page.evaluate("navigator.clipboard.readText()") == "drib"

    page.get_by_label("A text to label").fill("<img src=x> otter")
    press(page, "Enter")
    expect(page.locator("#labels li").first).to_contain_text("<img src=x> otteranimal")
    assert watched.errors == []
    assert watched.origins() == {url.split("/some")[0]}
    page.close()


def test_an_edit_as_a_phrase_ends_keeps_its_label_and_its_space(chromium, server):
    page = opened(chromium, server.url).page
    show(page, frames_of("saw"), PAUSE[:8])
    expect(page.locator("#tail")).to_have_text("saw")
    press(page, "Backspace")
    show(page, PAUSE[8:])
    expect(labelled(page)).to_have_text(["sa"])
    show(page, frames_of("cab"))
    expect(page.locator("#text")).to_have_text("sa cab")

    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#text")).to_be_focused()
    press(page, "Space")  # which must not press the button again
    spell(page, "y")
    expect(page.locator("#settled")).to_have_text("sa ca y")
    expect(labelled(page)).to_have_text(["ca y", "sa"])

    press(page, "Backspace", "Backspace", "Space")
    show(page, PAUSE)
    expect(labelled(page)).to_have_text(["ca", "ca y", "sa"])
    page.close()


def test_the_text_outlasts_a_reload_the_api_s_page_and_esc(chromium, server):
    page = opened(chromium, server.url).page
    text = page.locator("#text")
    show(page, frames_of("lady"))
    expect(page.locator("#tail")).to_have_text("lady")
    page.get_by_label("A text to label").fill("half a thought")
    page.reload()
    expect(text).to_have_text("lady")
    page.get_by_role("link", name="The API").click()
    page.go_back()
    expect(text).to_have_text("lady")
    expect(page.get_by_label("A text to label")).to_have_value("half a thought")

    show(page, PAUSE)
    expect(labelled(page)).to_have_text(["lady"])

    press(page, "Escape")
    spell(page, "cab")
    expect(text).to_have_text("cab")
    press(page, "Control+z")
    expect(text).to_have_text("lady cab")
    page.close()


def test_another_reading_of_the_last_word_can_be_chosen_and_taken_back(chromium, server):
    watched = opened(chromium, server.url)
    page, text = watched.page, watched.page.locator("#text")
    spell(page, "black mow")  # its last two letters could be digits
    expect(page.locator("#settled")).to_have_text("black mow")

    other = page.locator("#alternatives button").first
    reading = other.text_content()
    other.click()
    expect(text).to_have_text(f"black {reading}")
    expect(labelled(page).first).to_have_text(f"black {reading}")
    page.get_by_role("button", name="mow", exact=True).click()
    expect(text).to_have_text("black mow")
    press(page, "Escape")
    expect(page.locator("#alternatives button")).to_have_count(0)
    assert watched.errors == []
    page.close()


def test_on_a_phone_the_camera_and_the_text_share_a_screen_and_labels_stay_whole(chromium, server):
    watched = opened(chromium, server.url, viewport=PHONE)
    page = watched.page
    reply = [{"label": "wrong_exchange_rate_for_cash_withdrawal", "confidence": 1}]
    page.route("**/v1/classify", lambda route: route.fulfill(json=reply))
    page.get_by_label("A text to label").fill("The rate that I got at the machine was not right")
    press(page, "Enter")
    expect(page.locator("#labels li")).to_have_count(1)
    lines_of_each_word = """name => [...name.childNodes].filter(node => node.data).map(node => {
      const range = new Range(); range.selectNode(node); return range.getClientRects().length })"""
    assert page.locator("#labels strong bdi").evaluate(lines_of_each_word) == [1] * 6

    for mode, part in ("Spell", "#text"), ("Practice", "#verdict"), ("Teach", "#step"):
        page.locator("#modes").get_by_text(mode).click()
        page.evaluate("scrollTo(0, 0)")
        for selector in "#stage", part:
            expect(page.locator(selector)).to_be_in_viewport(ratio=1)
        assert watched.fits()
    page.close()


def test_each_character_has_a_drawing_of_its_own_and_a_hint(chromium, server):
    cards = opened(chromium, server.url).page.locator("#alphabet li")
    expect(cards.locator("span")).to_have_text([*"abcdefghijklmnopqrstuvwxyz0123456789"])
    assert len(set(cards.locator("small").all_text_contents())) == 36
    drawings = cards.locator("svg").evaluate_all("all => all.map(svg => svg.innerHTML)")
    assert len({re.sub(r'(id="|url\(#)[^")]*', "", each) for each in drawings[:26]}) == 26
    expect(cards.filter(has=cards.page.locator(".arrow")).locator("span")).to_have_text(["j", "z"])
    cards.page.close()


def test_a_frozen_server_is_named_until_it_answers(chromium, server):
    page = opened(chromium, server.url, composed=False).page
    expect(page.locator("#status")).to_contain_text("No hand is in view")
    server.freeze(True)
    try:
        expect(page.locator("#status")).to_contain_text("not answering")
    finally:
        server.freeze(False)
    expect(page.locator("#status")).to_contain_text("No hand is in view")
    page.close()


def test_without_a_camera_files_are_read_and_a_lost_server_is_found_again(
    chromium, server, tmp_path
):
    flags = "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream=deny"
    page = opened(chromium, server.url, *flags).page
    status, notice, typed = map(page.locator, ["#status", "#notice", "#typed"])
    expect(status).to_contain_text("camera was refused")
    file = write_dataset(tmp_path, [("", 1, spelled("black"))]) / "1.parquet"
    dropped = page.evaluate_handle(
        """bytes => { const data = new DataTransfer();
           data.items.add(new File([Uint8Array.from(bytes)], "a.parquet")); return data }""",
        list(file.read_bytes()),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(labelled(page)).to_have_text(["black"])

    server.kill()
    try:
        expect(status).to_contain_text("connection to dactylo dropped")
        typed.fill("an otter")
        press(page, "Enter")
        expect(notice).to_contain_text("cannot be reached")
    finally:
        server.start()
    expect(status).to_contain_text("camera was refused")
    expect(notice).to_have_text("")
    expect(typed).to_have_value("an otter")
    page.set_input_files("#file", {"name": "n.mp4", "mimeType": "video/mp4", "buffer": b"junk"})
    expect(notice).to_contain_text("n.mp4 is not a video")
    expect(page.locator("#text")).to_have_text("black")


def test_the_api_s_page_needs_nothing_from_outside(chromium, server):
    watched = chromium(*STILL_CAMERA)
    watched.page.goto(f"{server.url}/docs")
    for route in "POST /v1/classify", "POST /v1/transcribe":
        expect(watched.page.locator("section", has_text=route)).to_contain_text("confidence")
    assert watched.errors == []
    assert watched.origins() == {server.url}

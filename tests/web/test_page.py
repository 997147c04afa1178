"""Spell mode and the rest of the live page. What depends on the backend is tested in both."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from dactylo.server.state import ServerState
from tests.browser import PHONE
from tests.helpers import spelled, write_dataset
from tests.web.page import (
    CAMERA,
    PAUSE,
    STILL_CAMERA,
    as_camera,
    frames_of,
    held,
    opened,
    show,
    spell,
)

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
    expect(text).to_have_value("drill")

    press(page, "Backspace", "Backspace")
    show(page, PAUSE)  # a correction may take its time
    spell(page, "b")
    expect(labelled(page)).to_have_text(["drib", "drill"])
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.locator("#notice")).to_have_text("Copied.")
    press(page, "Escape")
    expect(text).to_have_value("")
    assert page.locator("#notice").text_content() == ""
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#notice")).to_contain_text("no text to copy")
    assert page.evaluate("navigator.clipboard.readText()") == "drib"

    page.get_by_label("A text to label").fill("<img src=x> otter")
    page.locator("#labelling form").evaluate("f => { f.requestSubmit(); f.requestSubmit() }")
    expect(page.locator("#labels li").first).to_contain_text("<img src=x> otteranimal")
    page.get_by_label("A text to label").fill("saw")
    press(page, "Enter")
    expect(labelled(page)).to_have_text(["saw", "<img src=x> otter", "drib", "drill"])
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
    expect(page.locator("#text")).to_have_value("sa cab")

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
    expect(text).to_have_value("lady")
    page.get_by_role("link", name="The API").click()
    page.go_back()
    expect(text).to_have_value("lady")
    expect(page.get_by_label("A text to label")).to_have_value("half a thought")

    show(page, PAUSE)
    expect(labelled(page)).to_have_text(["lady"])

    press(page, "Escape")
    page.reload()
    spell(page, "cab")
    expect(text).to_have_value("cab")
    for key, value in ("z", ""), ("z", "lady"), ("Shift+z", ""), ("y", "cab"):
        press(page, f"Control+{key}")
        expect(text).to_have_value(value)
    page.close()


def tap(page, word):
    """Click on the middle of a word in the text field."""
    box = page.locator("#settled").evaluate(
        """(settled, word) => {
          const copy = settled.parentNode.cloneNode(), text = settled.parentNode.textContent;
          copy.append(text);
          settled.parentNode.after(copy);
          const range = new Range(), at = text.indexOf(word);
          range.setStart(copy.firstChild, at);
          range.setEnd(copy.firstChild, at + word.length);
          const box = range.getBoundingClientRect().toJSON();
          copy.remove();
          return box;
        }""",
        word,
    )
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_any_word_offers_its_other_readings_and_keeps_its_capital(chromium, server):
    watched = opened(chromium, server.url)
    page, text = watched.page, watched.page.locator("#text")
    others = page.locator("#alternatives button")
    show(page, frames_of("mow"), PAUSE[:10])
    expect(others.first).to_be_visible()
    spell(page, "black")
    expect(page.locator("#settled")).to_have_text("mow black")
    text.press("Home")
    press(page, "Delete", "M")
    page.reload()
    expect(text).to_have_value("Mow black")

    tap(page, "black")
    expect(page.locator("#alternatives")).to_contain_text("“black”")
    expect(others).to_have_count(4)  # though the text as a whole was in no doubt
    tap(page, "Mow")
    expect(page.locator("#alternatives")).to_contain_text("For “Mow”")
    reading = others.first.text_content()
    press(page, "Tab", "Enter")
    expect(text).to_have_value(f"{reading.capitalize()} black")
    expect(labelled(page).first).to_have_text(f"{reading.capitalize()} black")
    expect(others.first).to_be_focused()
    expect(others.first).to_have_text("mow")
    press(page, "Escape")
    expect(others).to_have_count(0)
    assert watched.errors == []
    page.close()


def test_spelled_words_arrive_at_the_cursor_among_typed_ones(chromium, server):
    page = opened(chromium, server.url).page
    text = page.locator("#text")
    page.keyboard.type("Hi, L")  # the field need not have the focus
    show(page, PAUSE)
    spell(page, "ady")
    page.keyboard.type(".")
    spell(page, "by")
    expect(text).to_have_value("Hi, Lady. by")
    press(page, "Home", *["ArrowRight"] * 4)
    spell(page, "old")
    expect(text).to_have_value("Hi, old Lady. by")
    press(page, "End", "Shift+ArrowLeft", "Shift+ArrowLeft")
    spell(page, "cab")
    expect(text).to_have_value("Hi, old Lady. cab")
    press(page, "ArrowLeft", "Backspace")
    spell(page, "u")
    expect(text).to_have_value("Hi, old Lady. cub")
    page.close()


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("Mc[]", "Mcby"),
        ('a "[]', 'a "by'),
        ("o'[]", "o'by"),
        ("there[]", "there by"),
        ('"a"[]', '"a" by'),
        ("👍🏽[]", "👍🏽 by"),
        ("[old ]cab", "by cab"),
        ("c[a]b", "cbyb"),
    ],
)
def test_spelling_is_set_apart_from_what_is_finished(modules, marked, expected):
    script = """async ([before, selected, after]) => {
      const text = new (await import("/static/spelled-text.js")).SpelledText();
      text.replace(0, 0, before + selected + after);
      if (selected) text.select(before.length, before.length + selected.length);
      text.update([..."by"].map((char) => ({ char, confidence: 1 })), []);
      return String(text);
    }"""
    assert modules.evaluate(script, re.split(r"[][]", marked)) == expected


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.text("ab .\n🖐", max_size=3))))
def test_the_text_follows_any_edits_of_its_field_and_undo_goes_back(modules, edits):
    script = """async (edits) => {
      const text = new (await import("/static/spelled-text.js")).SpelledText();
      const field = document.createElement("textarea");
      for (const [a, b, typed] of edits) {
        const [start, end] = [a, b].sort((x, y) => x - y).map((at) => at * field.value.length);
        field.setRangeText(typed, start, end, "end");
        text.retype(field.value, field.selectionEnd);
        if (String(text) !== field.value) return "text";
        if (text.selection.some((at) => at !== field.selectionEnd)) return "cursor";
      }
      while (text.canUndo) text.undo();
      if (String(text)) return "undo";
      for (const _ of edits) text.redo();
      return String(text) === field.value || "redo";
    }"""
    assert modules.evaluate(script, [list(edit) for edit in edits]) is True


def test_a_letter_that_is_held_through_an_edit_is_not_added_again(chromium, site):
    page = opened(chromium, site).page
    text = page.locator("#text")
    for word, key, left in ("cat", "Backspace", "ca"), ("go", "Escape", ""):
        show(page, frames_of(word)[:-3], held(word[-1], 0.5))
        expect(page.locator("#tail")).to_contain_text(word)
        press(page, key)
        show(page, held(word[-1], 1), PAUSE)
        show(page, held("y", 0.6))  # once this shows, the stream has had its last word
        expect(page.locator("#tail")).to_contain_text("y")
        assert text.input_value() == f"{left} y".strip()
        press(page, "Escape")
        show(page, PAUSE[:6])
    page.close()


def test_the_switch_chooses_letters_or_digits(chromium, url):
    page = opened(chromium, url).page
    expect(page.get_by_label("Both")).to_be_checked()
    for kind, text in ("Letters", "vow"), ("Digits", "vow 206"):
        page.get_by_label(kind, exact=True).check()
        spell(page, "vow")
        expect(page.locator("#settled")).to_have_text(text)
    page.close()


def test_the_switch_starts_at_the_server_s_own_choice(tmp_path):
    state = ServerState(["builtin"], tmp_path, characters="digits")
    assert state.characters(state.transcriber(None)) == ["digits", "letters", "all"]


def test_the_text_is_shown_large_and_spoken_only_by_a_voice_on_the_device(chromium, server):
    page = opened(chromium, server.url, viewport=PHONE).page
    large, speak = page.locator("#large p"), page.get_by_role("button", name="Speak")
    sizes = []
    for text in "Yes", "Where is the nearest pharmacy, please?":
        page.locator("#text").fill(text)
        page.get_by_role("button", name="Show large").click()
        expect(large).to_have_text(text)
        assert large.evaluate("p => p.scrollHeight <= p.clientHeight")
        sizes.append(large.evaluate("p => parseFloat(getComputedStyle(p).fontSize)"))
        page.keyboard.down("Escape")
        expect(large).to_be_hidden()
        press(page, "Escape")  # which repeats, as it is still down
        expect(page.locator("#text")).to_have_value(text)
    assert sizes[0] > 100 > sizes[1] > 40

    offer = """(voices) => {
      window.SpeechSynthesisUtterance = function (text) { this.text = text };
      speechSynthesis.getVoices = () => voices;
      speechSynthesis.speak = ({ text, voice }) => { window.spoken = [text, voice.name] };
      speechSynthesis.dispatchEvent(new Event("voiceschanged"));
    }"""
    voices = [
        {"name": "cloud", "lang": "en-US", "localService": False, "default": True},
        {"name": "german", "lang": "de-DE", "localService": True, "default": False},
        {"name": "english", "lang": "en-GB", "localService": True, "default": False},
    ]
    page.evaluate(offer, voices[:1])
    expect(speak).to_be_hidden()
    page.evaluate(offer, voices)
    speak.click()
    assert page.evaluate("spoken") == [text, "english"]
    page.close()


def test_the_tracker_starts_in_chrome_on_an_iphone(chromium, site):
    agent = (
        "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 "
        "(KHTML, like Gecko) CriOS/130.0.6723.90 Mobile/15E148 Safari/604.1"
    )
    page = opened(chromium, site, *STILL_CAMERA, composed=False, user_agent=agent).page
    expect(page.locator("#status")).to_contain_text(re.compile("No hand is in view|Reload"))
    assert "Reload" not in page.locator("#status").text_content()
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

    page.locator("#text").fill("w" * 60)
    for mode, *parts in [
        ("Spell", "#stage", "#field"),
        ("Practice", "#stage", "#verdict"),
        ("Read", "#signer", "#answer"),
        ("Adapt", "#stage", "#step"),
    ]:
        page.locator("#modes").get_by_text(mode).click()
        page.evaluate("scrollTo(0, 0)")
        for selector in parts:
            expect(page.locator(selector)).to_be_in_viewport(ratio=1)
        assert watched.overflow() == []
    page.goto(f"{server.url}/#word={'w' * 40}&word={'w' * 41}")
    expect(page.locator("#refused")).to_be_visible()
    assert watched.overflow() == []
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
    expect(page.locator("#alternatives")).to_contain_text("“black”")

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
    expect(page.locator("#text")).to_have_value("black")


def test_the_api_s_page_needs_nothing_from_outside(chromium, server):
    watched = chromium(*STILL_CAMERA)
    watched.page.goto(f"{server.url}/docs")
    for route in "POST /v1/classify", "POST /v1/transcribe":
        expect(watched.page.locator("section", has_text=route)).to_contain_text("confidence")
    assert watched.errors == watched.overflow() == []
    assert watched.origins() == {server.url}

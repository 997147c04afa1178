"""Practice, Read and Adapt."""

import json
import re
import shlex
import shutil
from itertools import groupby

import numpy as np
import pytest
from playwright.sync_api import expect

import dactylo
from dactylo.server.app import describe_restart
from dactylo.server.state import ServerState
from dactylo.spelling.config import BUILTIN
from tests.web.page import PAUSE, STILL_CAMERA, frames_of, held, opened, show, spell

LOWERED = PAUSE[:7]
"""Just long enough to end a try."""


def takes_of(letter, count=1):
    """Frames for exactly so many takes, even if a busy server drops a few of them."""
    return [*PAUSE[:2], *held(letter, 5.1)] * count


@pytest.fixture(scope="module")
def server(serving, topics, tmp_path_factory):
    """Its list would turn every reading into one word, if Practice used it."""
    words = tmp_path_factory.mktemp("list") / "my words.txt"
    words.write_text("by\n")
    return serving(topics, "--words", words, "--only-words")


def use_list(page, text):
    page.locator("#course details").evaluate("details => { details.open = true }")
    page.get_by_label("Words, names or numbers").fill(text)
    page.get_by_role("button", name="Use this list").click()


def practise(page, word):
    page.get_by_label("Practice").check()
    use_list(page, word)


def adapt(page, only):
    page.get_by_label("Adapt", exact=True).check()
    page.get_by_label("Only these").fill(only)
    page.get_by_role("button", name="Start", exact=True).click()


def test_practice_marks_missed_and_extra_letters_goes_on_and_remembers(chromium, url):
    page = opened(chromium, url).page
    verdict, letters = page.locator("#verdict"), page.locator("#word span")
    practise(page, "Lady")
    spell(page, "lay")
    expect(verdict).to_contain_text("no d")
    expect(page.locator("#word .read span")).to_have_text([*"lay"])

    practise(page, "by")
    spell(page, "buy")
    expect(verdict).to_contain_text("an extra u")
    expect(page.locator("#word .extra span")).to_have_text(["u"])
    expect(page.locator("#progress")).to_contain_text("0 words right")
    show(page, frames_of("by"))
    expect(verdict).to_have_text("Now lower your hand.")
    show(page, LOWERED)
    expect(verdict).to_have_text("That's it!")
    expect(page.locator("#progress")).to_contain_text("1 of the list's 1 done")
    page.get_by_label("Level").select_option(index=0)
    expect(letters).to_have_count(3)
    word = letters.all_text_contents()

    show(page, frames_of("cab"))
    page.get_by_label("Spell", exact=True).check()
    show(page, held("b", 1), PAUSE)
    assert page.locator("#text").input_value() == ""

    page.reload()
    page.get_by_label("Practice").check()
    expect(page.locator("#progress")).to_contain_text("1 word right so far")
    expect(page.locator("#progress")).to_contain_text("Letters to work on: d.")
    assert letters.all_text_contents() == word
    page.close()


def test_lowering_the_hand_ends_a_try_unless_the_word_goes_on(chromium, server):
    page = opened(chromium, server.url).page
    verdict = page.locator("#verdict")
    for right, (first, second) in enumerate([("cb", "cab"), ("ca", "cab"), ("ca", "b")], 1):
        practise(page, "cab")
        show(page, frames_of(first), PAUSE[:14])
        expect(verdict).to_contain_text(f"Read “{first}”")
        show(page, frames_of(second), LOWERED)
        expect(page.locator("#progress")).to_contain_text(re.compile(f"{right} words? right"))
    practise(page, "cab")
    show(page, frames_of("ca"), PAUSE[:14])
    expect(verdict).to_have_text("Read “ca”…")
    show(page, PAUSE[14:])
    expect(verdict).to_contain_text("no b")
    page.close()


def test_read_needs_no_camera_or_model_and_a_link_hands_out_its_list(chromium, site):
    teacher = opened(chromium, site).page
    teacher.get_by_label("Read", exact=True).check()
    assert teacher.evaluate("document.querySelector('video').srcObject") is None
    use_list(teacher, "1. Zoë O'Hara\n2. <b>&007\n李")
    expect(teacher.locator("#refused")).to_contain_text("Left out: 李.")
    link = teacher.get_by_label("A link to this list").input_value()
    teacher.get_by_label("Spell", exact=True).check()
    expect(teacher.get_by_role("button", name="Stop the camera")).to_be_visible()
    teacher.close()

    watched = chromium(*STILL_CAMERA)
    page, result = watched.page, watched.page.locator("#result")
    page.add_init_script("navigator.mediaDevices.getUserMedia = () => console.error('camera')")
    page.goto(link)
    answers, answer = {8: "zoe ohara", 3: "B007"}, page.get_by_label("What you saw")
    page.get_by_role("button", name="Play").click()
    drawings = page.locator("#signer svg").count()
    page.reload()
    answer.fill("x")
    for _ in range(2):
        answer.press("Enter")
    expect(result).to_contain_text("Not “x”")
    answer.fill(answers.pop(drawings))
    answer.press("Enter")
    expect(result).to_contain_text("That's it")
    expect(result).to_have_text("")  # the other entry follows by itself
    page.get_by_role("button", name="Show the word").click()
    answer.fill(*answers.values())
    answer.press("Enter")  # which no longer counts
    expect(result).to_contain_text("It was")
    expect(page.locator("#progress")).to_contain_text("1 word right so far. 1 of the list's 2 done")
    assert watched.errors == []
    assert not [each for each in watched.requests if re.search("vendor|models|worker", each)]
    page.close()


def test_the_drawn_hand_faces_the_viewer_moves_j_and_z_and_slides_a_double(chromium, server):
    page = chromium(*STILL_CAMERA).page
    page.goto(f"{server.url}/#mode=read&word=jazzll")
    film = """() => {
      const animations = document.getAnimations(), frames = [];
      const end = Math.max(...animations.map((each) => each.effect.getComputedTiming().endTime));
      for (let time = 0; time < end; time += 20) {
        for (const each of animations) each.currentTime = time;
        frames.push([...document.querySelectorAll("#signer svg")].flatMap((svg, at) => {
          const { a, e, f } = svg.firstChild.getScreenCTM();
          return getComputedStyle(svg).visibility === "visible" ? [[at, a, e, f]] : [];
        }));
      }
      return frames.filter((shown) => shown.length);
    }"""
    page.get_by_role("button", name="Play").click()
    drawing, facing, x, y = np.array(page.evaluate(film)).squeeze(1).T  # one at a time
    assert (facing < 0).all()  # the drawings are of a mirror

    def turns(values, number):
        steps = np.sign(np.diff(values[drawing == number]).round(2))
        return [step for step, _ in groupby(steps[steps != 0])]

    assert [turns(x, at) for at in range(5)] == [[1], [], [-1, 1, -1], [-1, 1, -1], [-1]]
    assert (turns(y, 0), turns(y, 2)) == ([1, -1], [1])
    page.get_by_role("button", name="Slower").click()
    assert len(page.evaluate(film)) == pytest.approx(1.5 * len(drawing), rel=0.02)
    page.get_by_label("Speed").select_option("Quick")
    page.get_by_role("button", name="Again").click()
    assert len(page.evaluate(film)) < 0.6 * len(drawing)

    page.goto(f"{server.url}/#mode=read&word=m+m")
    expect(page.locator("#signer svg")).to_have_count(0)
    page.get_by_role("button", name="Play").click()
    timings = "all => all.map((svg) => svg.getAnimations()[0].effect.getComputedTiming())"
    first, second = page.locator("#signer svg").evaluate_all(timings)
    assert second["delay"] > first["endTime"] + 100
    page.close()


@pytest.mark.parametrize(
    ("text", "entries", "refused"),
    [
        ("cat dog  cat", ["cat", "dog"], []),
        ("Mary Ann, José;555-0100", ["Mary Ann", "José", "555-0100"], []),
        ("1) one\r\n- two\t3.5\r\n\r\n", ["one", "two", "3.5"], []),
        ("Søren ?! a", ["a"], ["Søren", "?!"]),
    ],
)
def test_a_pasted_list_is_parted_and_nothing_is_dropped_in_silence(modules, text, entries, refused):
    script = "async text => (await import('/static/words.js')).parseList(text)"
    assert modules.evaluate(script, text) == {"entries": entries, "refused": refused}


@pytest.fixture(scope="module")
def doubtful(reader):
    """Frames that the prior would read otherwise, and their reading without it."""

    def read(frames, language):
        stream = reader.stream(language=language)
        for at, hands in enumerate(frames + LOWERED):
            stream.push(hands, at / 10)
        return stream.finish().text

    takes = (frames_of("vow", seed) for seed in range(100))  # it could be 206
    frames = next(each for each in takes if read(each, "en") != read(each, "none"))
    return frames, read(frames, "none")


def test_practice_reads_without_the_prior(chromium, url, doubtful):
    frames, literal = doubtful
    page = opened(chromium, url).page
    practise(page, "123")
    show(page, frames, LOWERED)
    expect(page.locator("#verdict")).to_contain_text(f"Read “{literal}”:")
    page.close()


@pytest.mark.parametrize(
    ("word", "reading", "finished", "marks"),
    [
        ("by", "buy", True, "b+ u! y+"),
        ("by", "byy", True, "b+ y! y+"),
        ("cat", "bat", True, "c- a+ t+"),
        ("cat", "ca", True, "c+ a+ t-"),
        ("cat", "ca", False, "c+ a+ t"),
        ("lady", "lay", False, "l+ a+ d- y+"),
        ("vow", "206", True, "v+ o+ w+"),
    ],
)
def test_a_reading_is_aligned_with_its_word(modules, word, reading, finished, marks):
    script = "async args => (await import('/static/judge.js')).judge(...args)"
    signs = {"read": "+", "missed": "-", "extra": "!", "": ""}
    judged = modules.evaluate(script, [word, reading, finished])
    assert " ".join(each["char"] + signs[each["mark"]] for each in judged) == marks


def test_a_missed_letter_comes_more_often_and_right_words_raise_the_level(chromium, server):
    page = chromium(*STILL_CAMERA).page
    page.goto(f"{server.url}/#mode=read")
    before, after, level, levels = page.evaluate("""async () => {
      const [{ Course }, { judge }, { LEVELS }] = await Promise.all(
        ["course", "judge", "words"].map((name) => import(`/static/${name}.js`)));
      let seed = 1;
      Math.random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
      const course = new Course();
      const draw = () => Array.from({ length: 300 }, () => (course.skip(), course.word()));
      const before = draw();
      course.record(judge("cab", "ab", true));
      const after = draw();
      for (let count = 0; count < 6; count++)
        course.record(judge(course.word(), course.word(), true));
      const { level } = JSON.parse(localStorage["dactylo practice"]);
      return [before, after, level, LEVELS.map(({ words }) => words)];
    }""")
    assert sum("c" in word for word in after) > 2 * sum("c" in word for word in before)
    assert (set(before), level) == (set(levels[0]), 1)
    assert len({letter for words in levels for word in words for letter in word}) == 26


def test_adapt_ends_with_enough_takes_and_any_can_be_removed_after_a_reload(chromium, url, server):
    page = opened(chromium, url).page
    page.evaluate("() => { navigator.storage.persist = () => { window.isPersistent = true } }")
    adapt(page, "l")
    show(page, takes_of("l", 3))
    expect(page.locator("#step")).to_contain_text("That is enough")
    expect(page.locator("#count")).to_contain_text("3 takes are saved")

    def download():
        with page.expect_download() as started:
            page.get_by_role("button", name="Download").click()
        started.value.save_as(path := server.folder / started.value.suggested_filename)
        expect(commands).to_contain_text(f"spelling {path.name} --from builtin")
        expect(page.locator("#count")).not_to_contain_text("not downloaded")
        return path

    is_site, commands = url != server.url, page.locator("#commands")
    if is_site:
        assert page.evaluate("isPersistent")
        expect(page.locator("#count")).to_contain_text("3 takes not downloaded yet")
        download()
        expect(commands).to_contain_text("--format web")
    page.reload()
    row = page.locator("#takes li", has=page.get_by_text("l", exact=True))
    page.get_by_role("button", name="Remove take 1 of l").dblclick(delay=150)
    expect(row).to_contain_text("2/3")
    page.get_by_role("button", name="Remove take 2 of l").press("Enter")
    expect(row).to_contain_text("1/3")
    expect(page.get_by_role("button", name="Remove take 1 of l")).to_be_focused()
    if is_site:
        expect(commands).to_have_text("")
    takes = download() if is_site else server.recordings
    assert [each.text for each in dactylo.evaluate("builtin", takes).predictions] == ["l"]
    page.close()


def test_slow_tracking_is_named_and_gives_no_take_and_no_missed_letter(chromium, server):
    page = opened(chromium, server.url).page
    status = page.locator("#status")
    adapt(page, "w")
    show(page, held("w", 0.8), fps=1.2)
    expect(status).to_contain_text("too slow to trust")
    expect(page.locator("#notice")).to_contain_text("not kept: 1.2 frames a second")
    expect(page.locator("#takes [aria-current]")).to_contain_text("0/3")

    practise(page, "by")
    show(page, held("w", 0.4), PAUSE[:3], fps=1.2)
    expect(page.locator("#verdict")).to_contain_text("Spell it again")
    assert "work on" not in page.locator("#progress").text_content()
    show(page, held("w", 1))
    expect(status).to_have_text("Reading your hand.")

    page.get_by_label("Adapt", exact=True).check()
    page.get_by_label("Only these").fill("ñ ä")
    expect(page.locator("#unrecordable")).to_contain_text("Left out: ñ, ä.")
    expect(page.get_by_role("button", name="Start", exact=True)).to_be_disabled()
    page.close()


def test_undo_takes_back_only_the_last_take_even_if_it_is_unsaved_or_refused(chromium, server):
    shutil.rmtree(server.recordings, ignore_errors=True)
    page = opened(chromium, server.url).page
    count, undo = page.locator("#count"), page.get_by_role("button", name="Undo the last take")
    adapt(page, "y")
    show(page, takes_of("y"))
    expect(count).to_contain_text("1 take is saved")

    refusal = {"status": 400, "json": {"detail": "Record it again."}}
    page.route(
        "**/v1/recordings",
        lambda route: route.fulfill(**refusal) if route.request.post_data else route.fallback(),
    )
    show(page, takes_of("y"))
    expect(page.locator("#notice")).to_have_text("Record it again.")
    expect(undo).to_be_disabled()

    page.route("**/v1/recordings", lambda route: route.abort())
    show(page, takes_of("y", 2))
    expect(count).to_contain_text("keeps 2 more")
    undo.click()
    expect(count).to_contain_text("keeps 1 more")
    expect(undo).to_be_disabled()

    page.unroute_all()
    page.reload()
    expect(count).to_contain_text("2 takes are saved")
    assert dactylo.evaluate("builtin", server.recordings).clips == 2
    page.close()


def test_the_text_and_the_progress_of_an_earlier_release_still_open(chromium, server):
    page = opened(chromium, server.url).page
    page.evaluate("""() => {
      const letters = (text) => [...text].map((char) => ({ char, confidence: 1 }));
      const text = { settled: letters("old "), tail: letters("cab"), edits: [] };
      sessionStorage[`dactylo text ${location}`] = JSON.stringify(text);
      sessionStorage[`dactylo mode ${location}`] = '"teach"';
      const progress = { level: 2, rightAtLevel: 1, right: 13, missRates: { q: 1 } };
      localStorage["dactylo practice"] = JSON.stringify(progress);
    }""")
    page.reload()
    expect(page.locator("#text")).to_have_value("old cab")
    page.get_by_label("Read", exact=True).check()
    expect(page.get_by_label("Level")).to_have_value(re.compile("^3"))
    progress = "13 words right so far. 5 more to the next level. Letters to work on: q."
    expect(page.locator("#progress")).to_have_text(progress)
    page.close()


def test_a_take_that_an_earlier_release_queued_is_saved(chromium, server):
    shutil.rmtree(server.recordings, ignore_errors=True)
    frames = [{"time": at / 10, "hands": hands} for at, hands in enumerate(held("l", 1.2))]
    page = opened(chromium, server.url).page
    queue = json.dumps([{"phrase": "l", "frames": frames}])
    page.evaluate("queue => localStorage.setItem('dactylo takes', queue)", queue)
    page.get_by_label("Adapt", exact=True).check()
    expect(page.locator("#count")).to_contain_text("1 take is saved")
    page.close()


def test_the_commands_name_a_free_folder_and_start_the_same_server(chromium, server, topics):
    (server.folder / "mine").mkdir()
    page = opened(chromium, server.url).page
    page.get_by_label("Adapt", exact=True).check()
    expect(page.locator("#commands")).to_contain_text("dactylo serve")
    train, serve = map(shlex.split, page.locator("#commands").text_content().splitlines())
    takes, words = str(server.recordings), serve[-2]
    assert train == ["dactylo", "train", "spelling", takes, "--from", "builtin", "--out", "mine-2"]
    flags = ["--recordings", takes, "--port", str(server.port), "--words", words, "--only-words"]
    assert serve == ["dactylo", "serve", "mine-2", str(topics), *flags]
    assert words.endswith("my words.txt")
    page.close()


@pytest.mark.parametrize(
    ("first", "data", "start"),
    [
        ("builtin", "takes", "builtin"),
        ("school", "takes", "school"),
        ("gone", "takes", "mine"),
        ("builtin", "other", "mine"),
    ],
)
def test_a_second_round_starts_where_the_first_did(tmp_path, monkeypatch, first, data, start):
    monkeypatch.chdir(tmp_path)
    for name in "school", "mine":
        manifest = shutil.copytree(BUILTIN, tmp_path / name) / "dactylo.json"
    training = {"training": {"from": first, "data": data}}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | training))
    restart = describe_restart(ServerState(["mine"], tmp_path / "takes"), None, {})
    assert (restart.start, restart.out, restart.others) == (start, "mine-2", [])


def test_a_command_is_quoted_for_every_shell(modules):
    paths = ["a/b", r"C:\Ann's takes", "my $HOME"]
    script = "async paths => paths.map((await import('/static/commands.js')).quoted)"
    assert modules.evaluate(script, paths) == ["a/b", '"C:\\Ann\'s takes"', "'my $HOME'"]

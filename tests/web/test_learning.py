"""Practice and Teach."""

import json
import shlex
import shutil

import pytest
from playwright.sync_api import expect

import dactylo
from dactylo.server.app import describe_restart
from dactylo.server.state import ServerState
from dactylo.spelling.config import BUILTIN
from tests.web.page import PAUSE, STILL_CAMERA, frames_of, held, opened, show, spell


def takes_of(letter, count=1):
    """Frames for exactly so many takes, even if a busy server drops a few of them."""
    return [*PAUSE[:2], *held(letter, 5.1)] * count


@pytest.fixture(scope="module")
def server(serving, topics, tmp_path_factory):
    """Its list would turn every reading into one word, if Practice used it."""
    words = tmp_path_factory.mktemp("list") / "my words.txt"
    words.write_text("by\n")
    return serving(topics, "--words", words, "--only-words")


@pytest.fixture(scope="module")
def modules(chromium, server):
    """A page from which the live page's modules can be imported."""
    page = chromium(*STILL_CAMERA).page
    page.goto(f"{server.url}/docs")
    return page


def practise(page, word):
    page.get_by_label("Practice").check()
    page.get_by_label("A word of your own").fill(word)
    page.keyboard.press("Enter")


def teach(page, only):
    page.get_by_label("Teach", exact=True).check()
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
    show(page, PAUSE[:8])
    expect(verdict).to_have_text("That's it!")
    expect(letters).to_have_count(3)  # the next word, of the first level

    show(page, frames_of("cab"))
    page.get_by_label("Spell", exact=True).check()
    show(page, held("b", 1), PAUSE)
    assert page.locator("#text").text_content() == ""

    page.reload()
    page.get_by_label("Practice").check()
    expect(page.locator("#progress")).to_contain_text("1 word right so far")
    expect(page.locator("#progress")).to_contain_text("Letters to work on: d.")
    page.close()


@pytest.fixture(scope="module")
def doubtful(reader):
    """Frames that the prior would read otherwise, and their reading without it."""

    def read(frames, language):
        stream = reader.stream(language=language)
        for at, hands in enumerate(frames + PAUSE):
            stream.push(hands, at / 10)
        return stream.read().text

    takes = (frames_of("vow", seed) for seed in range(100))  # it could be 206
    frames = next(each for each in takes if read(each, "en") != read(each, "none"))
    return frames, read(frames, "none")


def test_practice_reads_without_the_prior(chromium, url, doubtful):
    frames, literal = doubtful
    page = opened(chromium, url).page
    practise(page, "123")
    show(page, frames, PAUSE)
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


def test_a_missed_letter_comes_more_often_and_right_words_raise_the_level(modules):
    before, after, level, levels = modules.evaluate("""async () => {
      const [{ Progress }, { judge }, { LEVELS }] = await Promise.all(
        ["progress", "judge", "words"].map((name) => import(`/static/${name}.js`)));
      let seed = 1;
      Math.random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
      const progress = new Progress();
      const draw = () => Array.from({ length: 300 }, () => progress.nextWord());
      const before = draw();
      progress.record("cab", judge("cab", "ab", true));
      const after = draw();
      for (let count = 0; count < 6; count++) {
        const word = progress.nextWord();
        progress.record(word, judge(word, word, true));
      }
      return [before, after, new Progress().state.level, LEVELS.map(({ words }) => words)];
    }""")
    assert sum("c" in word for word in after) > 2 * sum("c" in word for word in before)
    assert (set(before), level) == (set(levels[0]), 1)
    assert len({letter for words in levels for word in words for letter in word}) == 26


def test_teach_ends_with_enough_takes_and_any_can_be_removed_after_a_reload(chromium, url, server):
    page = opened(chromium, url).page
    teach(page, "l")
    show(page, takes_of("l", 3))
    expect(page.locator("#step")).to_contain_text("That is enough")
    expect(page.locator("#count")).to_contain_text("3 takes are saved")

    page.reload()
    page.get_by_role("button", name="Remove take 1 of l").dblclick(delay=150)
    expect(page.locator("#takes li", has=page.get_by_text("l", exact=True))).to_contain_text("2/3")
    takes = server.recordings
    if url != server.url:
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        takes = server.folder / download.value.suggested_filename
        download.value.save_as(takes)
        expect(page.locator("#commands")).to_contain_text(f"spelling {takes.name} --from builtin")
    assert [each.text for each in dactylo.evaluate("builtin", takes).predictions] == ["l", "l"]
    page.close()


def test_undo_takes_back_only_the_last_take_even_if_it_is_unsaved_or_refused(chromium, server):
    shutil.rmtree(server.recordings, ignore_errors=True)
    page = opened(chromium, server.url).page
    count, undo = page.locator("#count"), page.get_by_role("button", name="Undo the last take")
    teach(page, "y")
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


def test_a_take_that_an_earlier_release_queued_is_saved(chromium, server):
    shutil.rmtree(server.recordings, ignore_errors=True)
    frames = [{"time": at / 10, "hands": hands} for at, hands in enumerate(held("l", 1.2))]
    page = opened(chromium, server.url).page
    queue = json.dumps([{"phrase": "l", "frames": frames}])
    page.evaluate("queue => localStorage.setItem('dactylo takes', queue)", queue)
    page.get_by_label("Teach", exact=True).check()
    expect(page.locator("#count")).to_contain_text("1 take is saved")
    page.close()


def test_the_commands_name_a_free_folder_and_start_the_same_server(chromium, server, topics):
    (server.folder / "mine").mkdir()
    page = opened(chromium, server.url).page
    page.get_by_label("Teach", exact=True).check()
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

"""dactylo.js gives Python's results. Both get the same input, in real Chromium."""

import json
import shutil
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import Error

import dactylo
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.data.landmarks import detected, mirrored, no_hands
from dactylo.spelling.decoding.language import load_prior
from dactylo.spelling.results import transcript_as_dict
from tests.helpers import TINY_SEQ2SEQ, grey, one_hand, spelled, untrained, write_video
from tests.text.helpers import labelled
from tests.web.page import SITE

FORMAT_1 = Path(__file__).parents[1] / "format-1"
TEXTS = [
    *(text for text, _ in labelled(20, seed=5)),
    "OTTER, or café 🍐?\r\n",
    "the " * 900 + "drill",
    "<unk>",
    " \u2003\x1c",
    None,
]


class Loaded:
    """A site's model, in a page of another folder."""

    def __init__(self, chromium, host, path, **options):
        self.watched = chromium()
        self.page = self.watched.page
        self.page.goto(host.url)
        script = """async ([path, options]) => {
          const { load } = await import(`./${path}/dactylo.js`);
          window.progress = [];
          const onProgress = (each) => progress.push(each);
          window.model = await load(path, { ...options, onProgress });
        }"""
        self.page.evaluate(script, [path, {"tracker": False} | options])

    def call(self, method, first, **options):
        """All goes as JSON, with null for NaN. Playwright's own way is slow, and drops keys."""
        is_array = isinstance(first, np.ndarray)
        first = json.dumps(first.tolist()).replace("NaN", "null") if is_array else json.dumps(first)
        script = """async ([name, first, options]) =>
          JSON.stringify(await model[name](JSON.parse(first), JSON.parse(options)))"""
        return json.loads(self.page.evaluate(script, [method, first, json.dumps(options)]))


@pytest.fixture(scope="module")
def model(chromium, host, site):
    return Loaded(chromium, host, SITE)


def flattened(value, path=""):
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not (isinstance(value, dict) and value):
        return {path: value or None if isinstance(value, dict) else value}
    return {k: v for name in value for k, v in flattened(value[name], f"{path}/{name}").items()}


def assert_same(javascript, python, tolerance=2e-3):
    """The same keys, texts and labels, and numbers but for rounding."""
    assert flattened(javascript) == pytest.approx(flattened(python), abs=tolerance)


def assert_reads_alike(model, reader, frames, **options):
    expected = reader.transcribe(frames, **options)
    assert_same(
        model.call("transcribe", frames, **options),
        transcript_as_dict(expected, "alternatives" in options),
    )


def assert_labels_alike(model, folder, tolerance=2e-3, **options):
    classifier = dactylo.load(folder)
    results = classifier.classify(TEXTS, **options)
    expected = [classifier.as_dict(each, top=options.get("top", 0)) for each in results]
    assert_same(model.call("classify", TEXTS, **options), expected, tolerance)


@pytest.mark.parametrize("name", ["words", "fluent", "sentences"])
def test_every_real_clip_reads_as_in_python(model, reader, real, name):
    entries = read_entries(real / name)
    clips = list(read_clips(entries))
    assert len(clips) == len(entries) > 0
    for position, clip in clips:
        entry = entries[position]
        assert_reads_alike(model, reader, clip.frames, fps=entry.fps, aspect=entry.aspect)


@settings(max_examples=15)
@given(
    st.text("abcmnovwz026 ", min_size=1, max_size=6).filter(str.strip),
    st.integers(0, 99),
    st.sampled_from([10, 15, 24, 30, 60]),
    st.sampled_from(["en", "none"]),
    st.sampled_from(["all", "letters", "digits"]),
)
def test_a_clip_with_lost_and_swapped_hands_reads_as_in_python(
    model, reader, phrase, seed, fps, language, characters
):
    frames, rng = spelled(phrase, seed=seed).copy(), np.random.default_rng(seed)
    if seed % 2:  # an idle hand, low in the picture
        frames[:, 1] = frames[detected(frames)][0] + np.float32([0.4, 0.5, 0])
    swapped = rng.random(len(frames)) < 0.3
    frames[swapped] = frames[swapped, ::-1]
    frames[rng.random(frames.shape[:2]) < 0.1] = rng.choice([0, np.nan])
    options = {"fps": fps, "aspect": 1.2, "language": language, "alternatives": 3}
    assert_reads_alike(model, reader, frames, characters=characters, **options)


def test_a_long_quick_sentence_with_gaps_reads_as_in_python(model, reader):
    frames = spelled("thekettleisboilingagain" * 7, pace=0.22).copy()
    frames[np.arange(len(frames)) % 70 > 61] = np.nan
    assert len(frames) > 30 * 30
    assert "kettle is boiling" in reader.transcribe(frames).text
    assert_reads_alike(model, reader, frames, alternatives=3)


def test_the_prior_scores_as_in_python(model):
    words = ["t", "cream", "okafor", "417", "b2", "don't", "www.garden.", "-", "ñu", "ab" * 30]
    cases = list(product(words, [False, True], ["", "ice", "zzzz"]))
    script = """async ([site, cases]) => {
      const { LanguagePrior } = await import(`./${site}/runtime/spelling/prior.js`);
      const file = await fetch(`${site}/models/prior-en.safetensors`);
      const prior = new LanguagePrior(await file.arrayBuffer());
      return cases.map((each) => prior.bonus(...each));
    }"""
    expected = [load_prior("en").bonus(*each) for each in cases]
    assert model.page.evaluate(script, [SITE, cases]) == pytest.approx(expected, abs=1e-5)


def test_a_clip_of_several_windows_and_empty_ones_read_as_in_python(model, reader):
    word = one_hand("black")
    long = np.concatenate([*[word] * 4, no_hands(1000)[:, 0], one_hand("lady")])
    for frames in long, word[..., :2], no_hands(9), no_hands(0):
        assert_reads_alike(model, reader, frames, alternatives=2)


def test_a_hand_may_be_null_or_mediapipe_s_objects(model):
    hands = [hand.tolist() if detected(hand) else None for hand in one_hand("cab")]
    objects = [[[dict(zip("xyz", p, strict=True)) for p in hand]] if hand else [] for hand in hands]
    assert [model.call("transcribe", each)["text"] for each in (hands, objects)] == ["cab", "cab"]


def stream_in_both(page, path, reader, pictures, every):
    """Return each side's replies to the same pictures, which are read so many at a time."""
    batches = [pictures[at : at + every] for at in range(0, len(pictures), every)]
    script = """async ([path, batches]) => {
      const site = await (await import(`./${path}/runtime/site.js`)).Site.open(path);
      const worker = site.startWorker("models");
      await worker.call("load", [site.index, await site.download(site.index.model_files)]);
      const { language } = site.index.spelling;
      const decoding = { language, characters: "all", alternatives: 3 };
      await worker.call("openStream", [0, decoding]);
      const replies = [];
      for (const batch of JSON.parse(batches)) {
        replies.push(await worker.call("readStream", [0, batch, !batch.length]));
      }
      worker.close();
      return JSON.stringify(replies);
    }"""
    as_json = [[{"hands": h.tolist(), "seconds": time} for h, time in each] for each in batches]
    stream, expected = reader.stream(alternatives=3), []
    for batch in [*batches, []]:
        for hands, seconds in batch:
            stream.push(hands, seconds)
        live = stream.read() if batch else stream.finish()
        expected.append(
            {k: v for k, v in asdict(live).items() if k != "note"} | {"text": live.text}
        )
    return json.loads(page.evaluate(script, [path, json.dumps([*as_json, []])])), expected


def at_uneven_times(frames, start):
    kept = np.flatnonzero(np.random.default_rng(0).random(len(frames)) < 0.5)
    return [(frames[at][detected(frames[at])], start + int(at) / 30) for at in kept]


def test_a_stream_gives_python_s_replies_through_pauses_and_a_long_phrase(model, reader):
    long = np.concatenate([spelled("quick lady")] * 6)
    assert len(long) > 30 * 30
    first = np.concatenate([spelled("cab"), no_hands(70), spelled("b0")])
    pictures = at_uneven_times(first, 5) + at_uneven_times(long, 100)
    replies, expected = stream_in_both(model.page, SITE, reader, pictures, every=70)
    assert any(each["tail"] and "lady" in each["settled"] for each in replies)
    assert_same(replies, expected)


@pytest.mark.usefixtures("real_exporter")
def test_an_encoder_decoder_reads_as_in_python(chromium, host, publish, tmp_path):
    from safetensors.torch import save

    network = untrained(TINY_SEQ2SEQ, "abc ")
    network.decoder.head.weight.detach()[4:] = 0  # or it would end before its first letter
    manifest = SpellingManifest(
        architecture=TINY_SEQ2SEQ, alphabet="abc ", columns=TINY_SEQ2SEQ.columns
    )
    ModelFolder(tmp_path / "weights").finish(manifest, b"", save(network.state_dict()))
    reader = dactylo.load(dactylo.export(tmp_path / "weights", out=tmp_path / "m").path)
    publish(tmp_path / "m", "seq2seq")
    model = Loaded(chromium, host, "seq2seq")
    assert reader.transcribe(spelled("cab")).text
    for frames in spelled("cab"), mirrored(spelled("cab")):
        assert_reads_alike(model, reader, frames)
        pictures = at_uneven_times(frames, 0)
        assert_same(*stream_in_both(model.page, "seq2seq", reader, pictures, every=999))
    with pytest.raises(Error, match="no language en"):
        model.call("transcribe", [], language="en")


def test_a_real_video_is_read_from_a_blob_with_python_s_times(model, reader, real, host):
    video = shutil.copy(real / "videos" / "clip6.mp4", host.folder)
    script = (
        "async () => model.transcribe(new File([await (await fetch('clip6.mp4')).blob()], 'a'))"
    )
    result, expected = model.page.evaluate(script), reader.transcribe(video)
    assert (result["source"], result["text"]) == ("a", "bear")
    times = [each["start"] for each in result["characters"]]
    assert times == pytest.approx([each.start for each in expected.characters], abs=0.15)
    assert model.watched.errors == []


def test_a_stream_reads_a_playing_video_until_it_is_stopped(model, host):
    write_video(host.folder / "grey.webm", grey(10), fps=10, codec="libvpx")
    script = """async () => {
      const video = document.createElement("video");
      Object.assign(video, { src: "grey.webm", muted: true, loop: true });
      document.body.append(video);
      await video.play();
      const [times, texts] = [[], []];
      let stream;
      await new Promise((resolve, onError) => {
        const onHands = (_, seconds) => times.push(seconds) === 14 && resolve();
        stream = model.stream(video, ({ text }) => texts.push(text), { onHands, onError });
      });
      await stream.stop();
      const calls = times.length + texts.length;
      await new Promise((resolve) => setTimeout(resolve, 400));
      video.remove();
      return [times, texts, times.length + texts.length - calls];
    }"""
    times, texts, late_calls = model.page.evaluate(script)
    assert times == sorted(set(times))  # although the video has started again
    assert (set(texts), late_calls) == ({""}, 0)
    assert model.watched.origins() == {host.url}


def test_a_slow_video_is_tracked_at_its_own_rate(model, host):
    pictures = [picture + 30 * at for at, picture in enumerate(grey(3))]
    write_video(host.folder / "slow.webm", pictures, fps=10, codec="libvpx")
    script = """async () => {
      const [file, shares] = [await (await fetch("slow.webm")).blob(), []];
      const { note } = await model.transcribe(file, { onProgress: (share) => shares.push(share) });
      return [note, ...shares];
    }"""
    note, *shares = model.page.evaluate(script)
    assert note == "no hand was found"
    # Of nine seeks. A busy browser shows a picture late, and the last one is then tracked again.
    assert len(shares) in (3, 4)


@pytest.mark.parametrize("options", [{}, {"top": 2, "threshold": 0.99}])
def test_texts_get_python_s_labels_scores_and_familiarity(model, topics, options):
    assert "familiarity" in model.call("classify", "a pear")[0]
    assert_labels_alike(model, topics, **options)


@pytest.mark.parametrize("kind", ["binary", "multi-label", "ensemble"])
def test_every_kind_of_text_model_labels_as_in_python(
    chromium, host, publish, topics, tmp_path, kind
):
    def changed(name, **fields):
        manifest = shutil.copytree(topics, tmp_path / name) / "dactylo.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | fields))
        return manifest.parent

    labels = dactylo.load(topics).labels
    if kind == "binary":
        folder = FORMAT_1 / "text"
    elif kind == "multi-label":
        rule = {"thresholds": {"constructor": 0.2}, "shifts": {"__proto__": 3}}
        folder = changed("m", labels=["constructor", "__proto__", "7"], multi_label="|", **rule)
    else:
        folder = tmp_path / "both"
        dactylo.ensemble([topics, changed("m", labels=labels[::-1], scale=0.5)], out=folder)
    publish(folder, kind)
    model = Loaded(chromium, host, kind)
    assert_labels_alike(model, folder)
    assert_labels_alike(model, folder, top=1, threshold=0.9)
    first, second, *_ = dactylo.load(folder).labels
    for threshold in {first: 0.9}, {second: 0.9}, {second: 0.999, "": 0.6}:
        assert_labels_alike(model, folder, threshold=threshold)
    with pytest.raises(Error, match="no fingerspelling model"):
        model.call("transcribe", [])


def test_a_video_that_never_opens_is_given_up_on(chromium, host, site):
    page = Loaded(chromium, host, SITE).page
    page.evaluate("""() => {
      Object.defineProperty(HTMLMediaElement.prototype, "src", { set() {} });
      const wait = setTimeout;
      window.setTimeout = (callback, milliseconds) => wait(callback, milliseconds / 1000);
    }""")
    with pytest.raises(Error, match=r"Cannot read a\.mp4"):
        page.evaluate("model.transcribe(new File([], 'a.mp4'))")
    page.close()


def test_loading_reports_every_byte_and_starts_a_worker(chromium, host, site):
    model = Loaded(chromium, host, SITE, tracker=True)
    progress = model.page.evaluate("progress")
    loaded = [each["loaded"] for each in progress]
    assert loaded == sorted(loaded)
    assert {each["total"] for each in progress} == {loaded[-1]}
    assert loaded[-1] > 35e6
    assert [worker.url.rpartition("/")[2] for worker in model.page.workers] == ["worker.js"]
    model.page.evaluate("model.close()")
    with pytest.raises(Error, match="closed"):
        model.call("classify", ["a"])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("model.transcribe([[[1, 2, 3]]])", "frame 0"),
        ("model.transcribe([Array(126).fill(0.5)])", "frame 0"),
        ("model.transcribe([null, Array(21).fill(['1', '2'])])", "frame 1"),
        ("model.transcribe('clip.mp4')", "as a Blob"),
        ("model.transcribe([], { fps: 0 })", "fps is 0"),
        ("model.transcribe([], { aspect: '4:3' })", "aspect is 4:3"),
        ("model.transcribe(Array(15000).fill(null), { fps: 1 })", "4 hours"),
        ("model.transcribe([], { words: ['a'] })", "no option words"),
        ("model.transcribe([], { language: 'de' })", "en, none"),
        ("model.transcribe([], { characters: 'vowels' })", "letters, digits, all"),
        ("model.transcribe(new File(['junk'], 'a.mp4'))", "Cannot read a.mp4"),
        ("model.stream(document.body, () => {})", "<video>"),
        ("model.classify([{ text: 'a' }])", "array of strings"),
        ("model.classify(['a'.repeat(1e6 + 1)])", "1,000,000 characters"),
        ("model.classify(['a'], { threshold: 50 })", "from 0 to 1"),
        ("model.classify(['a'], { threshold: { nope: 0.5 } })", "The labels are"),
        (f"import('./{SITE}/dactylo.js').then(({{ load }}) => load('nowhere'))", "says 404"),
    ],
)
def test_a_mistake_gets_a_clear_error_and_the_model_goes_on(model, call, cause):
    with pytest.raises(Error, match=cause):
        model.page.evaluate(f"async () => {call}")
    assert model.call("classify", "a saw")[0]["label"] == "tool"

import json
import random
import re
import shlex
import shutil
from pathlib import Path

import pytest

import dactylo
from dactylo.report import charts
from dactylo.report.pages import write_comparison
from dactylo.text.results import CurvePoint
from tests.browser import DESKTOP, PHONE, cells
from tests.helpers import refusal, run
from tests.text.helpers import CLUES, labelled, read_csv, sentence, write_csv
from tests.traces import real_exporter

MARKUP = '</script><img src=x onerror=alert(1)>"{{ 7*7 }}'
NAMES = {"Fruit": MARKUP, "animal": "حيوان 🦦", "tool": "t" * 400}
BINARY = Path(__file__).parents[1] / "format-1" / "text"
"""It gives "1" to the texts about tools."""


def shown(*figures):
    return [f"{x:.3f}" if isinstance(x, float) else f"{x:,}" for x in figures]


def evaluated(*arguments):
    return json.loads(run("evaluate", *arguments, "--json").stdout)


def edit_manifest(folder, **fields):
    path = folder / "dactylo.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture(params=["binary", "multi-class", "multi-label"])
def doubtful(request, topics, tmp_path):
    """A model whose scores are spread out, a table that it often gets wrong, and one label."""
    rng, is_binary = random.Random(0), request.param == "binary"
    model = shutil.copytree(BINARY if is_binary else topics, tmp_path / "m")
    edit_manifest(model, scale=0.5, thresholds={"1": 0.2} if is_binary else {})
    if request.param == "multi-label":
        edit_manifest(model, multi_label="|", thresholds=dict.fromkeys(CLUES, 0.6))
    rows = []
    for number in range(160):
        kinds = rng.choices(list(CLUES), k=2)
        text = sentence(rng, *(rng.choice(CLUES[kind]) for kind in kinds))
        label = "|".join(kinds) if request.param == "multi-label" else kinds[0]
        rows.append((f"T-{number}", text, int(label == "tool") if is_binary else label))
    table = write_csv(tmp_path / "t.csv", rows, ["ticket_id", "text", "label"])
    return model, table, "1" if is_binary else "tool"


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """One epoch and no validation, with labels that are hard to show."""
    folder = tmp_path_factory.mktemp("odd")
    table = write_csv(folder / "t.csv", [(text, NAMES[label]) for text, label in labelled(600)])
    with real_exporter():
        dactylo.train_text(table, out=folder / "<b>m", backbone="tfidf", epochs=1, valid_share=0)
    return folder / "<b>m"


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP])
def test_every_figure_is_the_json_s(chromium, topics, tmp_path, viewport):
    rows = [*labelled(200, seed=3), *((f"{t} {t}", "tool") for t, _ in labelled(45, seed=4))]
    table, report = write_csv(tmp_path / "t.csv", rows), tmp_path / "r.html"
    figures = evaluated(topics, table, "--report", report)
    page = chromium(viewport=viewport).open_file(report)
    for listed in "by_label", "confusions", "by_length", "mistakes":
        assert figures[listed], listed

    for name in "macro_f1", "accuracy":
        expected = shown(figures[name], *figures["intervals"][name], figures["baseline"][name])
        assert re.findall(r"\d\.\d+", page.inner_text(f"#{name}")) == expected
    assert sorted(cells(page, "#labels")) == sorted(
        [label, *shown(s["rows"], s["precision"], s["recall"], s["f1"])]
        for label, s in figures["by_label"].items()
    )
    pairs = {(each["true"], each["given"]): str(each["rows"]) for each in figures["confusions"]}
    assert [row[1:] for row in cells(page, ".matrix")] == [
        [pairs.get((true, given), "") for given in figures["by_label"]]
        for true in figures["by_label"]
    ]
    assert cells(page, "#pairs") == [[*pair, n] for pair, n in pairs.items() if pair[0] != pair[1]]
    assert [row[1:] for row in cells(page, "#lengths")] == [
        shown(each["rows"], each["accuracy"]) for each in figures["by_length"]
    ]
    assert shown(figures["stored"]["precision"])[0] in page.inner_text("#scores")
    assert page.locator("blockquote").all_inner_texts() == [m["text"] for m in figures["mistakes"]]


@pytest.mark.usefixtures("blank_charts")
def test_the_copied_flag_gives_the_figures_that_were_shown(chromium, doubtful, tmp_path):
    model, table, label = doubtful
    figures = evaluated(model, table, "--report", tmp_path / "r.html")
    watched = chromium(permissions=["clipboard-read", "clipboard-write"])
    page = watched.open_file(tmp_path / "r.html")
    page.locator("#thresholds th:text-is('0.55')").click()
    page.press("#threshold", "ArrowRight")
    page.get_by_role("button", name="Copy").click()
    page.get_by_text("Copied.").wait_for()
    flag = page.evaluate("navigator.clipboard.readText()").split()
    assert flag == ["--threshold", "0.56"]

    def check_row(point):
        expected = shown(*(point[key] for key in ("precision", "recall", "coverage", "given")))
        assert page.inner_text("#thresholds [aria-current=true]").split() == ["0.56", *expected]
        assert page.locator("#figures strong").all_inner_texts() == expected[:3]

    followed = evaluated(model, table, *flag)
    assert followed["stored"]["threshold"] == 0.56
    assert followed["stored"]["given"] != figures["stored"]["given"]
    check_row(followed["stored"])
    page.select_option("#view", index=1)
    check_row(followed["by_label"][page.inner_text("#view :checked")])
    page.select_option("#view", label=label)
    check_row(followed["by_label"][label])
    assert cells(page, "#thresholds")[0][1] == shown(figures["by_label"][label]["precision"])[0]
    if label == "tool":
        assert page.inner_text("#flag") == "--threshold tool=0.56"
        moved = evaluated(model, table, "--threshold", "tool=0.56")["by_label"]
        check_row(moved["tool"])
        assert moved["animal"] == figures["by_label"]["animal"]

    rows, listed = read_csv(table), page.locator("#mistakes li").all_inner_texts()
    kinds = list(figures["mistake_counts"])
    mistakes = sorted(figures["mistakes"], key=lambda each: kinds.index(each["kind"]))
    assert mistakes
    for item, mistake in zip(listed, mistakes, strict=True):
        row_id, text, _ = rows[mistake["row"]]
        assert item.split("\n")[0] == text
        assert f"Row {mistake['row']}, id {row_id}" in item
        scores = {each["label"]: shown(each["score"])[0] for each in mistake["scores"]}
        named = {(name, scores[name]) for name in (mistake["label"], *mistake["given"])}
        assert set(re.findall(r"(\w+) at (\d\.\d+)", item)) == named
    headings = page.locator("#mistakes h3").all_inner_texts()
    for heading, (kind, count) in zip(headings, figures["mistake_counts"].items(), strict=True):
        shown_rows = sum(1 + each["copies"] for each in mistakes if each["kind"] == kind)
        assert set(map(int, re.findall(r"\d+", heading))) == {shown_rows, count}
    assert watched.errors == []


@pytest.mark.parametrize("doubtful", ["multi-label"], indirect=True)
@pytest.mark.usefixtures("blank_charts")
def test_a_label_s_own_threshold_moves_it_alone_and_is_named(chromium, doubtful, tmp_path):
    model, table, _ = doubtful
    before = dactylo.evaluate(model, table)
    result = run("evaluate", model, table, "--threshold=tool=0.4", "--report", tmp_path / "r.html")
    page = chromium().open_file(tmp_path / "r.html")
    for text in result.stdout, page.inner_text("#answer"):
        assert "options (threshold: 0.4 for tool)" in text
    assert {"tool\nthreshold 0.400", "animal\nthreshold 0.600"} < {
        row[0] for row in cells(page, "#labels")
    }
    (point,) = (each for each in before.label_curve("tool") if each.threshold == 0.4)
    assert point.given > before.by_label["tool"].given
    printed = {line.split()[0]: line.split() for line in result.stdout.splitlines() if line.strip()}
    for label, each in (before.by_label | {"tool": point}).items():
        _, _, precision, recall, _, coverage = printed[label]
        assert [precision, recall, coverage] == shown(each.precision, each.recall, each.coverage)
    assert "only if it got all of its labels" in result.stdout


@pytest.mark.usefixtures("blank_charts")
def test_figures_that_few_labels_distort_or_leave_undefined_are_explained(
    chromium, topics, tmp_path
):
    rows = [*[("the saw", "tool")] * 3, ("the otter", "tool"), ("a saw", "Fruit")]
    table = write_csv(tmp_path / "t.csv", rows)
    printed = run("evaluate", topics, table, "--report", tmp_path / "r.html").stdout
    page = chromium().open_file(tmp_path / "r.html")
    for text in printed, page.inner_text("#answer"):
        assert "macro-F1 0.250" in text
        assert "0 for 1 label that the model gave and no row has" in text
        assert "2 labels that the rows do have, it is 0.375" in text
    assert re.search(r"Fruit +1 +- +0.000", printed)
    assert cells(page, "#labels")[0] == ["Fruit", "1", "\N{EN DASH}", "0.000", "0.000"]


@pytest.mark.usefixtures("blank_charts")
def test_a_table_without_a_positive_row_leads_with_accuracy(chromium, tmp_path):
    table = write_csv(tmp_path / "t.csv", [("it was the saw", 0), *[("it was a pear", 0)] * 3])
    printed = run("evaluate", BINARY, table, "--report", tmp_path / "r.html").stdout
    page = chromium().open_file(tmp_path / "r.html")
    for text in printed, page.inner_text("#answer"):
        assert "F1 cannot be measured" in text
        assert re.search(r"\w+ \d\.\d+", text)[0] == "accuracy 0.750"
    assert page.locator(".headline h3").all_inner_texts() == ["Accuracy"]
    assert {row[2] for row in cells(page, "#thresholds")} == {"\N{EN DASH}"}


@pytest.mark.usefixtures("blank_charts")
@pytest.mark.parametrize(
    ("scores", "more", "verdict"),
    [
        ([0, 0], {"positive_rows": 0}, "F1 cannot tell the models apart"),
        ([0.9, 0.5], {}, "a scores best, with F1 0.900 on 9 held-out rows, where guessing"),
        ([0.9, 0.85], {}, "The lead over b is within its interval"),
        ([0.9001, 0.9], {}, "a and b tie"),
        ([0.9], {"unfinished": ("b", "c")}, "b and c have not finished"),
    ],
)
def test_a_comparison_claims_no_more_than_it_shows(tmp_path, scores, more, verdict):
    models = tuple(
        dactylo.Candidate(name, name, score, (score - 0.1, 1), 100.0, 1000, "int8", 1.0)
        for name, score in zip("ab", scores, strict=False)
    )
    comparison = dactylo.Comparison("t.csv", 9, "f1", 0.0, {}, "", models, **more)
    write_comparison(tmp_path / "r.html", comparison)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert verdict in page
    assert ("scores best" in page) == (scores[1:] in ([0.5], [0.85]))


def test_a_curve_that_starts_far_off_stays_readable():
    history = [
        dactylo.Epoch(epoch, epoch, 0, 0, loss, {"score": score})
        for epoch, (loss, score) in enumerate([(45, -9), (3, 0.5), (2, 0.9)])
    ]
    ticks = (
        re.findall(r">([^<]*\d[^<]*)</text>", charts.by_epoch(history, metric, "", 2).__html__())
        for metric in ("loss", "score")
    )
    assert all(re.fullmatch(r"[\d.]+|Kept: epoch 2", tick) for each in ticks for tick in each)


@pytest.mark.usefixtures("blank_charts")
def test_a_run_that_kept_its_starting_point_gives_one_number_of_steps(chromium, tmp_path):
    model = shutil.copytree(BINARY, tmp_path / "m")
    edit_manifest(model, training={"epochs": 12, "kept_epoch": 0, "steps": 0})
    table = write_csv(tmp_path / "t.csv", [("a saw", 1)])
    dactylo.evaluate(model, table, report=tmp_path / "r.html")
    training = chromium().open_file(tmp_path / "r.html").inner_text("#training")
    assert re.findall(r"\S* ?steps", training) == ["108 steps"]
    assert "as it was before the first step" in training


def test_the_curve_names_the_thresholds_that_there_is_room_for():
    points = [(0.07, 0.5, 0.9), (0.25, 0.6, 0.61), (0.3, 0.61, 0.6), (0.5, 0.8, 0.3), (0.9, 1, 0.1)]
    curve = [CurvePoint(*each, given=9) for each in points]
    svg = charts.precision_recall(curve, curve[3], "As stored").__html__()
    texts = re.findall(r">([\d.]+)</text>", svg)
    assert set(texts) & {f"{each.threshold}" for each in curve} == {"0.07", "0.3", "0.9"}


def test_a_training_run_reports_on_its_validation_rows(chromium, topics):
    page, info = chromium().open_file(topics / "report.html"), dactylo.inspect(topics)
    assert page.inner_text("#macro_f1 strong") == f"{info.validation['macro_f1']:.3f}"
    sections = page.locator("section").evaluate_all("all => all.map(each => `#${each.id}`)")
    assert "#training" in sections
    assert page.locator("nav a").evaluate_all("all => all.map(each => each.hash)") == sections
    score, loss, rate = page.locator("#training svg").all_text_contents()
    for words in "Training", "Validation", f"Kept: epoch {info.training['kept_epoch']}":
        assert words in score
        assert words in loss
    assert "Learning rate" in rate
    assert f"{info.parameters:,} parameters" in page.inner_text("#layers")
    assert page.locator(".diagram code").all_inner_texts()[-3:] == ["[tokens, 300]", "[300]", "[3]"]


@pytest.mark.slow
def test_a_tfidf_model_from_the_real_exporter_scores_each_clue_s_label_higher(odd):
    otter, drill = dactylo.load(odd).classify(["it was the otter", "it was the drill"])
    assert otter.scores[NAMES["animal"]] > drill.scores[NAMES["animal"]]
    assert drill.scores[NAMES["tool"]] > otter.scores[NAMES["tool"]]


def test_one_epoch_without_validation_says_that_there_is_no_score(chromium, odd):
    page = chromium().open_file(odd / "report.html")
    assert "Nothing was held out" in page.inner_text("#answer")
    assert page.inner_text("h1") == "<b>m"
    assert "1 epoch," in page.inner_text("#training")


def test_users_text_stays_text_and_a_label_without_rows_is_named(chromium, odd, tmp_path):
    rows = [(f"apple {MARKUP}", NAMES["tool"]), ("مرحبا saw 😀", "new"), ("saw " * 900, MARKUP)]
    dactylo.evaluate(odd, write_csv(tmp_path / "t.csv", rows), report=tmp_path / "r.html")
    watched = chromium(viewport=PHONE)
    page = watched.open_file(tmp_path / "r.html")
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2  # the threshold control's, and its figures
    assert MARKUP in page.locator("option").all_inner_texts()
    assert MARKUP in page.inner_text("#labels table")
    assert f"apple {MARKUP}" in page.inner_text("#mistakes")
    assert NAMES["animal"] in page.inner_text("#absent")
    for index, label in enumerate(dactylo.load(odd).labels, 1):
        page.select_option("#view", index=index)
        assert shlex.split(page.text_content("#flag")) == ["--threshold", f"{label}=0.5"]
        assert watched.overflow() == []
    assert "unknown to the model" in page.inner_text("#labels")
    direction = page.get_by_text("مرحبا").evaluate("quote => getComputedStyle(quote).direction")
    assert direction == "rtl"


@pytest.mark.usefixtures("blank_charts")
def test_very_many_labels_give_a_small_page_and_a_small_matrix(chromium, topics, tmp_path):
    rng = random.Random(0)
    rows = [(sentence(rng, "saw", length=3 if n % 20 else 150), f"{n:0300}") for n in range(3000)]
    table = write_csv(tmp_path / "t.csv", [*rows, *labelled(9)])
    dactylo.evaluate(topics, table, report=tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 500_000
    page = chromium(viewport=PHONE).open_file(tmp_path / "r.html")
    assert len(cells(page, ".matrix")) == 12
    assert page.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert "200 weakest of 3,003 labels" in page.inner_text("#labels")

    page.locator("#labels tr").nth(100).scroll_into_view_if_needed()
    contents, headings = (page.locator(each).bounding_box() for each in ("nav", "#labels thead"))
    assert (contents["y"], headings["y"]) == (0, pytest.approx(contents["height"], abs=1))
    page.emulate_media(media="print")
    hiding_rows = """[...document.querySelectorAll("main :has(tr, li)")]
        .filter(each => getComputedStyle(each).overflowY !== "visible").length"""
    assert page.evaluate(hiding_rows) == 0


def test_a_folder_with_its_graph_alone_still_gets_a_report(topics, tmp_path):
    shutil.copytree(topics, tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors", "*l"))
    dactylo.evaluate(tmp_path / "m", topics.with_name("t.csv"), report=tmp_path / "r.html")
    assert 'id="labels"' in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(("name", "cause"), [("t.csv", "would replace"), ("no/r.html", "folder")])
def test_a_report_that_cannot_be_written_is_refused_first(topics, tmp_path, name, cause):
    table = write_csv(tmp_path / "t.csv", labelled(3))
    assert cause in refusal("evaluate", topics, table, "--report", tmp_path / name)

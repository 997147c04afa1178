"""The walk of docs/routing.md, with real MiniLM on the synthetic tickets."""

import json
from pathlib import Path

import pytest

from tests.helpers import refusal, run
from tests.text.helpers import read_csv, write_csv

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("untraced")]

EXAMPLES = Path(__file__).parents[2] / "examples"
LABELS = EXAMPLES / "ticket-labels.csv"
JOBS = [
    "Are you hiring at the moment?",
    "I'd like to apply for the warehouse job",
    "Where can I send my CV?",
    "Do you offer internships for students?",
    "When will I hear back about my interview?",
]
STRANGE = "The mitochondria of marine algae divide at night"


def ok(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.stderr
    return result


def evaluated(model, table, *flags):
    return json.loads(ok("evaluate", model, table, "--json", *flags).stdout)


def test_from_label_names_to_a_routed_inbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets = read_csv(EXAMPLES / "synthetic-tickets.csv")[1:]
    inbox, test = tickets[:44], write_csv(Path("test.csv"), tickets[44:])
    table = [[text, ""] for text, _ in inbox]

    # Names, descriptions and an inbox without labels give a model, but nothing to calibrate on.
    first = ok(
        "train", "text", write_csv(Path("inbox.csv"), table), "--labels", LABELS, "--out", "v1"
    )
    assert "names and 44 unlabelled texts" in first.stderr
    assert evaluated("v1", test)["accuracy"] >= 0.75
    assert "--valid" in refusal("classify", "v1", "--text", "a", "--target-precision", 0.9)
    assert "labelled rows" in refusal("classify", "v1", "--text", "a", "--reject-unfamiliar")

    # A person labels what review asks for, then the rest, and slips once.
    ok("review", "inbox.csv", "--model", "v1", "--rows", 32, "--output", "todo.csv")
    header, *todo = read_csv(Path("todo.csv"))
    assert header == ["text", "label", "row", "reason", "suggestion", "confidence"]
    assert len({row[2] for row in todo}) == 32
    for text, _, row, reason, _, _ in todo:
        assert (text, reason) == (inbox[int(row) - 1][0], "unlabelled")
    table = [inbox[0], [inbox[1][0], "account"], *inbox[2:]]
    ok("review", write_csv(Path("inbox.csv"), table), "--output", "todo.csv")
    assert read_csv(Path("todo.csv"))[1][2:5] == ["2", "suspect", "delivery"]

    second = ok(
        "train", "text", write_csv(Path("inbox.csv"), inbox), "--labels", LABELS, "--out", "v2"
    )
    assert "Training on 44 rows" in second.stderr
    assert "5-fold cross-validation" in Path("v2/report.html").read_text("utf-8")
    before = evaluated("v2", test)["accuracy"]
    assert before >= 0.8

    # A new label needs only its own rows.
    jobs = write_csv(Path("jobs.csv"), [(text, "jobs") for text in JOBS])
    assert "of no use" not in ok("train", "text", jobs, "--from", "v2", "--out", "v3").stderr
    assert evaluated("v3", test)["accuracy"] >= before - 1 / 16
    assert ok("classify", "v3", "--text", "Do you have any vacancies?").stdout == "jobs\n"

    ok("export", "v2", "--slim", "--out", "slim")
    stored = b"".join(path.read_bytes() for path in Path("slim").iterdir())
    assert not any(text.encode() in stored for text, _ in inbox)
    flags = ["--target-precision", 0.8, "--reject-unfamiliar"]
    routed = evaluated("slim", test, *flags)
    assert routed["coverage"] >= 0.5
    assert routed["precision"] >= 0.8
    new = write_csv(Path("new.csv"), [["You charged my card twice"], [STRANGE]], ["text"])
    ok("classify", "slim", new, "--output", "routed.csv", *flags)
    header, billed, strange = read_csv(Path("routed.csv"))
    assert header == ["text", "prediction", "confidence", "label_1", "score_1", "familiarity"]
    assert (billed[1], strange[1]) == ("billing", "")
    assert strange[3] in {label for _, label in tickets}

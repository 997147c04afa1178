"""The API reference matches the code, and the manual's links lead somewhere."""

import re
import runpy
from collections import Counter
from pathlib import Path

import pytest

import dactylo

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs" / "api.md"
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")),
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "examples" / "README.md",
    ROOT / "src" / "dactylo" / "spelling" / "builtin" / "README.md",
]


def prose_of(page: Path) -> str:
    """Return a page without its code blocks."""
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text("utf-8"))


def anchors_of(page: Path) -> set[str]:
    """Return the anchors that GitHub gives a page's headings. It numbers repeated ones."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose_of(page))
    slugs = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def broken_links(page: Path) -> list[str]:
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


def test_the_api_reference_is_up_to_date():
    pytest.importorskip("sklearn")
    render = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))["render"]

    assert REFERENCE.read_text("utf-8") == render(), "Run `python scripts/api_reference.py`."


def test_the_api_reference_has_every_public_name():
    headings = re.findall(r"(?m)^### `(?:dactylo\.)?(\w+)`$", prose_of(REFERENCE))

    assert {*dactylo.__all__, "TextClassifier"} <= set(headings)


def test_a_broken_link_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text("# Top\n[a](#top) [b](#gone) [c](b.md)", "utf-8")
    assert broken_links(page) == ["#gone", "b.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_counts_as_broken(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b.c`\n\n```sh\n# comment\n[x](in-code.md)\n```\n\n"
        "[x](#a-bc) [x](page.md#a-bc) [x](https://example.org) [x](gone.md) [x](#comment)\n"
    )

    assert broken_links(page) == ["gone.md", "#comment"]

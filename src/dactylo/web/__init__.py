"""The scripts, styles and static pages that run in a browser, as plain ES modules."""

from pathlib import Path

ROOT = Path(__file__).parent
"""Holds `dactylo.js`, the library that an exported site runs its models with."""
RUNTIME = ROOT / "runtime"
"""The library's other modules, with a folder for each task."""
LIVE = ROOT / "live"
"""The live page, which the server and an exported site share."""
REPORT = ROOT / "report"
"""The scripts and styles that are inlined in reports."""
SHARED = ROOT / "shared"
"""What the live page and reports both use: the theme, DOM helpers, and drawing a tracked hand."""


def page_files() -> dict[str, Path]:
    """Return the live page's scripts and styles, by their addresses relative to the page."""
    files = (*SHARED.iterdir(), *LIVE.iterdir())
    return {f"static/{file.name}": file for file in files if file.suffix in {".css", ".js"}}

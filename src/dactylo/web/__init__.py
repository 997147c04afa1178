"""The scripts, styles and static pages that run in a browser."""

from pathlib import Path

LIVE = Path(__file__).with_name("live")
"""The live page, as plain ES modules."""
REPORT = Path(__file__).with_name("report")
"""The scripts and styles that are inlined in reports."""
SHARED = Path(__file__).with_name("shared")
"""What both use: the theme, and the drawing of a hand."""

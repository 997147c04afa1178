"""Results as the output of a notebook's cell.

They are plain tables and PNG plots without a style sheet, so they take the notebook's own look,
and survive a viewer that drops scripts and styles. The player alone has those, in a frame.
"""

from typing import Any

from dactylo import web
from dactylo.display import DrawnList
from dactylo.report import charts
from dactylo.report.pages import load_template, player_data, render_page
from dactylo.spelling.replay import Replay
from dactylo.text.results import METRIC_NAMES


def draw(result: object) -> str | None:
    """Call the macro of `cells.html` that is named after the result's class, if there is one."""
    if isinstance(result, DrawnList):
        return "".join(filter(None, map(draw, result))) or None
    helpers = {"charts": charts, "player": _player, "names": METRIC_NAMES}
    macros = load_template("cells.html", **helpers).module
    for kind in type(result).__mro__:
        if macro := getattr(macros, kind.__name__, None):
            # The classes stop MathJax 2 and 3 from taking a user's dollar signs for a formula.
            html = f'<div class="tex2jax_ignore mathjax_ignore">{macro(result)}</div>'
            return html.encode(errors="replace").decode()
    return None


def _player(replay: Replay) -> dict[str, Any]:
    """Return the reports' player as a page of its own, and the data that it plays."""
    data = player_data(replay)
    return data | {"page": render_page("player.html", [web.REPORT / "player.js"], data=data)}

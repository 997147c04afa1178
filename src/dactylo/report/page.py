"""Rendering a template as one self-contained HTML file."""

import base64
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dactylo import web
from dactylo.errors import pluralize
from dactylo.files import write_atomically

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_TEXT_CHARACTERS = 200
"""Users' names and labels are cut to this length, so that a page's size has a limit."""


def write_page(path: Path, template: str, scripts: Sequence[Path] = (), **values: Any) -> None:
    """Render a template to `path`. Its security policy lets only the given `scripts` run."""
    environment = Environment(
        loader=FileSystemLoader([_TEMPLATES, web.REPORT, web.SHARED]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": pluralize, "cut": _truncate, "grouped": "{:,}".format}
    environment.globals["contents"] = []  # each section adds its id and title
    script = "".join(map(_with_imports_inlined, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(script=script, digest=digest, **values)
    # JSON can hold half of a surrogate pair, which UTF-8 cannot.
    write_atomically(path, page.encode(errors="replace"))


def _with_imports_inlined(script: Path) -> str:
    """Replace a script's imports, which are all of shared modules, with those modules' code."""
    return re.sub(
        r'(?m)^import .* from "\./(.+)";$',
        lambda match: (web.SHARED / match[1]).read_text("utf-8"),
        script.read_text("utf-8"),
    )


def _truncate(text: object, limit: int = _MAX_TEXT_CHARACTERS) -> str:
    text = str(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"

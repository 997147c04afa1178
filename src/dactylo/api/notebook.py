"""Lets results draw themselves in a notebook. Their own layers may not import `report`."""

from dactylo.display import Drawn, as_html
from dactylo.errors import has_extra


@as_html.register
def _draw(result: Drawn) -> str | None:
    if not has_extra("report"):
        return None
    from dactylo.report.cells import draw

    return draw(result)

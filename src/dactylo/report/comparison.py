"""The page that `compare` writes."""

from pathlib import Path

from dactylo.report import charts
from dactylo.report.page import write_page
from dactylo.text.results import METRIC_NAMES, Comparison


def write_comparison(path: Path, comparison: Comparison) -> None:
    write_page(
        path,
        "comparison.html",
        result=comparison,
        measure=METRIC_NAMES[comparison.measure],
        megabytes=[model.size / 1e6 for model in comparison.models],
        charts=charts,
    )

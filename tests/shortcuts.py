"""The tests' ways to spare work, in a form that the processes they start can use too."""

import gc
from unittest.mock import patch

from tests.traces import shared_traces


def without_charts():
    """Reports are still written, but their charts are not rendered, which is most of their time."""
    blank = '<svg viewBox="0 0 1 1"></svg>'
    return patch("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(blank))


def spare_the_collector():
    """Keep the garbage collector from walking through torch's objects again and again."""
    gc.freeze()
    gc.set_threshold(500_000)


def with_shortcuts(traces, function, *arguments):
    """Call a function in a new process as a test would, with the traces in the folder `traces`."""
    spare_the_collector()
    with shared_traces(traces), without_charts():
        return function(*arguments)

"""Measuring the memory that a block of code keeps."""

import gc
import tracemalloc
from contextlib import contextmanager


@contextmanager
def memory_held():
    """Gives a function for the bytes held since the block began, without uncollected garbage."""

    def held():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    gc.freeze()  # or each collection would walk through all that earlier tests have imported
    tracemalloc.start()
    try:
        yield held
    finally:
        tracemalloc.stop()

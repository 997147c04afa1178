import threading
from itertools import count

import pytest

from dactylo.progress import cancel_event
from dactylo.text.inference import map_ahead


def test_results_keep_their_order_when_a_later_one_is_ready_first():
    second_is_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return -number

    assert list(map_ahead(work, range(5))) == [(number, -number) for number in range(5)]


def test_it_reads_only_a_little_ahead_and_closing_it_stops_the_work():
    numbers, began, stopped = count(), threading.Event(), []

    def work(number):
        if number:
            began.set()
            stopped.append(cancel_event.get().wait(30))

    results = map_ahead(work, numbers)
    next(results)
    began.wait(30)
    results.close()
    assert next(numbers) == 4
    assert set(stopped) == {True}


def test_an_error_comes_in_its_turn():
    results = map_ahead(lambda number: 6 // number, [3, 2, 0, 1])
    assert [next(results), next(results)] == [(3, 2), (2, 3)]
    with pytest.raises(ZeroDivisionError):
        next(results)

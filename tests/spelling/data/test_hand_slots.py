import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dactylo.spelling.data.hand_slots import SlotTracker, assign_slots
from dactylo.spelling.data.landmarks import detected, no_hands
from tests.helpers import one_hand

HAND = one_hand("b", pace=3)[45]


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), max_size=20))
def test_two_hands_keep_their_places_whatever_their_labels(plan):
    truth = np.stack([[HAND, HAND + np.float32(0.4)]] * (len(plan) + 1))
    labelled = truth.copy()
    for time, (first_lost, second_lost, swapped) in enumerate(plan, 1):
        truth[time, [first_lost, second_lost]] = np.nan
        labelled[time] = truth[time, ::-1] if swapped else truth[time]
    np.testing.assert_equal(assign_slots(labelled), truth)


@given(st.lists(st.sampled_from([0, 1, None]), min_size=1, max_size=20))
def test_the_one_hand_shortcut_equals_following_each_frame(places):
    frames, steadier = no_hands(len(places)), SlotTracker()
    for time, place in enumerate(places):
        if place is not None:
            frames[time, place] = HAND + time / 10
    plain = [steadier.place(frame[detected(frame)]) for frame in frames]
    np.testing.assert_equal(assign_slots(frames), np.stack(plain))


def test_one_hand_found_twice_is_one_hand():
    assert detected(SlotTracker().place(np.stack([HAND, HAND + 0.005]))).tolist() == [True, False]

import pytest

from dactylo.training.config import stepped_warmup_cosine_decay


@pytest.mark.parametrize("rise", [2, 10])
def test_ten_of_a_hundred_epochs_warm_up_and_the_rest_follow_a_cosine_to_zero(rise):
    rates = [stepped_warmup_cosine_decay(epoch / 100, rise) for epoch in range(101)]
    assert rates[:11] == pytest.approx([rise ** (epoch - 10) for epoch in range(11)])
    assert (rates[40], rates[55], rates[100]) == pytest.approx((0.75, 0.5, 0))
    assert stepped_warmup_cosine_decay(0.035, rise) == rates[3]

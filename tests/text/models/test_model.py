import torch
from hypothesis import given
from hypothesis import strategies as st

from dactylo.text.models.model import Centroids, leave_one_out_similarity


@given(st.integers(0, 99))
def test_leaving_a_row_out_equals_fitting_without_it(seed):
    torch.manual_seed(seed)
    vectors, membership = 2 + torch.randn(12, 5), (torch.rand(12, 3) < 0.4).float()
    membership[:2, 0] = 1
    others = ~torch.eye(12, dtype=torch.bool)
    plain = [
        Centroids.fit(vectors[rows], membership[rows])(vector[None])
        for vector, rows in zip(vectors, others, strict=True)
    ]
    fast = leave_one_out_similarity(vectors, membership)
    torch.testing.assert_close(fast, torch.cat(plain), atol=1e-4, rtol=0)

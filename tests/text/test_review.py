import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dactylo.text.review import choose_unlabelled, merge


@given(st.integers(0, 40), st.integers(8, 12), st.integers(0, 99))
def test_lazy_selection_equals_plain_greedy_selection(texts, count, seed):
    rng = np.random.default_rng(seed)
    vectors, doubt = rng.normal(size=(texts, 6)), rng.random(texts)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    plain, covered, similarity = [], np.zeros(texts), vectors @ vectors.T
    for _ in range(min(count, texts)):
        gains = np.maximum(similarity - covered, 0) @ doubt
        gains[plain] = -1
        plain.append(int(gains.argmax()))
        covered = np.maximum(covered, similarity[plain[-1]])
    assert choose_unlabelled(vectors, doubt, count) == plain


@given(*[st.integers(0, 9)] * 3, st.integers(1, 9))
def test_merging_fills_the_room_and_starves_neither_kind(probable, unlabelled, possible, count):
    merged = merge(["p"] * probable, ["u"] * unlabelled, ["?"] * possible, count)
    assert len(merged) == min(count, probable + unlabelled + possible)
    assert merged.count("u") >= min(unlabelled, count // 2)
    assert merged.count("p") >= min(probable, count // 2)

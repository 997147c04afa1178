import pytest
import torch
from torch import nn

from dactylo import DactyloError
from dactylo.nn.attention_hooks import AttentionRecorder
from dactylo.nn.blocks import EncoderLayer
from dactylo.text.models.registry import load_backbone


def test_vectors_set_the_width_and_the_start_and_the_rest_is_drawn_like_them(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text(". . . 11 9 11\ncat 9 11 9\nDog 11 11 9\nowl 9 9 11\n")
    torch.manual_seed(0)
    backbone = load_backbone("scratch", [f"Cat dog w{n}" for n in range(500)], path)
    table, place = backbone.encoder.words.weight.detach(), backbone.tokenizer.token_to_id
    assert table[[place("cat"), place("dog")]].tolist() == [[9, 11, 9], [11, 11, 9]]
    assert (table.mean(), table.std()) == pytest.approx((10, 1), abs=0.1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("cat 1 2\ndog 1\n", "line 2"),
        ("cat,1,2\n", "line 1"),
        ("cat nan 1", "line 1"),
        ("", "none"),
        ("1 2\ncat \x00\x00\x80?\xcd\xcc\x0c@", "vectors as text"),
    ],
)
def test_a_file_that_holds_no_vectors_is_refused(tmp_path, content, cause):
    (tmp_path / "v.txt").write_text(content, "latin-1")
    with pytest.raises(DactyloError, match=cause):
        load_backbone("scratch", ["cat"], tmp_path / "v.txt")


def test_it_gives_its_attention_over_real_tokens():
    encoder = load_backbone("scratch", ["a b c"], None).encoder.eval()
    (weights,) = encoder.attention(torch.tensor([[1, 2, 0]]), torch.tensor([[1, 1, 0]]))
    assert weights.shape == (1, 10, 3, 3)
    torch.testing.assert_close(weights[..., :2].sum(dim=-1), torch.ones(1, 10, 3))


def test_the_layer_is_torch_s_own_post_norm_one():
    torch.manual_seed(0)
    ours = EncoderLayer(8, 2, 4, 16, 0)
    plain = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)
    plain.self_attn.in_proj_weight, plain.self_attn.out_proj = ours.project.weight, ours.merge
    plain.linear1, plain.linear2 = ours.feed_forward.widen, ours.feed_forward.narrow
    x, real = torch.randn(2, 5, 8), torch.arange(5) < torch.tensor([[5], [3]])
    torch.testing.assert_close(ours(x, real), plain(x, src_key_padding_mask=~real))
    _, weights = plain.self_attn(x, x, x, ~real, average_attn_weights=False)
    with AttentionRecorder() as watch:
        ours(x, real)
    torch.testing.assert_close(watch.weights, [weights])

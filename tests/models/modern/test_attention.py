import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from esc_models.models.modern.attention import additive, tiled_attention, tiles


def block_causal(length, block):
    blocks = torch.arange(length) // block
    return (blocks[None] <= blocks[:, None])[None]


def test_a_tile_stops_at_the_last_key_that_it_sees():
    cut = tiles(additive(block_causal(320, 50), torch.float32))
    assert [tile.keys for tile in cut] == [slice(0, 160), slice(0, 320), slice(0, 320)]
    assert [tile.bias.size(2) for tile in cut] == [128, 128, 64]


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.06)])
def test_tiles_give_dense_attentions_values_and_gradients(dtype, error):
    torch.manual_seed(0)
    visible = block_causal(300, 50)
    ours = torch.randn(3, 2, 4, 300, 16).to(dtype).requires_grad_()
    dense = ours.detach().float().requires_grad_()
    found, _ = tiled_attention(
        torch.nn.Module(), *ours, tiles(additive(visible, dtype)), scaling=0.25
    )
    expected = scaled_dot_product_attention(*dense, visible[:, None]).transpose(1, 2)
    assert_close(found.float(), expected, atol=error, rtol=0)
    pull = torch.randn_like(expected)
    (found * pull).sum().backward()
    (expected * pull).sum().backward()
    assert_close(ours.grad.float(), dense.grad, atol=error, rtol=0)

import torch

from wsod_lightning.networks.merging import MergingBlock
from wsod_lightning.networks.transformer import Block


def test_patches_that_are_the_same_merge_without_loss():
    torch.manual_seed(0)
    block, seen = Block(16, 2, 2, True, False, 1e-6), []
    patches = torch.randn(3, 3, 16).repeat_interleave(2, 0).repeat_interleave(2, 1).flatten(0, 1)
    patches[[1, 7, 20]] = torch.randn(3, 16)  # like no other, so these must stay alone
    tokens = torch.cat([torch.randn(2, 16), patches])[None]
    expected = block(tokens)
    block.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].shape[1]))
    torch.testing.assert_close(MergingBlock(block, 2, 6)(tokens), expected)
    assert seen == [2 + 18]

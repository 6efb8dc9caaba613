"""Token merging (Bolya et al., 2023): patches that are alike go through a block as one. It needs no training."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.transformer import Block

_SHARE = 0.5  # of the patches, which join another
_SPARED = 0.15  # the likeness that a patch loses for each e-fold of the class token's attention


def merge_tokens(backbone: DinoBackbone, size: int) -> None:
    """For images of `size`. The first third of the blocks stay whole, or small objects would be lost."""
    shape = backbone.architecture
    for number in range(len(backbone.blocks) // 3, len(backbone.blocks)):
        merging = MergingBlock(backbone.blocks[number], 1 + shape.num_register_tokens, size // shape.patch_size)
        backbone.blocks[number] = merging.eval()


class MergingBlock(nn.Module):
    """For one image, of `leading` other tokens and `side`² patches.

    Every fourth patch is a host. Of the others, those most like a host join it, and all get their mean's update.
    """

    hosts: Tensor
    guests: Tensor

    def __init__(self, block: nn.Module, leading: int, side: int) -> None:
        super().__init__()
        assert isinstance(block, Block)
        self.block, self.leading, self.joining = block, leading, int(_SHARE * side**2)
        even = torch.arange(side) % 2 == 0
        is_host = (even[:, None] & even).flatten()
        self.register_buffer("hosts", is_host.nonzero()[:, 0])
        self.register_buffer("guests", (~is_host).nonzero()[:, 0])

    def forward(self, tokens: Tensor) -> Tensor:
        groups = self._groups(tokens)
        members = (torch.arange(tokens.shape[1] - self.joining)[:, None] == groups).float()
        counts = members.sum(1)
        means = members @ tokens / counts[:, None]
        return tokens + (self.block(means, counts) - means).index_select(1, groups)

    def class_attention(self, tokens: Tensor, leading: int) -> Tensor:
        return self.block.class_attention(tokens, leading)

    def _groups(self, tokens: Tensor) -> Tensor:
        """The number of each token's group: first the leading ones, then the hosts, then the guests that stay alone."""
        patches = F.normalize(self.block.norm1(tokens)[0, self.leading :], dim=1)
        likeness, host = (patches[self.guests] @ patches[self.hosts].T).max(1)
        attention = self.class_attention(tokens, self.leading)[0].exp().mean(1).log()
        rank = (likeness - _SPARED * attention[self.guests]).argsort().argsort()
        guests = torch.where(rank < len(self.guests) - self.joining, len(self.hosts) + rank, host)
        in_place = torch.cat([self.hosts, self.guests]).argsort()
        of_patches = torch.cat([torch.arange(len(self.hosts)), guests])[in_place]
        return torch.cat([torch.arange(self.leading), self.leading + of_patches])

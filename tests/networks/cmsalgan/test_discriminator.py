import pytest
import torch

from wsod_lightning.networks.cmsalgan.discriminator import Discriminator
from wsod_lightning.networks.cmsalgan.losses import view_loss


@pytest.mark.parametrize("seed", range(3))
def test_it_soon_tells_sure_maps_from_unsure_ones_at_the_papers_rate(seed):
    torch.manual_seed(seed)
    discriminator = Discriminator(32)
    optimizer = torch.optim.Adam(discriminator.parameters(), 1e-4)
    for _ in range(20):
        photos, logits = torch.rand(2, 3, 32, 32), torch.randn(2, 1, 4, 4)
        loss = view_loss(discriminator(photos, (8 * logits).sigmoid()), discriminator(photos, logits.sigmoid()))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 1.3  # a constant verdict gets 1.39 at best

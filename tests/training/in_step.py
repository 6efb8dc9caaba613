import torch
from lightning import Callback


class InStep(Callback):
    """Fails a distributed run whose processes validate different weights or statistics."""

    def on_validation_epoch_start(self, trainer, module):
        state = torch.cat([tensor.flatten().float() for tensor in module.state_dict().values()])
        first, second = module.all_gather(state)
        assert torch.equal(first, second)

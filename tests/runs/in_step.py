import torch
from lightning import Callback


class InStep(Callback):
    """Fails a distributed run whose processes validate different weights or statistics."""

    def on_validation_epoch_start(self, trainer, module):
        state = torch.cat([tensor.flatten().float() for tensor in module.state_dict().values()])
        first, second = module.all_gather(state)
        assert torch.equal(first, second)


class SameLabels(Callback):
    """Fails a distributed run whose processes hold different pseudo labels, or that left one of them empty."""

    def on_train_end(self, trainer, module):
        first, second = module.all_gather(trainer.datamodule.training.pseudo_labels)
        assert torch.equal(first, second) and first.flatten(1).any(1).all()

_target_: wsod_lightning.networks.losses.overlap_loss
_partial_: true

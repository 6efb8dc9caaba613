_target_: wsod_lightning.networks.losses.pixel_position_aware_loss
_partial_: true

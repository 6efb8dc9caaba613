_target_: wsod_lightning.pseudo_labels.rules.Residual

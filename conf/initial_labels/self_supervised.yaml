_target_: wsod_lightning.pseudo_labels.initial.SelfSupervised
discovery: ${discovery}

_target_: wsod_lightning.pseudo_labels.judges.WordMapJudge
discovery: ${discovery}

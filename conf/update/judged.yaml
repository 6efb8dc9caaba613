_target_: wsod_lightning.pseudo_labels.rules.JudgedPrediction
judge: ${judge}
temperature: ${pseudo_labels.temperature}

_target_: wsod_lightning.pseudo_labels.rules.ConfidenceWeighted
judge: ${judge}
temperature: ${pseudo_labels.temperature}

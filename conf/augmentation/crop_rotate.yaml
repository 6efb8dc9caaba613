_target_: wsod_lightning.training.augmentation.Augmentation
flip_chance: 0.5
crop: 30  # pixels, of 352
rotation_chance: 0.2
rotation_degrees: 15

_target_: wsod_lightning.data.augmentation.Augmentation
flip_chance: 0.5
crop: 0
rotation_chance: 0

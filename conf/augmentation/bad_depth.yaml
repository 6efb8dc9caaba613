# No geometry: on cached features, neither flips nor crops help.
_target_: wsod_lightning.training.augmentation.Augmentation
flip_chance: 0
crop: 0
rotation_chance: 0
bad_depth_chance: 0.3

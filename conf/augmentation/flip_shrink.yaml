# Only what cached features can follow.
_target_: wsod_lightning.data.augmentation.Augmentation
flip_chance: 0.5
crop: 0
rotation_chance: 0
shrink_chance: 0.3
bad_depth_chance: 0.3

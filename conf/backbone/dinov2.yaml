_target_: wsod_lightning.networks.dino.DinoBackbone
name: facebook/dinov2-small
layers: [3, 6, 9, 12]

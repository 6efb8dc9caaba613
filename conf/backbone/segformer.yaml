# NVIDIA licenses these weights for non-commercial use only.
_target_: wsod_lightning.networks.backbones.SegformerBackbone
name: nvidia/mit-b5  # a hub name or a folder. null: random weights, of the architecture below
architecture:  # MiT-B5
  depths: [3, 6, 40, 3]
  hidden_sizes: [64, 128, 320, 512]

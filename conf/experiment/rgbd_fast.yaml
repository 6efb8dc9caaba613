# @package _global_
# The recommended recipe: a light decoder on frozen DINOv2 features, taught by self-supervised labels.
defaults:
  - override /backbone: dinov2
  - override /decoder: sharp
  - override /loss: overlap
  - override /augmentation: bad_depth
  - override /initial_labels: self_supervised
  - override /update: judged
  - override /judge: word_map
  - override /crf: "off"
  - override /refiner: learned
  - override /labeller: zero_shot
  - override /words: csel

name: rgbd_fast
data:
  size: 308
  batch_size: 8
  min_epoch_images: ${adapting:80,400}  # with init, and without
network:
  fusion: after_trunk
  freeze_backbone: true
csel:
  size: 160
  fusion: identity
pseudo_labels:
  tau: 2
  temperature: 0.2
optimizer:
  lr: ${adapting:2e-3,4e-3}
  backbone_lr_scale: 0.0025
  clip_lr_scale: 0.001
  cosine_decay: true
trainer:
  max_epochs: 3

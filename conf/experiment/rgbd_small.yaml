# @package _global_
# The paper's method, sized for a CPU.
defaults:
  - override /backbone: timm
  - override /crf: small

name: rgbd_small
data:
  size: 160
network:
  fusion: identity
csel:
  fusion: identity
pseudo_labels:
  tau: 2
  temperature: 0.07
optimizer:
  lr: 1e-3
  backbone_lr_scale: 0.1
  clip_lr_scale: 0.005
trainer:
  max_epochs: 8

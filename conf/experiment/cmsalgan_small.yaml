# @package _global_
# cmSalGAN, sized for a CPU.
defaults:
  - override /method: cmsalgan

name: cmsalgan_small
data:
  size: 72
  batch_size: 4
  min_epoch_images: 128
cmsalgan:
  encoder: resnet18.a1_in1k
  widths: [32, 32, 32, 16, 16]
  global_width: 16
  local_width: 8
  edge_width: 16
  crop: 0.95
  discriminator_lr_scale: 0.02
optimizer:
  lr: 5e-3
  backbone_lr_scale: 0.2
  cosine_decay: true
trainer:
  max_epochs: 19

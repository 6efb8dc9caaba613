# @package _global_
# cmSalGAN, sized for a CPU.
name: cmsalgan_small
method: cmsalgan
data:
  size: 80
  batch_size: 4
  min_epoch_images: 128
cmsalgan:
  encoder: resnet18.a1_in1k
  widths: [32, 32, 32, 16, 16]
  global_width: 16
  local_width: 8
  edge_width: 16
  discriminator_lr_scale: 0.03
optimizer:
  lr: 3e-3
  backbone_lr_scale: 0.3
  cosine_decay: true
trainer:
  max_epochs: 19

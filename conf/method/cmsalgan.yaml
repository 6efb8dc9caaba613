# @package _global_
defaults:
  - /schema/cmsalgan@_global_
  - /common
  - _self_

method: cmsalgan

data:
  masks: null  # maps to learn in place of GT/, such as another run's pseudo_labels/
  edges: null  # photos with edge maps in GT/. null: the masks' boundaries

cmsalgan:
  streams: both  # or rgb, or depth
  attention: true
  adversarial: true  # one stream has no discriminator
  edge: true
  edge_epochs: null  # the last of trainer.max_epochs. null: one in 19, which is the paper's 10 after 180
  encoder: resnet50.a1_in1k  # a timm model with five stages that can be dilated
  pretrained: true
  widths: [1024, 512, 256, 64, 64]  # of the decoder's cells
  global_width: 256  # of the LSTMs
  local_width: 128
  edge_width: 64
  crop: 0.875  # the share of each side that a training crop keeps: 224 of 256
  discriminator_lr_scale: 1.0

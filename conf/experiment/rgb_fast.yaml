# @package _global_
defaults:
  - rgbd_fast
  - _self_

name: rgb_fast
data:
  depth: false
  size: ${adapting:308,224}  # the ready model's, and one at which DINOv2 takes half the time
network:
  int8_features: ${adapting:false,true}  # a few photos would not win the conversion back
decoder:
  dropout: 0  # it helps on NLPR, and harms on DUTS
discovery:
  clip_size: ${adapting:160,128}
trainer:
  max_epochs: 3

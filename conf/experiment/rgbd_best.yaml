# @package _global_
# The RGB-D ready model's recipe. With init=MODEL of rgb_best, that model learns depth and keeps its CSEL.
defaults:
  - rgbd_fast
  - override /words: none
  - _self_

name: rgbd_best
network:
  keep_csel: ${adapting:true,false}
decoder:
  dropout: 0  # as in the model, whose batch statistics stay
pseudo_labels:
  fresh_share: 0.8
optimizer:
  lr: ${adapting:1e-3,4e-3}

# @package _global_
# The ready model's recipe: rgb_fast with finer patches, people and animals first, and collages.
defaults:
  - rgb_fast
  - override /collages: scenes
  - _self_

name: rgb_best
data:
  size: 308
network:
  int8_features: false
discovery:
  clip_size: 160
  settings:
    living_first: true
pseudo_labels:
  tau: 2
trainer:
  max_epochs: 7

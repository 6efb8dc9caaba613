# @package _global_
defaults:
  - /schema/refiner@_global_
  - _self_

method: refiner

data:
  train: null  # a folder of photos
  pseudo_labels: null  # a model's maps of them, such as a run's pseudo_labels/

training:
  steps: [4000, 7500]  # of each stage. A later one learns from the labels as the one before refines them
  batch_size: 12
  lr: 0.007
  accelerator: auto
  progress_bar: true

# @package _global_
# The recommended recipe, on scenes that it draws itself.
defaults:
  - rgbd_fast
  - _self_

name: demo
data:
  scenes:
    train: 96
    test: 40
trainer:
  max_epochs: ${adapting:3,6}  # of few scenes

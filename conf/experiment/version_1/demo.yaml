# @package _global_
defaults:
  - version_1/rgbd_fast
  - _self_

name: demo
data:
  scenes:
    train: 96
    test: 40

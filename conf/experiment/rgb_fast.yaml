# @package _global_
defaults:
  - rgbd_fast
  - _self_

name: rgb_fast
data:
  depth: false

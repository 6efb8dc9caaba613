# @package _global_
defaults:
  - rgbd_small
  - _self_

name: rgb_small
data:
  depth: false

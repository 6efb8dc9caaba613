# @package _global_
defaults:
  - version_1/rgbd_fast
  - _self_

name: rgb_fast
data:
  depth: false
decoder:
  dropout: 0  # it helps on NLPR, and harms on DUTS

# @package _global_
# The recipe of the refiner that ships with the package.
defaults:
  - override /method: refiner

name: refiner

# @package _global_
# RGB against RGB-D. The data must have depth.
sweep:
  default_experiment: demo
  method: weakly_supervised
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.depth: false,true

# @package _global_
# How many epochs pass between two updates of the pseudo labels.
sweep:
  default_experiment: demo
  method: weakly_supervised
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      pseudo_labels.tau: 1,2,3,5

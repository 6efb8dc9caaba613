# @package _global_
# Where the labels of round 0 come from.
sweep:
  default_experiment: demo
  method: weakly_supervised
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      initial_labels: handcrafted,self_supervised
      initial_labels.use_provided: "false"

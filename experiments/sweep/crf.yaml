# @package _global_
# The experiment's own CRF (on, small or quick) against none.
sweep:
  default_experiment: demo
  method: weakly_supervised
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      crf: ${hydra.runtime.choices.crf},off

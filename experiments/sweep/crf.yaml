# @package _global_
# The experiment's own CRF against none.
sweep:
  default_experiment: demo
  method: weakly_supervised
  own_crf: {"on": "on", small: small, quick: quick, "off": quick}  # the fast recipes have none
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      crf: ${sweep.own_crf.${hydra.runtime.choices.crf}},off

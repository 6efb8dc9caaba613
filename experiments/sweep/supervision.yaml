# @package _global_
# CSEL's Table 3: what the pseudo labels are updated with. The last row is the fast recipes' own rule.
sweep:
  default_experiment: demo
  method: weakly_supervised
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      update: none,self,category,residual,confidence,judged

# @package _global_
# cmSalGAN's RGB stream, its depth stream and both, each without and with attention.
sweep:
  default_experiment: cmsalgan_small
  method: cmsalgan
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      cmsalgan.streams: rgb,depth,both
      cmsalgan.attention: false,true
      cmsalgan.adversarial: "false"  # as in the paper's table of streams
      cmsalgan.edge: "false"

# @package _global_
# cmSalGAN without and with its adversarial loss and its edge module.
sweep:
  default_experiment: cmsalgan_small
  method: cmsalgan
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      cmsalgan.adversarial: false,true
      cmsalgan.edge: false,true

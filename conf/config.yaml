# `--cfg job` prints all the settings of a command. They come from common.yaml and from the method's file in method/.
# The defaults are the paper's RGB-D setting, and each file in experiment/ lists its differences.
defaults:
  - method: weakly_supervised
  - _self_
  - override hydra/job_logging: console

name: rgbd
seed: 0
run_dir: null  # null: runs/<name>_<hash of the settings>. In a multirun, the folder that holds the jobs

hydra:  # all output goes to run_dir, so Hydra gets no folder or log file of its own
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs/${oc.select:hydra.runtime.choices.sweep,''}  # unless run_dir is set
    subdir: .

# @package _global_
# The supervised baseline in its paper's setting, on its paper's data.
defaults:
  - override /method: cmsalgan

name: cmsalgan
data:
  size: 224
  batch_size: 4
  splits:
    train: [NJUD-train, NLPR-train]
    val: [NJUD-val, NLPR-val]
    test: [NJUD, NLPR, STEREO]
    source: >-
      NJUD (also called NJU2K), NLPR and STEREO are linked from github.com/DengPingFan/BBS-Net. The paper trains on
      1,400 images of NJUD and 650 of NLPR, validates on 100 and 50, and tests on the rest.
optimizer:
  lr: 1e-4
trainer:
  max_epochs: 190  # 180, then 10 of the edge stage

# @package _global_
# The paper's setting, which config.yaml holds, on the paper's data.
name: rgbd
data:
  splits:
    train: [CapS]
    test: [NJU2K, NLPR, STERE, DUT]
    source: >-
      CapS is linked from github.com/jiwei0921/JSM, and the RGB-D test sets from github.com/DengPingFan/BBS-Net
      and github.com/jiwei0921/DMRA.

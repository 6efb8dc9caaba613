# @package _global_
# The paper's RGB form: it trains on the photos of CapS, without their depth.
name: rgb
data:
  depth: false
  splits:
    train: [CapS]
    test: [ECSSD, DUTS-TE, HKU-IS, DUT-OMRON, PASCAL-S]
    source: >-
      CapS is linked from github.com/jiwei0921/JSM. DUTS-TE and DUT-OMRON are at saliencydetection.net, and
      ECSSD, HKU-IS and PASCAL-S on their authors' pages.

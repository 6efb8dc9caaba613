# Coarser, more local and run for longer: for labels that are right but for their outline.
defaults:
  - "on"
  - _self_

size: 154
iterations: 5
gaussian_sxy: 2.0
bilateral_sxy: 36.0
bilateral_srgb: 8.0

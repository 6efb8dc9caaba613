# The same CRF, at the size of the training images.
defaults:
  - "on"
  - _self_

size: ${data.size}

# @package _global_
defaults:
  - /schema/weakly_supervised@_global_
  - /common
  - /backbone: segformer
  - /decoder: pyramid
  - /loss: pixel_position_aware
  - /augmentation: crop_rotate
  - /initial_labels: handcrafted
  - /update: confidence
  - /judge: masked_image
  - /crf: "on"
  - /refiner: none
  - /labeller: none
  - /words: none
  - /collages: none
  - /backbone/dinov2@discovery.backbone  # the same as backbone=dinov2, so that the two share one cache
  - _self_

method: weakly_supervised
init: null  # a model file to start from, or `ready` for the package's own. It also gives the first labels

data:
  audit: null  # masks of some training images, which only measure the pseudo labels
  labels: null  # a table to use in place of the folder's own
  corrected: null  # a reviewed folder, or masks of some training images. These labels never change
  scenes: null  # counts of drawn scenes, used when there is no `train`

network:
  # Where depth enters. random or identity: by Eq. 1, which starts so. after_trunk: it is added to the backbone's maps.
  # null: in the decoder alone if that reads depth, and else after the trunk.
  fusion: random
  freeze_backbone: false  # frozen, and without Eq. 1, it is a trunk whose features are computed once and cached
  tuned_blocks: 0  # the last blocks of a frozen DINOv2 that learn all the same
  int8_features: false  # on a CPU, DINOv2 and CLIP fill the training photos' cache in int8, which is faster
  keep_csel: false  # with init and words=none: the model's CSEL comes along, and does not learn
  compile: null  # torch.compile. null: in a long run on CUDA that trains the backbone

csel:
  _target_: wsod_lightning.networks.csel.Csel
  clip:
    _target_: wsod_lightning.networks.clip.load_clip
    name: RN50-quickgelu
    pretrained: openai
  size: ${data.size}
  uses_depth: ${data.depth}
  fusion: random
  context_tokens: 8
  decoder_width: 256

discovery:  # what initial_labels=self_supervised and judge=word_map look through
  _target_: wsod_lightning.pseudo_labels.discovery.Discovery
  backbone:
    _partial_: true
  clip:
    _target_: wsod_lightning.networks.clip.load_clip
    _partial_: true
    name: ViT-B-16-quickgelu
    pretrained: openai
  clip_size: 160
  use_category: true  # false: the labels hear no word. With words=none too, no CLIP is loaded
  settings: {}  # any field of pseudo_labels/settings.py

pseudo_labels:
  tau: 3  # epochs in a round
  temperature: 1.0  # of Eq. 20
  fresh_share: 0  # with init: the share of initial_labels in the first labels. The rest is the model's maps
  workers: null  # for the CRF or the refiner. null: one for each core

optimizer:
  clip_lr_scale: 1.0

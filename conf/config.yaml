# The defaults are the paper's RGB-D setting. Each file in experiment/ lists its differences.
defaults:
  - _self_
  - backbone: segformer
  - decoder: pyramid
  - loss: pixel_position_aware
  - augmentation: crop_rotate
  - initial_labels: handcrafted
  - update: confidence
  - judge: masked_image
  - crf: "on"
  - labeller: none
  - override hydra/job_logging: console

name: rgbd
method: weakly_supervised  # or cmsalgan. Each refuses the other's settings
seed: 0
run_dir: null  # null: runs/<name>_<hash of the settings>. In a multirun, the folder that holds the jobs
cache_dir: null  # null: $WSOD_CACHE_DIR, or else the user's cache folder

data:
  train: null  # a folder or a list of folders
  val: null  # with masks, which choose the saved epoch: a folder or a list of folders
  test: null  # with masks: a folder or a list of folders
  audit: null  # masks of some training images, which only measure the pseudo labels
  labels: null  # a table to use in place of the folder's own
  masks: null  # cmSalGAN: maps to learn in place of GT/, such as another run's pseudo_labels/
  edges: null  # cmSalGAN: photos with edge maps in GT/. null: the masks' boundaries
  limit: null  # train on this many images, the audited ones first
  root: null  # the folder that holds `splits`. null: ./datasets
  splits: null
  scenes: null  # counts of drawn scenes, used when there is no `train`
  depth: true
  size: 352
  batch_size: 10
  min_epoch_images: 0  # a smaller set is passed over several times in an epoch
  workers: null  # loader processes. null: up to four on CUDA, and none elsewhere

network:
  fusion: random  # how Eq. 1 starts: random or identity. null: only the decoder sees depth
  freeze_backbone: false  # when frozen and without fusion, its maps are computed once and cached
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
  backbone:  # the same as backbone=dinov2, so that the two share one cache
    _target_: wsod_lightning.networks.backbones.DinoBackbone
    _partial_: true
    name: facebook/dinov2-small
    layers: [3, 6, 9, 12]
  clip:
    _target_: wsod_lightning.networks.clip.load_clip
    _partial_: true
    name: ViT-B-16-quickgelu
    pretrained: openai
  clip_size: 160
  use_category: true  # false: no CLIP, and no word

pseudo_labels:
  tau: 3  # epochs in a round
  temperature: 1.0  # of Eq. 20
  workers: null  # CRF processes. null: one for each core

cmsalgan:
  streams: both  # or rgb, or depth
  attention: true
  adversarial: true  # one stream has no discriminator
  edge: true
  edge_epochs: null  # the last of trainer.max_epochs. null: one in 19, which is the paper's 10 after 180
  encoder: resnet50.a1_in1k  # a timm model with five stages that can be dilated
  pretrained: true
  widths: [1024, 512, 256, 64, 64]  # of the decoder's cells
  global_width: 256  # of the LSTMs
  local_width: 128
  edge_width: 64
  crop: 0.875  # the share of each side that a training crop keeps: 224 of 256
  discriminator_lr_scale: 1.0

optimizer:
  lr: 5e-5
  backbone_lr_scale: 1.0
  clip_lr_scale: 1.0
  cosine_decay: false

trainer:  # arguments of Lightning's Trainer. Add others with +
  max_epochs: 100
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: null  # null: mixed on CUDA. Elsewhere 32-true, but for CSEL's CLIP on a CPU that has bfloat16
  max_steps: -1
  limit_train_batches: null
  check_val_every_n_epoch: 1
  accumulate_grad_batches: 1
  num_sanity_val_steps: 0
  enable_progress_bar: true
  enable_model_summary: false

wandb:
  mode: offline  # or online, or disabled
  project: wsod_lightning
  entity: null
  group: null  # null: a multirun's jobs share a group, and a single run has none

hydra:  # all output goes to run_dir, so Hydra gets no folder or log file of its own
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs/${oc.select:hydra.runtime.choices.sweep,''}  # unless run_dir is set
    subdir: .

# What weak supervision and cmSalGAN both read.
cache_dir: null  # null: $WSOD_CACHE_DIR, or else the user's cache folder

data:
  train: null  # a folder or a list of folders
  val: null  # with masks, which choose the saved epoch: a folder or a list of folders
  test: null  # with masks: a folder or a list of folders
  object_values: null  # those that mean the object, in masks that hold numbers: [1,3]
  limit: null  # train on this many images, the audited ones first
  root: null  # the folder that holds `splits`. null: ./datasets
  splits: null
  depth: true
  size: 352
  batch_size: 10
  min_epoch_images: 0  # a smaller set is passed over several times in an epoch
  workers: null  # loader processes. null: up to four on CUDA, and none elsewhere

optimizer:
  lr: 5e-5
  backbone_lr_scale: 1.0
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

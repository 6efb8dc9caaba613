# The model hears words, through a CSEL on frozen features. Update rules look at it in place of the paper's.
_target_: wsod_lightning.networks.word_csel.WordCsel.untrained
clip_name: ${discovery.clip.name}
clip_pretrained: ${discovery.clip.pretrained}
size: 224  # at which CLIP sees a photo at prediction. Training shares the discovery's patches

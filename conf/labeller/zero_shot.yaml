# Without a table, an image takes its category from a WordNet id in its name, else its subfolder, else this model.
_target_: wsod_lightning.labelling.zero_shot.ZeroShotLabeller
clip_name: ViT-B-16-quickgelu
pretrained: openai
vocabulary: null  # a file with one name a line. null: the built-in one
device: ${trainer.accelerator}
cache_dir: ${cache_dir}

# It draws the outline of each pseudo label, and is saved as the model's last stage.
_target_: wsod_lightning.inference.refiner.load_refiner
path: null  # a file from +experiment=refiner. null: the package's own

_target_: wsod_lightning.pseudo_labels.crf.DenseCrf
size: 256
iterations: 1
gaussian_sxy: 3.0
gaussian_weight: 3.0
bilateral_sxy: 60.0
bilateral_srgb: 5.0
bilateral_weight: 5.0

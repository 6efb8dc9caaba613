_target_: wsod_lightning.pseudo_labels.initial.SelfSupervised
use_provided: true  # the dataset's own initial labels, where it has them

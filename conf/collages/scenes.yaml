# Each step also sees photos that are pasted together from the pseudo labels. It needs a frozen backbone.
_target_: wsod_lightning.training.collages.Collages
shares: {distant: 3, shrunk: 3, perched: 4, empty: 1, landscape: 0.4}
repeats: 2

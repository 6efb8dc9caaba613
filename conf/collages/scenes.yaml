# Each step also sees photos that are pasted together from the pseudo labels. It needs a frozen backbone.
_target_: wsod_lightning.training.collages.Collages
shares: {distant: 2.5, shrunk: 2.5, perched: 4, bystander: 2, product: 3, close_up: 4, empty: 0.8, landscape: 0.4}
repeats: 3

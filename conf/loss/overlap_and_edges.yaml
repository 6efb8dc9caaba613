_target_: wsod_lightning.networks.losses.OverlapAndEdges
edge_weight: 2.0

_target_: wsod_lightning.networks.pyramid.PyramidDecoder
width: 32

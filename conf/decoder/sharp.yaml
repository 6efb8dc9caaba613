_target_: wsod_lightning.networks.sharp.SharpDecoder
uses_depth: ${data.depth}
width: 64
dropout: 0.15
even_out: true

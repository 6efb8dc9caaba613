_target_: wsod_lightning.networks.sharp.SharpDecoder
uses_depth: ${data.depth}
width: 64
even_out: true

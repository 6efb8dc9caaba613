_target_: wsod_lightning.networks.backbones.TimmBackbone
name: resnet18.a1_in1k  # any timm model with feature maps
pretrained: true
options: {}  # further arguments of timm.create_model

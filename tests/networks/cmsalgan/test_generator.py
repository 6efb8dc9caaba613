import pytest
import torch

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.cmsalgan.attention import GlobalAttention, LocalAttention
from wsod_lightning.networks.cmsalgan.generator import Generator
from wsod_lightning.networks.cmsalgan.stream import DilatedEncoder
from wsod_lightning.networks.stages import Inputs


def small(views, edge_width=4):
    torch.manual_seed(0)
    encoders = {view: DilatedEncoder("test_resnet", pretrained=False) for view in views}
    return Generator(encoders, 36, [8] * 5, True, 4, 4, edge_width).eval()


def test_the_papers_sizes():
    with torch.device("meta"):
        network = Generator({view: DilatedEncoder("resnet50", pretrained=False) for view in ("rgb", "depth")}, 224)
        maps = network.maps(Inputs.from_channels(torch.empty(2, 4, 224, 224)))
    assert maps.fused.shape == (2, 1, 224, 224)
    assert [side.shape[-1] for side in maps.sides["depth"]] == [28, 28, 28, 56, 112]
    assert [edge.shape[-1] for edge in maps.edges] == [112] * 4
    cells, encoder = network.decoders["rgb"].cells, network.encoders["rgb"].model
    assert [cell.side.in_channels for cell in cells] == [1024, 512, 256, 64, 64]
    assert [type(cell.attention) for cell in cells] == [GlobalAttention] * 2 + [LocalAttention] * 3
    assert (encoder.layer3[-1].conv2.dilation, encoder.layer4[-1].conv2.dilation) == ((2, 2), (4, 4))


@pytest.mark.parametrize(("views", "read"), [(["rgb"], [0, 1, 2]), (["depth"], [3]), (["rgb", "depth"], [0, 1, 2, 3])])
def test_each_stream_reads_its_own_view(views, read):
    inputs = torch.rand(1, 4, 36, 36, requires_grad=True)
    small(views)(inputs).sum().backward()
    assert inputs.grad.abs().sum((0, 2, 3)).nonzero().flatten().tolist() == read


def test_the_direction_of_depth_changes_no_map():
    network, photo, depth = small(["rgb", "depth"]), torch.rand(1, 3, 36, 36), torch.rand(1, 1, 36, 36)
    torch.testing.assert_close(network.logits(Inputs(photo, depth)), network.logits(Inputs(photo, 1 - depth)))


def test_an_untrained_edge_module_changes_no_map():
    inputs, views = torch.rand(2, 4, 36, 36), ["rgb", "depth"]
    assert torch.equal(small(views)(inputs), small(views, edge_width=None)(inputs))


@pytest.mark.parametrize("inlet", ["rgb", "depth", "head"])
def test_edges_enter_both_streams_and_the_head(inlet):
    network, inputs = small(["rgb", "depth"]), torch.rand(1, 4, 36, 36)
    network(inputs).sum().backward()
    assert network.edges.inlets[inlet].weight.grad.any()


def test_edge_maps_send_no_gradient_to_the_encoder():
    network = small(["rgb", "depth"])
    sum(network.edge_maps(Inputs(torch.rand(1, 3, 36, 36)))).sum().backward()
    assert network.edges.fused.weight.grad.any()
    assert all(weight.grad is None for weight in network.encoders.parameters())


def test_an_encoder_without_five_stages_is_refused():
    with pytest.raises(WsodError, match="five stages"):
        DilatedEncoder("test_convnext", pretrained=False)

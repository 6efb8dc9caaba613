import torch

from wsod_lightning.networks.refiner import EdgeNetwork, Matte, colour_fits


def test_a_map_that_is_linear_in_colour_is_its_own_fit():
    photo = torch.rand(2, 3, 32, 48, generator=torch.Generator().manual_seed(0))
    rough = (0.5 * photo[:, 0] - 0.3 * photo[:, 1] + 0.2 * photo[:, 2] + 0.3)[:, None]
    for fit in colour_fits(photo, rough, [3, 9]):
        torch.testing.assert_close(fit, rough, atol=0.04, rtol=0)


def test_an_untrained_network_keeps_the_map():
    network, rough = EdgeNetwork((16, 16), [3]), torch.rand(1, 1, 32, 48)
    torch.testing.assert_close(Matte(network, reach=8)(torch.rand(1, 3, 32, 48), rough), rough, atol=1e-4, rtol=0)


def test_no_weights_can_mark_what_is_out_of_reach():
    network, rough = EdgeNetwork((16, 16), [3]), torch.zeros(1, 1, 16, 64)
    rough[..., 32:] = 1
    for bias in -50, 50:
        torch.nn.init.constant_(network.head.bias, bias)
        alpha = Matte(network, reach=8)(torch.rand(1, 3, 16, 64), rough)
        assert (alpha[..., :24] == 0).all() and (alpha[..., 40:] == 1).all()
        assert (alpha[..., 30:34] == (bias > 0)).all()

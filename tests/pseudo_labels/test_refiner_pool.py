import os

import pytest

from tests.pseudo_labels.refiners import die, name_process
from wsod_lightning.errors import WsodError
from wsod_lightning.pseudo_labels.refiner_pool import refine_all


def test_maps_come_back_in_order_from_other_processes():
    maps, processes = zip(*refine_all(name_process, ((None, number) for number in range(150)), workers=2), strict=True)
    assert maps == tuple(range(150))
    assert os.getpid() not in processes


def test_a_dead_worker_is_an_error_not_a_hang():
    with pytest.raises(WsodError, match="CRF worker died"):
        list(refine_all(die, [(None, 0)], workers=1))

import threading
from itertools import count

from wsod_lightning.pseudo_labels.refiner_pool import refine_all


def test_maps_come_back_in_order_from_workers_that_run_at_once():
    meeting = threading.Barrier(2, timeout=30)

    def refiner(photo, saliency):
        meeting.wait()
        return saliency

    assert list(refine_all(refiner, ((None, number) for number in range(150)), workers=2)) == list(range(150))


def test_only_a_few_maps_are_made_ahead():
    numbers = iter(range(10_000))
    assert next(refine_all(max, zip(numbers, count()), workers=2)) == 0
    assert next(numbers) < 100

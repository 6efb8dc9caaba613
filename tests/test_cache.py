import shutil

import numpy as np
import pytest

from wsod_lightning.cache import CachedArrays
from wsod_lightning.errors import WsodError


def filled(root, settings="a", keys=("x", "y", "z")):
    computed = []

    def compute(indices):
        computed.extend(indices)
        return [np.full(500, index) for index in indices]

    arrays = CachedArrays.under(root, "numbers", settings, keys)
    arrays.fill(compute, "Counting", batch_size=2)
    return arrays, computed


def test_only_new_content_or_new_settings_are_computed(tmp_path):
    assert filled(tmp_path)[1] == [0, 1, 2]
    arrays, computed = filled(tmp_path, keys=("z", "w"))
    assert computed == [1] and arrays[0][0] == 2 and isinstance(arrays[0], np.memmap)
    assert filled(tmp_path, settings="b")[1] == [0, 1, 2]


@pytest.mark.parametrize("kept", [0, 20, 1000])
def test_a_cut_entry_is_computed_again(tmp_path, kept):
    entry = filled(tmp_path)[0].folder / "y.npy"
    entry.write_bytes(entry.read_bytes()[:kept])
    arrays, computed = filled(tmp_path)
    assert computed == [1] and (arrays[1] == 1).all()


def test_clearing_the_cache_during_a_run_is_explained(tmp_path):
    arrays, _ = filled(tmp_path)
    shutil.rmtree(arrays.folder)
    with pytest.raises(WsodError, match="Run the same command"):
        arrays[0]

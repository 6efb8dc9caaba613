import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from torch import distributed

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.errors import WsodError


def filled(root, settings="a", keys=("x", "y", "z")):
    computed = []

    def compute(index):
        computed.append(index)
        return np.full(500, index)

    arrays = CachedArrays.under(root, "numbers", settings, keys)
    arrays.fill(compute, "Counting", most_threads=1)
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


@pytest.mark.parametrize("place", [10, 2000, -1])
def test_an_entry_with_a_changed_byte_is_computed_again(tmp_path, place):
    entry = filled(tmp_path)[0].folder / "y.npy"
    content = bytearray(entry.read_bytes())
    content[place] ^= 1
    entry.write_bytes(content)
    assert filled(tmp_path)[1] == [1]


def test_processes_share_the_work(tmp_path, monkeypatch):
    arrays, computed = CachedArrays.under(tmp_path, "numbers", "a", "abcdefgh"), {0: [], 1: []}
    in_step, own = threading.Barrier(2), threading.local()
    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(distributed, "get_rank", lambda: own.rank)

    def process(rank):
        def compute(index):
            computed[rank].append(index)
            if len(computed[rank]) <= 4:
                in_step.wait(60)
            return np.zeros(1)

        own.rank = rank
        arrays.fill(compute, "Counting", most_threads=1)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(process, computed))
    assert computed[0][:4] == [0, 1, 2, 3] and computed[1][:4] == [4, 5, 6, 7]
    assert len(computed[0] + computed[1]) <= 9  # the last one may be done twice


def test_a_cache_that_will_not_fit_is_refused_after_its_first_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    with pytest.raises(WsodError, match="cache_dir"):
        filled(tmp_path, keys="abcdefgh")
    assert len(list(tmp_path.rglob("*.npy"))) == 1


def test_clearing_the_cache_during_a_run_is_explained(tmp_path):
    arrays, _ = filled(tmp_path)
    shutil.rmtree(arrays.folder)
    with pytest.raises(WsodError, match="Run the same command"):
        arrays[0]


def test_a_killed_runs_drafts_go(tmp_path):
    (draft := filled(tmp_path)[0].folder / ".draft-abc.npy").touch()
    assert filled(tmp_path)[1] == [] and not draft.exists()

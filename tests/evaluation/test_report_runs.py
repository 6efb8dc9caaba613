import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.evaluation.report_runs import write_dataset, write_maps, write_run
from wsod_lightning.evaluation.report.names import distinct
from wsod_lightning.evaluation.report.runs import find_runs
from wsod_lightning.evaluation.report.table import Dataset, Method, Table, Trial, tabulate


def table_of(folder):
    notes = []
    table = tabulate(find_runs(folder, notes))
    table.notes += table.caveats() + notes
    return table


def test_seeds_make_one_row_with_their_mean_and_sample_deviation(tmp_path):
    data = write_dataset(tmp_path / "data")
    elsewhere = [{"data.workers": seed, "data.train": f"/machine{seed}/train"} for seed in range(3)]
    runs = [write_run(tmp_path / "runs" / str(seed), [data], seed, seed, elsewhere[seed]) for seed in range(3)]
    maes = [json.loads((run / "results.json").read_text())["test"]["data"]["mae"] for run in runs]

    table = table_of(tmp_path / "runs")

    [(method, [cell])] = table.rows(["mae"])
    assert (method.name, method.seeds, table.notes) == ("small", 3, [])
    assert cell == pytest.approx((np.mean(maes), np.std(maes, ddof=1), False))


def test_the_best_is_the_lowest_mae_and_the_highest_of_the_rest_with_ties_as_printed():
    dataset = Dataset("data", "")
    values = [0.1, 0.1004, 0.3, 0.2]
    methods = [Method("", trials={dataset: [Trial(None, {"mae": value, "max_f": value})]}) for value in values]
    table = Table([*methods, Method("untested")], [dataset])

    assert [cell and cell.best for cell in table.column(dataset, "mae")] == [True, True, False, False, None]
    assert [cell and cell.best for cell in table.column(dataset, "max_f")] == [False, False, True, False, None]


NONE, CONFIDENCE = {"update": "none", "crf": "on"}, {"update": "confidence", "crf": "on"}


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        (
            [{"settings": {"update": {}}, "choices": NONE}, {"choices": CONFIDENCE}],
            ["update=none", "update=confidence"],
        ),
        ([{"settings": {"update": {}}}, {}], ["update=none", "update=ConfidenceWeighted"]),
        ([{"settings": {"pseudo_labels.tau": 1}}, {}], ["tau=1", "tau=3"]),
        # What only follows another setting is not named.
        (
            [{"settings": {"data.depth": False, "csel.uses_depth": False}, "identity": {"training files": "x"}}, {}],
            ["depth=false", "depth=true"],
        ),
        # A second difference is named, though the first would tell the rows apart.
        (
            [{"settings": {"update": {}, "optimizer.lr": 0.1}, "choices": NONE}, {"choices": CONFIDENCE}],
            ["update=none, lr=0.1", "update=confidence, lr=0.001"],
        ),
        ([{"settings": {"csel.size": 32}}, {}], ["csel.size=32", "csel.size=64"]),
        ([{"settings": {"optimizer.decay": 1}}, {}], ["decay=1", "small"]),
        (
            [{"settings": {"name": "big", "data.size": 9}}, {"settings": {"pseudo_labels.tau": 1}}, {}],
            ["big", "small: tau=1", "small: tau=3"],
        ),
        (
            [{"settings": {"data.train": "/data/more"}, "identity": {"training files": "x"}}, {}],
            ["train=more", "train=train"],
        ),
        ([{"identity": {"training files": "x"}, "seed": 1}, {}], ["training files=x", "training files=abc"]),
        (
            [{"settings": {"data.masks": f"/{run}/labels"}, "identity": {"training masks": run}} for run in "ab"],
            ["masks=a/labels", "masks=b/labels"],
        ),
    ],
)
def test_rows_are_named_by_what_differs(tmp_path, runs, names):
    for number, run in enumerate(runs):
        write_run(tmp_path / str(number), **run)
    assert [method.name for method in table_of(tmp_path).methods] == names


def test_rows_are_in_the_order_of_their_numbers(tmp_path):
    for tau in 10, 2:
        write_run(tmp_path / f"tau-{tau}", settings={"pseudo_labels.tau": tau})
    assert [method.name for method in table_of(tmp_path).methods] == ["tau=2", "tau=10"]


def test_one_dataset_has_one_column_wherever_it_lies_and_whether_or_not_its_depth_is_read(tmp_path):
    data = write_dataset(tmp_path / "here" / "data")
    copy = shutil.copytree(data, tmp_path / "there" / "data")
    write_run(tmp_path / "runs" / "a", [data])
    write_run(tmp_path / "runs" / "b", [copy], settings={"data.depth": False})
    write_run(tmp_path / "runs" / "c", [copy], settings={"cmsalgan.streams": "rgb"})

    table = table_of(tmp_path / "runs")

    assert ([dataset.title for dataset in table.datasets], table.notes) == (["data"], [])


@pytest.mark.parametrize("part", ["GT", "RGB"])
def test_different_datasets_of_one_name_get_columns_of_their_own(tmp_path, part):
    first, second = (write_dataset(tmp_path / parent / "test") for parent in "ab")
    shutil.copy(second / part / "1.png", second / part / "0.png")
    write_run(tmp_path / "runs" / "0", [first])
    write_run(tmp_path / "runs" / "1", [second], seed=1)

    table = table_of(tmp_path / "runs")

    assert [dataset.title for dataset in table.datasets] == ["a/test", "b/test"]
    assert [cell.deviation for cell in table.rows(["mae"])[0][1]] == [None, None]
    assert "a/test, b/test" in table.notes[-1]
    assert "only 1 of its 2 seeds on a/test" in table.notes[0]


def test_a_copy_of_a_run_is_no_second_seed(tmp_path):
    run = write_run(tmp_path / "runs" / "a", [write_dataset(tmp_path / "data")])
    shutil.copytree(run, tmp_path / "runs" / "b")

    table = table_of(tmp_path / "runs")

    assert table.methods[0].seeds == 1
    assert [note.split()[0] for note in table.notes] == [str(tmp_path / "runs" / "b")]


def test_whatever_is_left_out_is_named(tmp_path):
    runs = tmp_path / "runs"
    (write_run(runs / "deep" / "copied") / "run.json").unlink()
    (write_run(runs / "unfinished") / "results.json").unlink()
    (write_run(runs / "damaged") / "results.json").write_text("{")
    (write_run(runs / "newer") / "results.json").write_text('{"format_version": 99}')
    (runs / "empty").mkdir()
    write_maps(runs / "maps", write_dataset(tmp_path / "data"))
    (runs / "deep" / "loop").symlink_to(runs)

    table = table_of(runs)

    assert [run.folder.name for method in table.methods for run in method.runs] == ["copied"]
    for note, name in zip(table.notes, ["damaged", "newer", "unfinished", "empty", "maps"], strict=True):
        assert note.startswith(str(runs / name))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a", "a ", "a (1)", "a (2)", "a\n", "b", "\udcff", "\0"]), max_size=6))
def test_names_are_made_distinct_and_printable(names):
    result = distinct(names)
    assert len(set(result)) == len(names)
    assert all(name.isprintable() for name in result)

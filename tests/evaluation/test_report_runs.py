import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.evaluation.report_runs import forget_boundary_iou, measured, write_dataset, write_maps, write_run
from wsod_lightning.data.images import write_png
from wsod_lightning.data.masks import read_mask
from wsod_lightning.evaluation.report.comparison import Comparison, Trial
from wsod_lightning.evaluation.report.datasets import Dataset
from wsod_lightning.evaluation.report.names import distinct
from wsod_lightning.evaluation.report.tables import score_cells
from wsod_lightning.evaluation.scoring import score_folders


def test_seeds_make_one_row_with_their_mean_and_sample_deviation(tmp_path):
    data = write_dataset(tmp_path / "data")
    elsewhere = [{"data.workers": seed, "data.train": f"/machine{seed}/train"} for seed in range(3)]
    runs = [write_run(tmp_path / "runs" / str(seed), [data], seed, seed, elsewhere[seed]) for seed in range(3)]
    maes = [json.loads((run / "results.json").read_text())["test"]["data"]["mae"] for run in runs]

    table = measured(tmp_path / "runs")

    cell = score_cells(table).loc["small", "data", "mae"]
    assert (table.seeds, table.notes, cell["best"]) == ({"small": 3}, [], False)
    assert (cell["mean"], cell["deviation"]) == pytest.approx((np.mean(maes), np.std(maes, ddof=1)))


def test_the_best_is_the_lowest_mae_and_the_highest_of_the_rest_with_ties_as_printed():
    dataset = Dataset("data", None, "")
    values = [0.1, 0.1004, 0.3, 0.2]
    trials = [Trial(str(value), dataset, 0, None, {"mae": value, "max_f": value}) for value in values]
    best = score_cells(Comparison({}, [dataset], trials))["best"]

    assert list(best.xs("mae", level="metric")) == [True, True, False, False]
    assert list(best.xs("max_f", level="metric")) == [False, False, True, False]


def test_boundary_iou_that_a_run_did_not_record_comes_from_its_maps_or_has_no_cell(tmp_path):
    data = write_dataset(tmp_path / "data")
    runs = [forget_boundary_iou(write_run(tmp_path / "runs" / str(seed), [data], seed, seed)) for seed in (0, 1)]
    expected = np.mean([score_folders(run / "predictions" / "data", data).metrics["boundary_iou"] for run in runs])
    whole = score_cells(measured(*runs))["mean"]["small", "data"]
    assert whole["boundary_iou"] == pytest.approx(expected)

    shutil.rmtree(runs[1] / "predictions")
    assert score_cells(measured(*runs))["mean"]["small", "data"].equals(whole.drop("boundary_iou"))


def test_masks_of_numbers_are_read_as_their_run_read_them_or_else_by_the_option(tmp_path):
    data = write_dataset(tmp_path / "data")
    maps = shutil.copytree(data / "GT", tmp_path / "maps")
    for path in (data / "GT").iterdir():
        write_png(path, np.where(read_mask(path), 1, 2).astype(np.uint8))
    run = write_run(tmp_path / "run", [data], settings={"data.object_values": [1]})

    for table in measured(maps, masks=[data], object_values=[1]), measured(maps, run):
        assert (table.trials[0].metrics["mae"], table.notes) == (0, [])
    other = write_run(tmp_path / "other", [data], settings={"data.object_values": [2]})
    assert len(measured(run, other).measured()) == 2


def test_a_null_setting_that_an_earlier_run_lacks_parts_no_seeds(tmp_path):
    write_run(tmp_path / "0")
    write_run(tmp_path / "1", seed=1, settings={"data.object_values": None})
    assert measured(tmp_path).seeds == {"small": 2}


NONE, CONFIDENCE = {"update": "none", "crf": "on"}, {"update": "confidence", "crf": "on"}


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        (
            [{"settings": {"update": {}}, "choices": NONE}, {"choices": CONFIDENCE}],
            ["update=none", "update=confidence"],
        ),
        ([{"settings": {"update._target_": "my.Rule"}}, {}], ["_target_=my.Rule", "_target_=rules.ConfidenceWeighted"]),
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
    assert list(measured(tmp_path).methods) == names


def test_rows_are_in_the_order_of_their_numbers(tmp_path):
    for tau in 10, 2:
        write_run(tmp_path / f"tau-{tau}", settings={"pseudo_labels.tau": tau})
    assert list(measured(tmp_path).methods) == ["tau=2", "tau=10"]


def test_one_dataset_has_one_column_wherever_it_lies_and_whether_or_not_its_depth_is_read(tmp_path):
    data = write_dataset(tmp_path / "here" / "data")
    copy = shutil.copytree(data, tmp_path / "there" / "data")
    write_run(tmp_path / "runs" / "a", [data])
    write_run(tmp_path / "runs" / "b", [copy], settings={"data.depth": False})
    write_run(tmp_path / "runs" / "c", [copy], settings={"cmsalgan.streams": "rgb"})

    table = measured(tmp_path / "runs")

    assert ([dataset.title for dataset in table.datasets], table.notes) == (["data"], [])


@pytest.mark.parametrize("part", ["GT", "RGB"])
def test_different_datasets_of_one_name_get_columns_of_their_own(tmp_path, part):
    first, second = (write_dataset(tmp_path / parent / "test") for parent in "ab")
    shutil.copy(second / part / "1.png", second / part / "0.png")
    write_run(tmp_path / "runs" / "0", [first])
    write_run(tmp_path / "runs" / "1", [second], seed=1)

    table = measured(tmp_path / "runs")

    assert [dataset.title for dataset in table.datasets] == ["a/test", "b/test"]
    assert score_cells(table)["deviation"].isna().all()
    assert "a/test, b/test" in table.notes[-1]
    assert "only 1 of its 2 seeds on a/test" in table.notes[0]


def test_a_copy_of_a_run_is_no_second_seed(tmp_path):
    run = write_run(tmp_path / "runs" / "a", [write_dataset(tmp_path / "data")])
    shutil.copytree(run, tmp_path / "runs" / "b")

    table = measured(tmp_path / "runs")

    assert table.seeds["small"] == len(table.trials) == 1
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

    table = measured(runs)

    assert [run.folder.name for run in table.methods["small"]] == ["copied"]
    for note, name in zip(table.notes, ["damaged", "newer", "unfinished", "empty", "maps"], strict=True):
        assert note.startswith(str(runs / name))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a", "a ", "a (1)", "a (2)", "a\n", "b", "\udcff", "\0"]), max_size=6))
def test_names_are_made_distinct_and_printable(names):
    result = distinct(names)
    assert len(set(result)) == len(names)
    assert all(name.isprintable() for name in result)

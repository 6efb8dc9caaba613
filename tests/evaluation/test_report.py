import csv
import html
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import py_sod_metrics
import pytest

from tests.evaluation.report_runs import measured, write_dataset, write_maps, write_run
from wsod_lightning.cli import main
from wsod_lightning.data.images import read_image, write_png
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report import figures
from wsod_lightning.evaluation.report.pictures import GAP, TILE, Tiles, named_examples, typical_examples
from wsod_lightning.evaluation.scoring import score_folders

HOSTILE = r"=<script>alert(1)</script> $\x$ 5% a_b *c* [d](e) | & # ^ ~ {f} -- _"


@pytest.fixture
def data(tmp_path):
    return write_dataset(tmp_path / "data")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A sweep and another method's maps, reported once in a process that says whether it imported torch."""
    root = tmp_path_factory.mktemp("report")
    tests = [write_dataset(root / "one"), write_dataset(root / "@<i>$_$", seed=1)]
    for seed in 0, 1:
        for update, shift, rounds in ("confidence", 0, [0.5, 0.7 + seed / 10]), ("none", 4, [0.5]):
            rule = {"update._target_": update}
            write_run(root / "sweep" / f"{update}{seed}", tests, seed, shift + seed, rule, {"update": update}, rounds)
    (write_run(root / "sweep" / "<u>stopped") / "results.json").unlink()
    write_maps(root / "other" / "ONE", tests[0], shift=2)
    before = contents(root)
    script = "import sys; from wsod_lightning.cli import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "report", "sweep", f"{HOSTILE}=other", "--out", "out"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    assert done.stdout.split()[-2:] == ["0", "False"]
    assert {path: content for path, content in contents(root).items() if path.parent.name != "out"} == before
    (root / "stderr").write_text(done.stderr)
    return root


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def layout(table):
    return {
        method: [trial.dataset.title for trial in table.trials if trial.method == method] for method in table.methods
    }


def test_the_csv_has_the_figures_of_wsod_score_and_runs_no_formula(report):
    confidence, none, other = read_csv(report / "out" / "table.csv")

    assert [confidence["method"], none["method"], other["method"]] == [
        "update=confidence",
        "update=none",
        "'" + HOSTILE,
    ]
    for metric, value in score_folders(report / "other" / "ONE", report / "one").metrics.items():
        seeds = [score_folders(run / "predictions" / "one", report / "one") for run in report.glob("sweep/none*")]
        assert float(other[f"one {metric}"]) == pytest.approx(value)
        assert float(none[f"one {metric}"]) == pytest.approx(np.mean([seed.metrics[metric] for seed in seeds]))
    assert other["one mae deviation"] == other["'@<i>$_$ mae"] == ""


def test_markdown_and_latex_bold_the_best_and_escape_names(report):
    markdown, latex = ((report / "out" / name).read_text("utf-8") for name in ("table.md", "table.tex"))
    mae = read_csv(report / "out" / "table.csv")[0]
    mean, deviation = (f"{float(mae[key]):.3f}" for key in ("one mae", "one mae deviation"))

    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in markdown.splitlines()[:5]]
    assert {len(row) for row in rows} == {12}
    assert [sum("**" in cell for cell in row[2:]) for row in rows[2:]] == [10, 0, 0]
    assert rows[2][5] == f" **{mean} ± {deviation}** "
    assert rows[4][0] == r" =\<script\>alert(1)\</script\> \$\\x\$ 5% a_b \*c\* \[d\](e) \| \& # ^ \~ {f} -- \_ "

    assert rf"\textbf{{{mean}}}{{\scriptsize\,$\pm$\,{deviation}}}" in latex
    assert latex.count(r"\textbf") == 10
    assert r"\$\textbackslash{}x\$ 5\% a\_b *c* [d](e) \textbar{} \& \# \textasciicircum{} " in latex
    assert r"\textasciitilde{} \{f\} -{}- \_} & 1 & " in latex
    assert r"\multicolumn{5}{c}{@\textless{}i\textgreater{}\$\_\$}" in latex


def test_every_table_gives_the_costs_the_corrections_and_the_settings_that_differ(tmp_path, data):
    for seed, minutes in enumerate([2, 3]):
        seconds = {"setup": 60, "training": 60 * minutes, "testing": 600}
        write_run(tmp_path / f"runs/a{seed}", [data], seed, parameters=22_340_000, seconds=seconds)
    mended = {"data.corrected": "=<i>ds", "optimizer.lr": 0.5, "update.optimizer.lr": 0.5}
    corrections = {"drawn": 7, "accepted": 2, "rejected": 1, "reworded": 1}
    write_run(
        tmp_path / "runs/b", [data], settings=mended, parameters=900, seconds={"setup": 9}, corrections=corrections
    )
    maps, out = write_maps(tmp_path / "maps", data), tmp_path / "out"

    assert (
        main(
            [
                "report",
                *(f"{name}={tmp_path}/runs/{name}{end}" for name, end in ["a0", "a1", ("b", "")]),
                str(maps),
                "--out",
                str(out),
            ]
        )
        == 0
    )

    columns = "parameters", "training seconds", "corrections", "setting optimizer.lr", "setting data.corrected"
    assert [[row[column] for column in columns] for row in read_csv(out / "table.csv")] == [
        ["22340000.0", "210.0", "0.0", "0.001", "null"],
        ["900.0", "9.0", "10.0", "0.5", "'=<i>ds"],
        [""] * 5,
    ]
    markdown, latex, page = ((out / name).read_text("utf-8") for name in ("table.md", "table.tex", "report.html"))
    for cells in ["Parameters", "Training time", "Corrections"], ["22.3 M", "3.5 min", "0"], ["0.9 k", "9 s", "10"]:
        assert f"| {' | '.join(cells)} |\n" in markdown
        assert f"& {' & '.join(cells)} \\\\" in latex
        assert " ".join(cells) in " ".join(re.sub("<.*?>", " ", page).split())
    assert "| optimizer.lr | 0.001 | 0.5 |" in markdown and "pseudo_labels.tau" not in markdown
    assert "update.optimizer.lr" not in markdown  # which only repeats it
    assert "=&lt;i&gt;ds" in page and "<i>" not in page
    assert all("7 drawn or mended, 2 accepted as they were, 1 rejected." in text for text in (markdown, latex, page))


def test_the_page_holds_everything_and_no_markup_from_names(report):
    page, tags = (report / "out" / "report.html").read_text("utf-8"), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)

    assert not {"script", "i", "u", "link"} & {tag for tag, _ in tags}
    assert HOSTILE in html.unescape(page)
    addresses = [attributes[key] for _, attributes in tags for key in ("src", "href") if key in attributes]
    assert all(address.startswith(("data:image/", "#")) for address in addresses)
    assert sum(tag == "img" for tag, _ in tags) == 4 + 5 * 4  # the figures; four cases of five methods on a dataset


def test_the_page_shows_the_worst_images_from_the_worst(report):
    shown = re.findall(r"<figcaption>(\d) · S ([\d.]+)", (report / "out" / "report.html").read_text("utf-8"))[8:12]
    scores = {path.stem: score_folders(path, report / "one/GT" / path.name) for path in report.glob("other/ONE/*")}
    ranked = sorted((f"{score.metrics['s_measure']:.3f}", name) for name, score in scores.items())
    assert shown == [(name, score) for score, name in ranked[:4]]


def test_an_unfinished_run_is_named_wherever_the_table_is_read(report):
    for path in "stderr", "out/report.html", "out/table.md", "out/table.tex":
        assert "stopped is unfinished" in (report / path).read_text("utf-8")


def test_each_figure_is_a_png_and_a_pdf_without_type_3_fonts(report):
    for name in "pr_curves", "f_curves", "pseudo_labels", "comparison":
        assert read_image(report / "out" / f"{name}.png").std() > 10
        pdf = (report / "out" / f"{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf


def test_pseudo_labels_are_averaged_over_seeds_by_round(report):
    rows = read_csv(report / "out" / "pseudo_labels.csv")
    assert [row["method"][7:] + row["round"] for row in rows] == ["confidence0", "confidence1", "none0"]
    assert [float(rows[1][key]) for key in ("s_measure", "s_measure deviation", "mae")] == pytest.approx(
        [0.75, np.std([0.7, 0.8], ddof=1), 0.25]
    )


def test_pseudo_labels_measured_on_other_masks_are_noted(tmp_path):
    for name in "abc":
        write_run(tmp_path / name, settings={"name": name}, rounds=[0.5], identity={"audit masks": str(name == "b")})
    table = measured(tmp_path)
    assert table.notes == ["The pseudo labels of b were measured on other audit masks than the rest."]


@pytest.mark.filterwarnings("ignore:This class will be removed")
def test_the_drawn_curves_are_the_reference_s_averaged_over_seeds(tmp_path, data):
    reference = py_sod_metrics.Fmeasure()
    for seed in 0, 1:
        for path in (write_run(tmp_path / "runs" / str(seed), [data], seed, 3 * seed) / "predictions").glob("*/*"):
            reference.step(read_map(path), read_mask(data / "GT" / path.name))
    expected = reference.get_results()

    [pr], [f] = (figure.axes[0].lines for figure in figures.curves(measured(tmp_path / "runs")))

    # The reference counts its thresholds downwards.
    assert pr.get_xdata()[::-1] == pytest.approx(expected["pr"]["r"])
    assert pr.get_ydata()[::-1] == pytest.approx(expected["pr"]["p"])
    assert f.get_ydata()[::-1] == pytest.approx(expected["fm"]["curve"])


def test_the_pictures_show_the_right_files(tmp_path, data):
    good, bad = write_maps(tmp_path / "good", data), write_maps(tmp_path / "bad", data)
    write_png(bad / "3.png", 255 - read_map(bad / "3.png"))
    table = measured(good, bad, masks=[data])

    assert typical_examples(table)[-1].name == "3"
    [axes] = figures.side_by_side(table, named_examples(["data/3.jpg"], table.datasets), Tiles(table.datasets)).axes
    assert [text.get_text() for text in axes.texts] == ["Photo", "Depth", "Mask", "good", "bad", "data"]
    row = axes.images[0].get_array()[:-GAP]
    shown = [row[:, left : left + TILE].mean() for left in range(0, row.shape[1], TILE + GAP)]
    sources = [data / "RGB", data / "GT", data / "GT", good, bad]  # stretched, this depth is the mask
    assert shown == pytest.approx([read_image(folder / "3.png").mean() for folder in sources], abs=1.5)


@pytest.mark.parametrize(
    ("maps", "masks", "expected"),
    [
        ("M", ["sets/A", "sets/B"], {"M": ["A", "B"]}),
        ("M", ["sets"], {"M": ["A", "B"]}),
        ("M", ["GT"], {"M": ["A", "B"]}),
        ("M/B", ["sets"], {"M": ["B"]}),
        ("flat", ["sets/A/GT"], {"flat": ["A"]}),
        ("a=b=flat", ["mine=GT/A"], {"a=b": ["mine"]}),
        ("x=1", ["sets/A"], {"x=1": ["A"]}),
    ],
)
def test_saved_maps_find_their_masks(tmp_path, monkeypatch, maps, masks, expected):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("AB"):
        write_maps(tmp_path / "M" / name, write_dataset(tmp_path / "sets" / name, seed))
        shutil.copytree(f"sets/{name}/GT", f"GT/{name}")
    for name in "flat", "x=1":
        (shutil.copytree(tmp_path / "M" / "A", tmp_path / name) / "results.json").write_text('{"mae": 0}')

    table = measured(maps, masks=masks)

    assert layout(table) == expected
    assert all(trial.metrics["max_f"] > 0.95 for trial in table.trials)


def test_rows_follow_the_command_and_one_name_gathers_seeds_of_saved_maps(tmp_path, data):
    first, second = (write_maps(tmp_path / parent / "maps", data, shift) for shift, parent in enumerate("ab"))
    run = write_run(tmp_path / "run", [data])

    assert list(measured(first, f"ours={run}", second).methods) == ["a/maps", "ours", "b/maps"]
    assert measured(run, run, f"M={first}", f"M={second}").seeds == {"small": 1, "M": 2}


def test_maps_are_never_scored_on_a_part_of_a_dataset_or_on_a_guess(tmp_path):
    sets = [write_dataset(tmp_path / name, seed) for seed, name in enumerate("AB")]
    for name, dataset in ("A", sets[0]), ("B", sets[1]), ("C", sets[1]):
        write_maps(tmp_path / "M" / name, dataset)
    (tmp_path / "M" / "B" / "2.png").unlink()
    shutil.copy(tmp_path / "M" / "A" / "0.png", tmp_path / "M" / "A" / "extra.png")

    table = measured(tmp_path / "M", masks=sets)

    assert layout(table) == {"M": ["A"]}
    told = ["1 of the 5 masks of B (2)", "--masks C=DIR", "has no column", "such as extra"]
    assert all(words in note for words, note in zip(told, table.notes, strict=True))
    with pytest.raises(WsodError, match="its maps fit A, B"):
        measured(tmp_path / "M" / "C", masks=sets)


def test_a_moved_dataset_is_named_and_found_again_by_its_content(tmp_path, data):
    run = write_run(tmp_path / "run", [data])
    moved = data.rename(tmp_path / "moved")
    write_dataset(data, seed=1)

    table = measured(run)
    assert (layout(table), table.measured()) == ({"small": ["data"]}, {})
    assert f"moved or changed since the runs were tested (they were in {data})" in table.notes[0]

    table = measured(run, masks=[moved])
    assert (layout(table), table.notes, len(table.measured())) == ({"small": ["data"]}, [], 1)


@pytest.mark.parametrize(("spoil", "told"), [(os.unlink, "no map for 1 of 5"), (None, "no longer give the figures")])
def test_a_run_whose_maps_are_gone_or_changed_keeps_its_figures_alone(tmp_path, data, spoil, told):
    run = write_run(tmp_path / "run", [data])
    recorded = score_folders(run / "predictions" / "data", data).metrics["mae"]
    spoil(run / "predictions/data/0.png") if spoil else write_maps(run / "predictions" / "data", data, shift=3)

    table = measured(run)

    assert (table.trials[0].metrics["mae"], table.measured()) == (recorded, {})
    assert told in table.notes[0]


def test_runs_without_test_sets_report_their_labels_and_older_files_are_named(tmp_path, capsys):
    run = write_run(tmp_path / "run", rounds=[0.5, 0.6], settings={"name": "猫\udcff"})
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "table.tex").write_text("older")

    assert main(["report", str(run), "--out", str(tmp_path / "out")]) == 0

    assert "猫\ufffd" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert (tmp_path / "out" / "table.tex").read_text() == "older"
    font, older = capsys.readouterr().err.splitlines()
    assert "font lacks letters" in font and "not part of this report: table.tex" in older


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --out run/report", "inside its input"),
        ("run --out data/GT", "inside its input"),
        ("maps --masks data --out link", "inside its input"),
        ("nowhere --out out", "nowhere is not a folder"),
        ("empty --out out", "neither a run nor maps"),
        ("stopped --out out", "stopped is unfinished"),
        ("untested --out out", "no run has data.test"),
        ("maps --out out", "Give them with --masks"),
        ("run damaged --out out", "damaged/1.png"),
        ("run --metrics iou --out out", "no metric called iou"),
        ("run --show 9 --out out", "no dataset has a mask called 9"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, data, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", [data])
    write_run(tmp_path / "untested")
    (write_run(tmp_path / "stopped") / "results.json").unlink()
    (write_maps(tmp_path / "damaged", data) / "1.png").write_bytes(b"no picture")
    (tmp_path / "link").symlink_to(write_maps(tmp_path / "maps", data))
    (tmp_path / "empty").mkdir()
    before = contents(tmp_path)

    assert main(["report", *arguments.split()]) == 1

    assert message.lower() in capsys.readouterr().err.lower()
    assert contents(tmp_path) == before


def test_a_photo_that_cannot_be_shown_is_named_and_stops_nothing(tmp_path, data, capsys):
    maps, masks = write_maps(tmp_path / "maps" / "data", data), shutil.copytree(data / "GT", tmp_path / "GT")
    (data / "depth" / "1.png").write_bytes(b"no picture")
    # A bare folder of masks does not make its parent an input.
    assert main(["report", str(maps), "--masks", str(data), str(masks), "--out", str(tmp_path / "out")]) == 0
    assert "depth/1.png" in capsys.readouterr().err and (tmp_path / "out" / "report.html").exists()

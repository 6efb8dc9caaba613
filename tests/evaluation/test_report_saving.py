import os

import pytest

from tests.evaluation.report_runs import write_run
from wsod_lightning.cli import main
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.report.saving import save

FILES = {"report.html": b"page", "table.md": b"table"}
RELEASED = {
    "report.html": b"<head>\n<title>Saliency report</title>",
    "table.md": b"| Method |\n\nResults on each test set.\n",
    "table.tex": rb"% Needs \usepackage{booktabs,graphicx}",
    "table.csv": "\ufeffmethod,seeds,data mae".encode(),
    "pr_curves.png": b"\x89PNG Software\0Matplotlib",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_report_replaces_its_own_files_and_those_of_a_stranger_only_with_overwrite(tmp_path, capsys):
    out = tmp_path / "out"
    command = ["report", str(write_run(tmp_path / "run", rounds=[0.5, 0.6])), "--out", str(out)]
    out.mkdir()
    write(out, mine := {"pseudo_labels.csv": b"mine", "notes.txt": b"mine too"})

    assert main(command) == 1
    assert "pseudo_labels.csv would be replaced" in capsys.readouterr().err and contents(out) == mine

    assert main([*command, "--overwrite"]) == 0
    written = contents(out)
    assert written["pseudo_labels.csv"] != b"mine" and written["notes.txt"] == b"mine too"
    assert main(command) == 0


def test_an_edited_file_is_kept_and_nothing_else_is_written(tmp_path):
    save(FILES, tmp_path, overwrite=False)
    write(tmp_path, {"table.md": b"table, edited"})
    before = contents(tmp_path)
    with pytest.raises(WsodError, match="table.md.*--overwrite"):
        save({"report.html": b"newer", "table.md": b"newer"}, tmp_path, overwrite=False)
    assert contents(tmp_path) == before


def test_files_that_one_report_left_behind_are_known_to_the_next(tmp_path):
    save(FILES, tmp_path, overwrite=False)
    assert "not part of this report: table.md" in save({"report.html": b"alone"}, tmp_path, overwrite=False)[0]
    assert save(dict.fromkeys(FILES, b"third"), tmp_path, overwrite=False) == []
    assert (tmp_path / "table.md").read_bytes() == b"third"


def test_a_report_of_the_first_release_is_known_but_no_stranger_beside_it(tmp_path):
    write(tmp_path, RELEASED | {"comparison.png": b"mine"})
    with pytest.raises(WsodError, match="comparison.png would be replaced, but"):
        save(dict.fromkeys([*RELEASED, "comparison.png"], b"new"), tmp_path, overwrite=False)
    save(dict.fromkeys(RELEASED, b"new"), tmp_path, overwrite=False)
    assert {contents(tmp_path)[name] for name in RELEASED} == {b"new"}


def test_a_figure_without_a_page_is_a_stranger_s(tmp_path):
    write(tmp_path, {"pr_curves.png": RELEASED["pr_curves.png"]})
    with pytest.raises(WsodError, match="pr_curves.png"):
        save({"pr_curves.png": b"new"}, tmp_path, overwrite=False)


def test_leftover_drafts_go(tmp_path):
    write(tmp_path, {".draft-old.png": b"", (running := f".draft-{os.getpid()}-a.png"): b""})
    save(FILES, tmp_path, overwrite=False)
    assert [path.name for path in tmp_path.glob(".draft-*")] == [running]

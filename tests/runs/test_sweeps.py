"""Plans are checked for every sweep. Jobs are real processes, so only a few are run."""

import json
import shlex
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from safetensors.torch import load_file

from tests.runs.offline import OfflineRun
from wsod_lightning.__main__ import main
from wsod_lightning.errors import WsodError
from wsod_lightning.runs import sweep_jobs
from wsod_lightning.runs.configs import CONFIG_DIR, SWEEP_DIR
from wsod_lightning.runs.sweep import plan_sweep

ENTRY = [sys.executable, "-m", "wsod_lightning"]
JOBS = {"supervision": 6, "modality": 2, "crf": 2, "tau": 4, "initial_labels": 2}
JOBS |= {"cmsalgan_streams": 6, "cmsalgan_modules": 4}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(line):
    return plan_sweep(shlex.split(line))


def folders(line):
    return [job.folder for job in plan(line).jobs]


def configs(line):
    jobs = plan(line).jobs
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        return [compose("config", job.arguments) for job in jobs]


def start(arguments):
    return subprocess.run([*ENTRY, *arguments], capture_output=True, text=True, timeout=600)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("name", sorted({*JOBS, *(path.stem for path in SWEEP_DIR.iterdir())}))
def test_each_sweep_has_a_default_experiment_and_a_folder_for_each_job(name):
    places = folders(f"+sweep={name} data.train=photos")
    assert len(set(places)) == JOBS[name] and {place.parent for place in places} == {Path("runs", name)}
    assert not list(Path().iterdir())


def test_the_crf_sweep_compares_the_experiments_own_crf_with_none():
    on, off = configs("+sweep=crf +experiment=rgb_small data.train=photos")
    assert (on.name, on.crf.size) == ("rgb_small", 160) and not off.get("crf")
    assert [cfg.crf.get("size") for cfg in configs("+sweep=crf")] == [154, None]


def test_a_job_keeps_its_folder_when_its_sweep_changes_around_it():
    sweep = "+sweep=crf run_dir=out data.train="
    first = folders(f"{sweep}photos")
    for folder in first:
        folder.mkdir(parents=True)
    assert folders(f"{sweep}photos crf=off") == first[1:]
    assert folders(f"{sweep}photos seed=0,1")[::2] == first
    assert folders(f"{sweep}moved trainer.max_epochs=9 trainer.devices=2") == first
    assert len(set(folders(f"{sweep}a/photos,b/photos crf=off trainer.max_epochs=1,2"))) == 4
    assert not set(folders("+sweep=crf data.train=a")) & set(folders("+sweep=crf data.train=b"))


def test_a_sweep_begun_in_version_1_ends_with_the_recipe_of_then():
    (begun, _) = folders("+sweep=tau pseudo_labels.tau=1,2 +experiment=version_1/demo")
    begun.mkdir(parents=True)
    (begun / "last.ckpt").touch()
    (begun / "run.json").write_text('{"format_version": 1}')
    jobs = configs("+sweep=tau pseudo_labels.tau=1,2")
    assert Path(jobs[0].run_dir) == begun and [(cfg.crf.size, cfg.refiner) for cfg in jobs] == [(154, {})] * 2


def test_awkward_paths_reach_the_job():
    (cfg,) = configs("""+sweep=crf crf=off "run_dir='é, a=b [1]'" "data.train=['my photos']" """)
    assert Path(cfg.run_dir).parent == Path("é, a=b [1]") and cfg.data.train == ["my photos"]


def test_a_sweep_of_the_users_own():
    Path("mine/sweep").mkdir(parents=True)
    Path("mine/sweep/rates.yaml").write_text(
        (SWEEP_DIR / "tau.yaml").read_text().replace("pseudo_labels.tau: 1,2,3,5", "optimizer.lr: 0.1,0.2")
    )
    jobs = plan("--config-dir mine +sweep=rates").jobs
    assert [job.title for job in jobs] == ["optimizer.lr=0.1", "optimizer.lr=0.2"]
    assert "lr: 0.2" in start([*jobs[1].arguments, "--cfg", "job"]).stdout


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("+sweep=supervision +experiment=cmsalgan", "does not fit cmsalgan.*experiment=demo"),
        ("+sweep=cmsalgan_modules +experiment=cmsalgan_small,rgb_fast", "does not fit rgb_fast"),
        ("+sweep=cmsalgan_streams", "data.train=DIR"),
        ("+sweep=tau +experiment=rgbd", "CapS"),
        ("+sweep=tau data.root=sets", "experiment=rgbd"),
        ("-m +experiment=cmsalgan_small data.train=photos update=none,self", "override 'update'"),
        ("+sweep=tau pseudo_labels.tau=0,1", "pseudo_labels.tau=0 is refused"),
        ("+sweep=crf +experiment=demo,rgb_fast", "crf=quick,off"),
        ("+sweep=tau,crf", "one sweep at a time"),
        ("+sweep=tau data.train=photos run_dir=photos/out", "inside its input"),
    ],
)
def test_what_cannot_work_is_refused_before_any_job(line, named):
    Path("photos").mkdir()
    with pytest.raises((WsodError, HydraException), match=named):
        plan(line)
    assert list(Path().rglob("*")) == [Path("photos")]


@pytest.mark.parametrize(
    ("name", "experiment"),
    [
        ("supervision", "demo"),
        ("modality", "demo"),
        ("cmsalgan_streams", "cmsalgan_small"),
        ("cmsalgan_modules", "cmsalgan_small"),
    ],
)
def test_the_jobs_of_a_sweep_train_different_things(command, monkeypatch, name, experiment):
    """In this process, to save starting torch for each."""
    demo = ["data.train=null", "data.scenes.train=6", "data.scenes.test=2", "crf=off"]
    outcomes = set()
    for job in plan_sweep(command(experiment, f"+sweep={name}", *(demo if experiment == "demo" else []))).jobs:
        monkeypatch.setattr(sys, "argv", ["wsod_lightning", *job.arguments])
        main()
        weights = sum(tensor.double().sum().item() for tensor in load_file(job.folder / "model.safetensors").values())
        outcomes.add(weights)
    assert len(outcomes) == JOBS[name]


def test_a_failed_job_loses_no_other_and_only_it_runs_again(command, scenes):
    settings = ["+sweep=modality", "update=none", "crf=off", "trainer.max_epochs=1", "wandb.mode=offline"]
    arguments = command("rgb_small", *settings, f"data.test={scenes / 'test'}")
    rgb, rgbd = (job.folder for job in plan_sweep(arguments).jobs)
    with FileLock(rgb / ".lock"):
        done = start(arguments)
    assert done.returncode == 1 and "1 of 2 jobs failed" in done.stderr
    assert "Failed: data.depth=False\nerror: Another run is using" in done.stderr
    written = (rgbd / "results.json").stat().st_mtime_ns

    done = start(arguments)
    assert done.returncode == 0 and (rgbd / "results.json").stat().st_mtime_ns == written
    results = [json.loads((job / "results.json").read_text()) for job in (rgb, rgbd)]
    assert results[0]["choices"].items() >= {"experiment": "rgb_small", "update": "none", "crf": "off"}.items()
    assert results[0]["test_folders"] == {"test": str(scenes / "test")}
    scores = [each["test"]["test"]["s_measure"] for each in results]
    rows = [line for line in done.stdout.splitlines() if "│ depth=" in line]
    assert [f"{score:.3f}" in row for score, row in zip(scores, rows, strict=True)] == [True, True]
    assert "wsod report run --out" in done.stdout

    jobs, table = [OfflineRun.all_in(job)[0] for job in (rgb, rgbd)], OfflineRun.all_in(Path("run"))[-1]
    assert [job.config["modality"] for job in jobs] == ["RGB", "RGB-D"]
    assert jobs[0].id != jobs[1].id and jobs[0].group == jobs[1].group == table.group != ""
    logged = table.table("sweep/table")
    assert [(row["variant"], row["s_measure"]) for row in logged] == [
        ("depth=false", scores[0]),
        ("depth=true", scores[1]),
    ]


def test_a_job_tells_its_sweep_of_any_exception(monkeypatch):
    monkeypatch.setenv("WSOD_JOB_OUTCOME", "outcome")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(KeyError), sweep_jobs.answering_to_sweep():
        raise KeyError("lost")
    assert Path("outcome").read_text() == "KeyError: 'lost'"


def test_a_job_needs_no_signal_that_windows_lacks(monkeypatch):
    monkeypatch.delattr(signal, "SIGKILL")
    sweep_jobs._run_job(["--help"], Path("outcome"))
    assert Path("outcome").read_text() == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_the_whole_sweep(command, number):
    arguments = command("rgb_small", "+sweep=tau", "pseudo_labels.tau=1,2", "crf=off", "trainer.max_epochs=999")
    first, second = (job.folder for job in plan_sweep(arguments).jobs)
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell would ignore it
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*ENTRY, *arguments], preexec_fn=as_in_a_terminal, **pipes) as sweep:
        wait_for((first / "run.json").exists)
        sweep.send_signal(number)
        sweep.communicate(timeout=60)  # the output ends only when the job has gone too
    assert sweep.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert not second.exists()


def test_submitit_runs_the_jobs_and_each_may_take_two_processes(command, scenes):
    settings = [
        "+sweep=supervision",
        "update=self",
        "crf=off",
        f"data.train=absent,{scenes / 'train'}",
        "trainer.devices=2",
    ]
    done = start(command("rgb_small", *settings, f"data.test={scenes / 'test'}", "hydra/launcher=submitit_local"))
    assert done.returncode == 1 and "1 of 2 jobs failed" in done.stderr
    assert "Failed: update=self data.train=absent\nerror: Cannot open the folder absent" in done.stderr
    (results,) = Path("run").glob("*/results.json")
    assert len(json.loads(results.read_text())["pseudo_labels"]) == 3
    assert any("MEMBER: 2/2" in log.read_text() for log in Path("run/.submitit").glob("*/*.err"))
    assert "wsod report run --out" in done.stdout

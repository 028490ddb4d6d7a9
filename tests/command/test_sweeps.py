import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

from hcs_torch import InputError
from hcs_torch.experiments.mram.api import MramConfig
from hcs_torch.io.files import find_files
from hcs_torch.ledger import STATUSES, Check, Ledger
from hcs_torch.run import runner
from hcs_torch.run.lock import reserved


def compared(folder="sweep"):
    return pd.read_csv(f"{folder}/sweep.csv", keep_default_na=False)


def written():
    return {path: path.stat().st_mtime_ns for path in Path("sweep").glob("*/run.json")}


def break_run(monkeypatch, seed, error):
    def run(config, run=runner.run):
        if config.seed == seed:
            raise error
        return run(config)

    monkeypatch.setattr(runner, "run", run)


def test_each_job_has_a_folder_and_a_row_and_bad_input_stops_no_other(command, mram):
    status, said, error = command("-m", *mram, "normalize=samples,wrong,bscore", "out=sweep")
    assert (status, error.count("\n")) == (2, 1)
    assert error.startswith("error: job 1: normalize=wrong is not a choice")
    assert sorted(path.name for path in Path().iterdir()) == ["layout.csv", "sweep", "wells.csv"]
    assert sorted(path.name for path in Path("sweep").iterdir()) == ["0", "2", "sweep.csv"]
    table = compared()
    assert table[["job", "status", "normalize", "folder"]].to_numpy().tolist() == [
        [0, "finished", "samples", "sweep/0"],
        [1, "failed", "wrong", ""],
        [2, "finished", "bscore", "sweep/2"],
    ]
    record = json.loads(Path("sweep/2/run.json").read_text())
    assert (record["config"]["normalize"], record["device"]) == ("bscore", table["device"][2])
    assert float(table["seconds"][2]) == pytest.approx(sum(record["seconds"].values()), abs=0.01)
    assert "not a choice" in table["error"][1]
    assert [line.split()[:3] for line in said.splitlines()[-3:-1]] == [
        ["1", "failed", "wrong"],
        ["2", "finished", "bscore"],
    ]


@pytest.mark.parametrize(
    ("error", "status", "statuses"),
    [
        (ZeroDivisionError("a bug"), 2, ["finished", "failed", "finished"]),
        (KeyboardInterrupt(), 130, ["finished", "stopped", "stopped"]),
    ],
)
def test_the_same_command_does_what_is_left(command, mram, monkeypatch, error, status, statuses):
    arguments = ("-m", *mram, "seed=range(3)", "out=sweep")
    with monkeypatch.context() as patch:
        break_run(patch, 1, error)
        assert command(*arguments)[0] == status
    assert compared()["status"].tolist() == statuses
    first = written()
    assert command(*arguments, "block_mb=100")[0] == 0
    assert compared()["status"].tolist() == ["finished"] * 3
    assert first.items() < written().items()


def test_other_settings_or_files_need_overwrite(command, mram):
    arguments = ("-m", *mram, "seed=0,1", "out=sweep")
    assert command(*arguments)[0] == 0
    before = written(), Path("sweep/sweep.csv").read_bytes()
    refusals = [command(*arguments, change) for change in ("seed=0,2,3", "report=true")]
    Path("wells.csv").write_text(Path("wells.csv").read_text() + "\n")
    for status, _, error in (*refusals, command(*arguments)):
        assert (status, "other settings or files" in error) == (2, True)
    assert (written(), Path("sweep/sweep.csv").read_bytes()) == before
    assert command(*arguments, "overwrite=true")[0] == 0
    assert not before[0].items() & written().items()


def test_a_sweep_spares_a_users_table_and_another_sweep(command, mram):
    with reserved(Path("sweep")):
        assert "another run is writing" in command("-m", *mram, "out=sweep")[2]
    Path("sweep.csv").write_text("mine")
    assert "no sweep wrote" in command("-m", *mram, "out=.", "overwrite=true")[2]
    assert Path("sweep.csv").read_text() == "mine"


def test_a_sweep_spares_the_notes_in_its_table(command, mram):
    arguments, table = ("-m", *mram, "out=sweep"), Path("sweep/sweep.csv")
    assert command(*arguments)[0] == 0
    as_written, noted = table.read_text(), compared().assign(notes="best")
    for text in (as_written + "ask about job 0\n", noted.to_csv(index=False), compared().to_csv(index=False, sep=";")):
        table.write_text(text)
        assert "sweep/sweep.csv changed after" in command(*arguments, "overwrite=true")[2]
        assert table.read_text() == text


def test_folders_without_out_with_an_odd_name_and_by_a_key(command, mram):
    Path("a, ${b} [µ]").mkdir()
    for out in ("null", "a, ${b} [µ]", "run-${seed}"):
        assert command("-m", *mram, "seed=4,5", f"out={out}", f"hydra.sweep.dir=multirun/{len(out)}")[0] == 0
    assert compared("multirun/4")["folder"].tolist() == ["multirun/4/0", "multirun/4/1"]
    assert compared("a, ${b} [µ]")["folder"].tolist() == ["a, ${b} [µ]/0", "a, ${b} [µ]/1"]
    assert compared("multirun/11")["folder"].tolist() == ["run-4/0", "run-5/1"]


def test_out_is_one_folder_though_it_holds_a_comma_or_the_time(command, mram):
    assert command("-m", *mram, "seed=4,5", "out=a, b ${now:%f}")[0] == 0
    (folder,) = Path().glob("a, b *")
    assert compared(folder)["folder"].tolist() == [f"{folder}/0", f"{folder}/1"]


def test_the_settings_of_a_sweep_are_shown(command, mram):
    assert "input: wells.csv" in command("-m", *mram, "--cfg", "job")[1]


def test_a_preset_says_what_it_lacks(command, mram, monkeypatch):
    assert "reads % as a pattern" in command("cluster=local", *mram, "out=10%agar")[2]
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert "sbatch is not on the PATH" in command("cluster=slurm", *mram)[2]
    Plugins.instance()
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], "submitit_slurm.yaml")
    assert "needs hydra-submitit-launcher; pip install" in command("cluster=slurm", *mram)[2]


KILL_JOB_0 = """
import os, signal, sys

def hook(event, arguments):
    if event == "open" and "sweep/0/.unfinished" in str(arguments[0]):
        with open("gpus", "w") as seen:
            seen.write(os.environ["CUDA_VISIBLE_DEVICES"])
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(hook)
"""


def test_a_killed_local_job_does_not_end_the_next(command, mram, start):
    arguments = (*mram, "seed=0,1", "out=sweep")
    sweep = start(
        "cluster=local", *arguments, "hydra.sweeper.max_batch_size=1", site=KILL_JOB_0, CUDA_VISIBLE_DEVICES="7"
    )
    assert sweep.wait() == 2
    assert compared()["status"].tolist() == ["stopped", "finished"]
    assert "Results: sweep/1" in Path(compared()["log"][1]).read_text()
    assert Path("gpus").read_text() == "7"
    assert command("-m", *arguments)[0] == 0


def test_a_job_whose_table_was_deleted_runs_again(command, mram):
    arguments = ("-m", *mram, "seed=0,1", "out=sweep")
    assert command(*arguments)[0] == 0
    first = written()
    Path("sweep/1/scores.csv").unlink()
    assert command(*arguments)[0] == 0
    assert Path("sweep/1/scores.csv").exists()
    assert [path.parent.name for path, _ in first.items() & written().items()] == ["0"]


def jobs_read(source):
    ledger = Ledger()
    files, _ = find_files(source, "input", ledger=ledger)
    return sorted({path.parent.name for path in files}), [item for entry in ledger.left_out for item in entry.items]


def test_the_further_jobs_of_a_longer_sweep_are_no_input(command, mram):
    assert command("-m", *mram, "seed=0,1,2", "out=sweep")[0] == 0
    assert command("-m", *mram, "seed=3,4", "out=sweep", "overwrite=true")[0] == 0
    for source in ("sweep", "sweep/*", "sweep/*/scores.csv"):
        assert jobs_read(source) == (["0", "1"], ["sweep/2"])
    assert jobs_read("sweep/2") == (["2"], [])


def test_where_out_varies_each_folder_stands_for_its_present_jobs(command, mram, monkeypatch):
    arguments = ("-m", *mram, "out=run-${seed}")
    assert command(*arguments, "seed=4,5")[0] == command(*arguments, "seed=5,4")[0] == 0
    assert (jobs_read("run-4"), jobs_read("run-5")) == ((["1"], ["run-4/0"]), (["0"], ["run-5/1"]))
    again = (*arguments, "seed=5,4", "overwrite=true", "draws=200")
    with monkeypatch.context() as patch:
        break_run(patch, 4, KeyboardInterrupt())
        assert command(*again)[0] == 130
    assert jobs_read("run-5")[0] == ["0"]
    with pytest.raises(InputError, match="has not finished job 1"):
        jobs_read("run-4")
    assert "Job 0 (seed=5): finished earlier" in command(*again)[1]
    assert compared("run-4")[["job", "status"]].to_numpy().tolist() == [[1, "finished"]]


def test_a_single_run_and_a_sweep_in_one_folder_are_not_mixed(command, mram):
    assert command(*mram, "out=sweep")[0] == command("-m", *mram, "out=sweep", "overwrite=true")[0] == 0
    with pytest.raises(InputError, match="both a single run and a sweep of mram"):
        jobs_read("sweep")
    assert jobs_read("sweep/*/scores.csv") == jobs_read("sweep/0") == (["0"], [])
    assert jobs_read("sweep/scores.csv") == (["sweep"], [])


def test_an_interrupted_overwrite_is_no_input_until_it_has_carried_on(command, mram, monkeypatch):
    arguments = ("-m", *mram, "seed=0,1", "out=sweep", "overwrite=true")
    assert command(*arguments)[0] == 0
    with monkeypatch.context() as patch:
        break_run(patch, 1, KeyboardInterrupt())
        assert command(*arguments, "draws=200")[0] == 130
    for source in ("sweep", "sweep/*"):
        with pytest.raises(InputError, match="has not finished job 1"):
            jobs_read(source)
    half_way = written()
    assert command(*arguments, "draws=200")[0] == 0
    assert [path.parent.name for path, _ in half_way.items() & written().items()] == ["0"]
    assert json.loads(Path("sweep/1/run.json").read_text())["config"]["draws"] == 200
    assert jobs_read("sweep") == (["0", "1"], [])


def test_the_table_and_the_terminal_show_the_worst_checks(command, mram, monkeypatch):
    def checked(config, files, ledger, analyse=MramConfig.analyse):
        outcome = analyse(config, files, ledger)
        ledger.checks = [Check("Depth", "pass", "Deep."), Check("Spread", STATUSES[config.seed], "It is 3.")]
        return outcome

    monkeypatch.setattr(MramConfig, "analyse", checked)
    status, said, _ = command("-m", *mram, "seed=0,1,2", "out=sweep")
    assert status == 0
    assert compared()[["checks", "worst_check"]].to_numpy().tolist() == [
        ["pass", ""],
        ["warn", "Spread"],
        ["fail", "Spread"],
    ]
    assert said.count("Checks:") == 2
    assert "Checks:\n  FAIL  Spread: It is 3.\n  pass  Depth.\n" in said
    checks = json.loads(Path("sweep/1/run.json").read_text())["checks"]
    assert checks[1] == {"name": "Spread", "status": "warn", "detail": "It is 3."}


def test_hydras_own_ways_to_name_folders_and_values(command, mram):
    assert command("-m", *mram, "seed=4,5", "out=run-${hydra:job.num}", "hydra.sweep.dir=table")[0] == 0
    assert compared("table")["folder"].tolist() == ["run-0/0", "run-1/1"]
    Path("mine [µ], 2/experiment").mkdir(parents=True)
    Path("mine [µ], 2/experiment/ours.yaml").write_text(
        "# @package _global_\ndefaults: [mram, _self_]\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '6,7'}}}\n"
    )
    assert command("--config-dir", "mine [µ], 2", *mram, "experiment=ours", "out=sweep")[0] == 0
    assert compared()["seed"].tolist() == [6, 7]


NOTE_GPU_AND_END = """
import os, sys

def hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith("/.unfinished/lock") and "SUBMITIT_EXECUTOR" in os.environ:
        with open("gpu-" + str(arguments[0]).split("/")[-3], "w") as seen:
            seen.write(os.environ["CUDA_VISIBLE_DEVICES"])
        os._exit(1)

sys.addaudithook(hook)
"""


@pytest.mark.parametrize(("device", "seen"), [("auto", ["4", "5", "7"]), ("cuda:1", ["4,5,7"] * 3)])
def test_each_local_job_has_a_gpu_of_its_own(mram, start, device, seen):
    arguments = ("cluster=local", *mram, f"device={device}", "seed=0,1,2", "out=sweep")
    start(*arguments, site=NOTE_GPU_AND_END, CUDA_VISIBLE_DEVICES="4,5,7").wait()
    assert [Path(f"gpu-{job}").read_text() for job in range(3)] == seen


@pytest.mark.parametrize(
    ("arguments", "gpus"),
    [
        (["experiment=mram"], "1"),
        (["experiment=mram", "device=cpu"], "null"),
        (["experiment=context"], "null"),
        (["experiment=context", "device=cuda"], "1"),
        (["experiment=context", "cluster.gpus_per_node=2"], "2"),
    ],
)
def test_slurm_is_asked_for_a_gpu_only_where_one_has_work(command, stand_in_slurm, arguments, gpus):
    assert "refused" in command("cluster=slurm", *arguments, "out=sweep", "cluster.partition=absent")[2]
    asked = re.findall(r"--gpus-per-node=(\d+)", Path("submitted").read_text())
    assert asked == ([] if gpus == "null" else [gpus])


@pytest.fixture
def stand_in_slurm(tmp_path, monkeypatch):
    """Programs of Slurm's names. Their one job never starts, and is queued on the cluster `gpu` for two questions."""
    programs = {
        "srun": "",
        "sbatch": 'cp "$1" submitted; ! grep -q absent "$1" && echo Submitted batch job 5 on cluster gpu',
        "squeue": 'echo "$1" >>asked; [ "$1" != --clusters=gpu ] || [ "$(wc -l <asked)" -gt 2 ] || echo CLUSTER: gpu 5',
    }
    (tmp_path / "bin").mkdir()
    for name, line in programs.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")


def test_jobs_are_followed_on_the_cluster_that_took_them(command, mram, stand_in_slurm, monkeypatch):
    monkeypatch.setattr("hcs_torch.command.launchers.slurm.QUEUE_SECONDS", (0, 0))
    command("cluster=slurm", *mram, "out=sweep", "cluster.additional_parameters.clusters=gpu")
    assert Path("asked").read_text().split() == ["--clusters=gpu"] * 4
    assert compared()["status"].tolist() == ["stopped"]

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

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

"""The preset, unchanged, on the one-node Slurm of scripts/with-slurm."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest

from hcs_torch.experiments.images.simulate import imaged_plate

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif("HCS_TEST_SLURM" not in os.environ, reason="never on a real cluster: run scripts/test -m slurm"),
]

PATIENCE_SECONDS = 600
# While the file `hold` exists, a job waits before it completes its second part, and leaves its id in held-JOB.
HOLD = """
import os, pathlib, sys, time

def hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith("parts/next"):
        parts = pathlib.Path(arguments[0]).parent
        if any(parts.glob("*.json")) and os.path.exists("hold"):
            os.symlink(os.environ["SLURM_JOB_ID"], f"held-{parts.parents[1].name}")
            while os.path.exists("hold"):
                time.sleep(0.05)

sys.addaudithook(hook)
"""


def slurm(*line):
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout.split()


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.2)


def held(job):
    """Wait until ``job`` is half way, and give its id."""
    until((link := Path(f"held-{job}")).is_symlink)
    number = str(link.readlink())
    link.unlink()
    return number


def statuses():
    return pd.read_csv("sweep/sweep.csv")["status"].tolist()


@pytest.fixture(autouse=True)
def _empty_queue():
    yield
    slurm("scancel", "--name=hcs-torch")
    until(lambda: not slurm("squeue", "--noheader"))


def test_a_sweep_with_a_failing_job_equals_a_local_one(command, mram, start):
    arguments = (*mram, "features=nothing,DNA*,*")
    sweep = start(
        "cluster=slurm", *arguments, "out=sweep", "cluster.additional_parameters.requeue=true", SQUEUE_NAMES="other"
    )
    assert sweep.wait(PATIENCE_SECONDS) == 2
    assert statuses() == ["failed", "finished", "finished"]
    assert command("-m", *arguments, "out=local")[0] == 2
    own = ["seconds", "device", "folder", "log"]
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{out}/sweep.csv").drop(columns=own) for out in ("sweep", "local")))
    for job in (1, 2):
        pd.testing.assert_frame_equal(*(pd.read_csv(f"{out}/{job}/scores.csv") for out in ("sweep", "local")))


def test_shards_survive_a_cancel_and_a_preemption_and_equal_a_local_run(command, start):
    imaged_plate(Path("plate"), wells=40, side=128).layout.to_csv("layout.csv", index=False)
    images = ("experiment=images", "input=plate", "layout=layout.csv", "report=false", "device=cpu")
    sharded = ("cluster=slurm", *images, "shards=2", "shard=range(2)", "out=sweep")
    Path("hold").touch()
    sweep, first, _ = start(*sharded, site=HOLD), held(0), held(1)
    slurm("scancel", slurm("squeue", "--noheader", "--array", "--format=%i")[0].partition("_")[0] + "_0")
    until(lambda: statuses() == ["stopped", "waiting"])
    Path("hold").unlink()
    assert (sweep.wait(PATIENCE_SECONDS), statuses()) == (2, ["stopped", "finished"])
    for experiment in ("mram", "phenotypes"):
        assert "has not finished job 0" in command(f"experiment={experiment}", "input=sweep")[2]
        assert "lacks shard 0 of 2" in command(f"experiment={experiment}", "input=sweep/1")[2]

    Path("hold").touch()
    sweep, second = start(*sharded, site=HOLD), held(0)
    assert slurm("squeue", "--noheader", "--array", "--format=%i") == [second] != [first]
    slurm("scancel", "--signal=USR2", second)  # as Slurm does before a pre-emption or the time limit
    until(lambda: slurm("squeue", "--noheader", "--format=%T") == ["PENDING"])
    Path("hold").unlink()
    slurm("scontrol", "update", f"JobId={second}", "StartTime=now+2")  # not in two minutes, nor in the same second
    assert (sweep.wait(PATIENCE_SECONDS), statuses()) == (0, ["finished", "finished"])
    assert "had done 16 fields" in Path("sweep/0/run.json").read_text()

    assert command(*images, "out=whole")[0] == 0
    for name, read in (("cells.parquet", pd.read_parquet), ("wells.csv", pd.read_csv), ("fields.csv", pd.read_csv)):
        shards = pd.concat([read(f"sweep/{shard}/{name}") for shard in (0, 1)], ignore_index=True)
        pd.testing.assert_frame_equal(shards, read(f"whole/{name}"), check_exact=True, check_dtype=False)
    for source in ("sweep", "whole"):
        assert command("experiment=mram", f"input={source}", "draws=100", "report=false", f"out={source}-genes")[0] == 0
    assert Path("sweep-genes/scores.csv").read_bytes() == Path("whole-genes/scores.csv").read_bytes()


def test_an_interrupt_cancels_the_jobs(mram, start):
    later = "cluster.additional_parameters.begin=now+1hour"
    sweep = start("cluster=slurm", *mram, "device=auto,cpu", "out=sweep", later)
    until(lambda: Path("sweep/sweep.csv").exists() and pd.read_csv("sweep/sweep.csv")["log"].notna().all())
    asked = slurm("squeue", "--noheader", "--array", "--sort=i", "--format=%b")
    assert ["gpu:1" in resources for resources in asked] == [True, False]
    sweep.send_signal(signal.SIGTERM)
    assert (sweep.wait(PATIENCE_SECONDS), statuses()) == (130, ["stopped", "stopped"])
    until(lambda: not slurm("squeue", "--noheader"))


def test_a_refused_submission_is_an_error(command, mram):
    status, _, error = command("cluster=slurm", *mram, "cluster.partition=absent")
    assert (status, "invalid partition" in error, "Slurm refused the jobs" in error) == (2, True, True)

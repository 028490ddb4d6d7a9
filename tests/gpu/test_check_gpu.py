"""The branches of scripts/check-gpu that its rehearsal on the CPU does not reach."""

import json
import os
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pytest
import torch

from benchmarks import check_gpu, papers
from tests.gpu.emulator import EmulatedGpu


@pytest.fixture
def check(monkeypatch, tmp_path):
    def run(*parts):
        monkeypatch.setattr(sys, "argv", ["check-gpu", *parts, "--out", str(tmp_path)])
        monkeypatch.setattr(check_gpu, "apart", lambda check, device, seconds: check(device))  # or it has no GPU
        with EmulatedGpu():
            failed = check_gpu.main()
        return failed, json.loads((tmp_path / "check-gpu.json").read_text())["rows"]

    return run


@pytest.mark.parametrize("name", check_gpu.GPU_JOBS)
def test_each_job_agrees_between_devices(name, device):
    on_cpu, there = (check_gpu.GPU_JOBS[name](where, check_gpu.SMALL_OPS)().cpu().double() for where in ("cpu", device))
    assert check_gpu.difference(there, on_cpu) <= check_gpu.TOLERANCE


def test_a_wrong_answer_or_an_error_fails_its_own_row_only(check, monkeypatch, tmp_path):
    jobs = {
        "svm": lambda device, scale: lambda: torch.full((3,), 1.0 + (device == "cpu"), device=device),
        "newton": lambda device, scale: 1 / 0,
        "contrasts": lambda device, scale: lambda: torch.ones(1 << 20, device=device),
    }
    monkeypatch.setattr(check_gpu, "GPU_JOBS", jobs)
    failed, rows = check(*jobs)
    assert failed
    assert [row["failed"] for row in rows] == [True, True, False]
    assert rows[2]["gpu_mb"] >= 4
    assert rows[2]["target"] == check_gpu.TARGETS["contrasts"]
    assert "the answers disagree" in (tmp_path / "check-gpu.md").read_text()


def test_a_part_that_hangs_or_crashes_ends_alone():
    with pytest.raises(TimeoutError, match="run it alone"):
        check_gpu.apart(subprocess.run, ["sleep", "600"], 0.2)
    with pytest.raises(BrokenProcessPool):
        check_gpu.apart(os._exit, 1, 600)
    assert check_gpu.apart(check_gpu.describe_node, torch.device("cpu"), 600)["torch"] == torch.__version__


def test_the_papers_run_only_by_name_and_set_the_gpu_beside_the_cpu(check, monkeypatch):
    def run_command(settings):
        assert Path(settings["input"]).exists()
        slow = 30 if settings["device"] == "cpu" else 1
        return dict.fromkeys(papers.sizes.STAGES, 1) | {"seconds": 9 + slow, "compute": slow}

    monkeypatch.setattr(papers, "run_command", run_command)
    failed, rows = check("600_training_sets", "500_contrasts", "--scale", "0.002")
    assert not failed
    assert [(row["cpu_ratio"], row["compute_ratio"]) for row in rows] == [(3.9, 30)] * 2
    assert "misses the goals" in rows[0]["remark"]
    assert "papers" not in check_gpu.DEFAULT_GROUPS

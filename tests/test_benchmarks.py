import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from benchmarks import __main__ as harness
from benchmarks import worker
from benchmarks.jobs import JOBS
from benchmarks.mram import jobs as mram


@pytest.fixture
def small(monkeypatch, tmp_path):
    """Run the harness on a small dRIGER job with the given peers, its workers in this process."""

    def measure(name, side, folder, device, threads):
        worker.main(name, side, folder, device, threads)
        return {} if side == "prepare" else dict(harness.np.load(Path(folder, f"{side}.npz"))), 1

    def run(*peers):
        prepare = partial(mram.prepare_driger, wells=600, columns=3, groups=150)
        monkeypatch.setitem(JOBS, "small", replace(JOBS["driger"], prepare=prepare, peers=peers, repeats=1))
        monkeypatch.setattr(harness, "measure", measure)
        monkeypatch.setattr(sys, "argv", ["benchmark", "small", "--json", str(tmp_path / "rows.json")])
        return harness.main(), json.loads((tmp_path / "rows.json").read_text())

    return run


def test_a_row_has_the_promised_fields(small):
    failed, (row,) = small(mram.NUMPY)
    assert not failed
    assert row.keys() >= {"job", "device", "threads", "seconds", "spread", "peak_mb", "peer", "extrapolated"}
    assert row["ratio"] == row["peer_seconds"] / row["seconds"]
    assert row["agreement"] < 1e-6


def test_different_answers_are_a_failure_not_a_ratio(small):
    failed, (row,) = small(replace(mram.NUMPY, distance=lambda ours, theirs: 1))
    assert failed
    assert row["ratio"] is None


def test_a_missing_peer_is_named(small, capsys):
    assert small(replace(mram.NUMPY, missing=lambda: "ask for it"))[1][0]["peer"] is None
    assert "numpy of small; get it with: ask for it" in capsys.readouterr().err

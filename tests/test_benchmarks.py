"""Every job runs at its tiny size, and no wrong answer gets a ratio."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import __main__ as harness
from benchmarks import job as job_module
from benchmarks import worker
from benchmarks.against import cpu_seconds
from benchmarks.agreement import Agreement, largest_difference
from benchmarks.job import Job, Peer, Setting
from benchmarks.jobs import JOBS

PEERS = [pytest.param(name, peer, id=f"{name}-{peer.name}") for name, job in JOBS.items() for peer in job.peers]


@pytest.fixture
def run_tiny(command, monkeypatch, tmp_path):
    """Prepare a job at its tiny size and run our side, in this process. It gives the setting and our answer."""

    def run_command(*overrides, checkout=None):
        status, _, errors = command(*overrides)
        assert status == 0, errors

    def run(name):
        if missing := JOBS[name].missing_data():
            pytest.skip(f"HCS_DATA has no {missing[0]}")
        setting = Setting(folder=tmp_path, device="cpu", threads=1, tiny=True)
        worker.run_side(name, "prepare", setting)
        return setting, worker.run_side(name, "ours", setting).answer

    monkeypatch.setattr(job_module, "run_command", run_command)
    return run


def wrong_answers(values):
    """Ways to get an array wrong, by name."""
    with_gap = values.astype(float)
    with_gap.flat[-1] = np.nan
    wrong = {"one NaN": with_gap, "all NaN": with_gap + np.nan, "empty": np.empty(0), "zeros": np.zeros_like(values)}
    if values.dtype == bool:
        return wrong | {"inverted": ~values}
    if values.size > 1:
        wrong |= {"one short": values.ravel()[1:], "reversed and doubled": 2 * np.flip(values)}
    return wrong | {"negated": -values}


@pytest.mark.parametrize("name", [name for name, job in JOBS.items() if all(peer.missing() for peer in job.peers)])
def test_a_job_without_a_peer_runs(name, run_tiny):
    setting, answer = run_tiny(name)
    assert answer or (setting.folder / "out/report.html").exists()
    assert all(values.size for values in answer.values())


@pytest.mark.filterwarnings("ignore")  # the peers' warnings are not ours to mend
@pytest.mark.parametrize(("name", "peer"), PEERS)
def test_a_peer_agrees_with_our_answer_and_with_no_wrong_one(name, peer, run_tiny):
    if remedy := peer.missing():
        pytest.skip(remedy)
    setting, ours = run_tiny(name)
    theirs = worker.run_side(name, peer.name, setting).answer
    assert peer.agreements
    for check in peer.agreements:
        assert check.measure(ours, theirs) <= check.tolerance, check.key
        assert check.measure({}, theirs) > check.tolerance
        for fault, values in wrong_answers(ours[check.key]).items():
            assert check.measure({check.key: values}, theirs) > check.tolerance, f"our {check.key}: {fault}"
        for fault, values in wrong_answers(theirs[check.key]).items():
            assert check.measure(ours, {check.key: values}) > check.tolerance, f"their {check.key}: {fault}"


@pytest.mark.parametrize("factor", [0.5, 2])
def test_enrichment_checks_the_null(factor):
    p = np.random.default_rng(0).random(500)
    for peer in JOBS["enrichment"].peers:
        (check,) = (check for check in peer.agreements if check.key == "p")
        assert check.measure({"p": p}, {"p": p}) <= check.tolerance < check.measure({"p": factor * p}, {"p": p})


def test_every_job_with_peers_has_a_fair_one():
    assert [name for name, job in JOBS.items() if job.peers and not any(peer.fair for peer in job.peers)] == []


def side_that_takes(seconds, value=1.0):
    """A side that says it took so many core-seconds."""
    return lambda setting: lambda: {"seconds": seconds / setting.threads, "value": value}


def made_up_peer(name, seconds, value=1.0, threaded=True, **fields):
    checks = (Agreement("value", largest_difference, 0.1),)
    return Peer(name=name, side=side_that_takes(seconds, value), agreements=checks, threaded=threaded, **fields)


@pytest.fixture
def benchmark(monkeypatch, tmp_path):
    """Run the harness in this process, on a job of 2 core-seconds with these peers: whether it failed, and the rows."""

    def run(*peers, arguments=(), data=()):
        monkeypatch.setitem(JOBS, "made_up", Job(ours=side_that_takes(2), peers=peers, data=data))
        monkeypatch.setattr(harness, "measure", worker.run_side)
        line = ["benchmark", "made_up", "--threads", "2", "--json", str(tmp_path / "rows.json"), *arguments]
        monkeypatch.setattr(sys, "argv", line)
        return harness.main(), {row["peer"]: row for row in json.loads((tmp_path / "rows.json").read_text())}

    return run


def test_a_row_has_the_promised_fields(monkeypatch, tmp_path):
    line = [
        "benchmark",
        "driger",
        "--tiny",
        "--threads",
        "1",
        "--peers",
        "numpy",
        "--json",
        str(tmp_path / "rows.json"),
    ]
    monkeypatch.setattr(sys, "argv", line)
    assert not harness.main()
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert row.keys() >= {"job", "device", "threads", "seconds", "spread", "peak_mb", "peer", "extrapolated"}
    assert row["ratio"] == row["peer_seconds"] / row["seconds"]
    assert row["agreement"] == row["agreements"]["raw"] < 1e-6


def test_the_headline_is_the_fastest_peer(benchmark, capsys):
    failed, rows = benchmark(
        made_up_peer("plain", 100, fair=False), made_up_peer("a", 6), made_up_peer("b", 4, scale=2)
    )
    assert not failed
    assert {name: (row["ratio"], row["headline"]) for name, row in rows.items()} == {
        "plain": (50, False),
        "a": (3, True),
        "b": (4, False),
    }
    assert capsys.readouterr().out.count("headline") == 1


def test_a_peer_with_one_thread_meets_us_on_one(benchmark):
    rows = benchmark(made_up_peer("serial", 6, threaded=False), made_up_peer("parallel", 6))[1]
    assert (rows["serial"]["threads"], rows["serial"]["seconds"]) == (1, 2)
    assert (rows["parallel"]["threads"], rows["parallel"]["seconds"]) == (2, 1)


@pytest.mark.parametrize("value", [2.0, np.nan])
def test_different_answers_are_a_failure_not_a_ratio(benchmark, value):
    failed, rows = benchmark(made_up_peer("wrong", 4, value), made_up_peer("right", 6))
    assert failed
    assert rows["wrong"]["ratio"] is None
    assert not any(row["headline"] for row in rows.values())


def test_every_check_of_a_peer_counts(benchmark):
    peer = made_up_peer("peer", 4, 1.05)
    failed, rows = benchmark(replace(peer, agreements=(*peer.agreements, Agreement("absent", largest_difference, 1))))
    assert failed
    assert rows["peer"]["agreement"] == np.inf


def test_a_missing_fair_peer_is_named_and_leaves_no_headline(benchmark, capsys):
    rows = benchmark(made_up_peer("plain", 100, fair=False), made_up_peer("tuned", 4, missing=lambda: "ask for it"))[1]
    assert [(name, row["headline"]) for name, row in rows.items()] == [("plain", False)]
    notes = capsys.readouterr().err
    assert "tuned of made_up; get it with: ask for it" in notes
    assert "made_up has no headline without a ratio for tuned" in notes


def test_our_side_runs_alone(benchmark):
    assert list(benchmark(made_up_peer("peer", 4), arguments=["--no-peers"])[1]) == [None]


def test_a_job_without_its_data_is_skipped(benchmark, capsys):
    assert benchmark(data=("absent.csv",)) == (False, {})
    assert "Skipped made_up: set HCS_DATA to a folder that has absent.csv" in capsys.readouterr().err


def test_another_checkout_runs_its_own_command(tmp_path):
    (tmp_path / "hcs_torch").mkdir()
    (tmp_path / "hcs_torch/__init__.py").touch()
    (tmp_path / "hcs_torch/__main__.py").write_text("import sys; open('given', 'w').write(sys.argv[1])")
    setting = Setting(folder=tmp_path, device="cpu", threads=1, checkout=tmp_path)
    assert cpu_seconds(Job(ours=lambda setting: job_module.command(setting, "experiment=llda")), setting) > 0
    assert (tmp_path / "given").read_text() == "experiment=llda"
    assert cpu_seconds(Job(ours=lambda setting: dict), setting) == 0

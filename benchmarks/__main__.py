"""Run benchmark jobs, each side in a fresh process on the same input and threads."""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.job import Peer, Setting
from benchmarks.jobs import JOBS
from benchmarks.worker import MEASUREMENT_FILE, Measurement

Row = dict[str, Any]

THREAD_VARIABLES = tuple(f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "RAYON", "NUMBA"))
SHOWN = ("job", "peer", "threads", "seconds", "spread", "peak_mb", "peer_seconds", "peer_peak_mb", "ratio", "agreement")
WITHOUT_PEER = {
    **dict.fromkeys(("peer", "peer_seconds", "peer_peak_mb", "ratio", "agreement", "agreements")),
    **dict.fromkeys(("extrapolated", "failed", "headline"), False),
}
REMARKS = {"failed": "ANSWERS DISAGREE", "headline": "headline", "extrapolated": "peer's time scaled up"}


def measure(name: str, side: str, setting: Setting) -> Measurement | None:
    """Run one side of a job in a fresh process."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(setting.threads))
    request = pickle.dumps((name, side, setting))
    if subprocess.run([sys.executable, "-m", "benchmarks.worker"], input=request, env=environment).returncode:
        raise SystemExit(f"{name} failed on the side {side!r}")
    fields = pickle.loads((setting.folder / MEASUREMENT_FILE).read_bytes())
    return fields and Measurement(**fields)


def installed_peers(name: str, wanted: Collection[str] | None) -> list[Peer]:
    """The job's peers that can run, among those ``wanted`` (None for all). It says how to get the others."""
    peers = []
    for peer in JOBS[name].peers:
        if wanted is not None and peer.name not in wanted:
            continue
        if remedy := peer.missing():
            print(f"Skipped the peer {peer.name} of {name}; get it with: {remedy}", file=sys.stderr)
        else:
            peers.append(peer)
    return peers


def our_fields(name: str, setting: Setting, ours: Measurement) -> Row:
    """What a row says of our side."""
    timing = {"seconds": float(np.median(ours.times)), "spread": float(np.ptp(ours.times)), "peak_mb": ours.peak_mb}
    return {"job": name, "device": setting.device, "threads": setting.threads, **timing, **WITHOUT_PEER}


def peer_fields(peer: Peer, ours: Measurement, theirs: Measurement) -> Row:
    """What a row says of the peer. Its ``agreement`` is the first check that fails, or else the first check."""
    distances = {check.key: check.measure(ours.answer, theirs.answer) for check in peer.agreements}
    failures = [check.key for check in peer.agreements if distances[check.key] > check.tolerance]
    seconds = float(np.median(theirs.times)) * peer.scale
    return {
        "peer": peer.name,
        "peer_seconds": seconds,
        "peer_peak_mb": theirs.peak_mb,
        "ratio": None if failures else seconds / float(np.median(ours.times)),
        "agreement": distances[failures[0] if failures else peer.agreements[0].key],
        "agreements": distances,
        "extrapolated": peer.scale != 1,
        "failed": bool(failures),
    }


def mark_headline(name: str, rows: list[Row]) -> None:
    """Mark the lowest ratio, unless a fair peer has none: that one might have been the fastest."""
    rated = {row["peer"]: row for row in rows if row["ratio"] is not None}
    fair = {peer.name for peer in JOBS[name].peers if peer.fair}
    if unrated := sorted(fair - rated.keys()):
        print(f"{name} has no headline without a ratio for {', '.join(unrated)}", file=sys.stderr)
    elif rated:
        min(rated.values(), key=lambda row: row["ratio"])["headline"] = True


def run_job(name: str, setting: Setting, wanted_peers: Collection[str] | None) -> list[Row]:
    """A row a peer, or one without a peer."""
    if missing := JOBS[name].missing_data():
        print(f"Skipped {name}: set HCS_DATA to a folder that has {', '.join(missing)}", file=sys.stderr)
        return []
    peers = installed_peers(name, wanted_peers)
    measure(name, "prepare", setting)
    measure_ours = cache(lambda shared: measure(name, "ours", shared))
    if not peers:
        return [our_fields(name, setting, measure_ours(setting))]
    rows = []
    for peer in peers:
        shared = setting if peer.threaded else replace(setting, threads=1)
        ours, theirs = measure_ours(shared), measure(name, peer.name, replace(shared, device="cpu"))
        rows.append(our_fields(name, shared, ours) | peer_fields(peer, ours, theirs))
    mark_headline(name, rows)
    return rows


def table_line(row: Row) -> str:
    """A row as it is printed."""
    job, peer, *figures = (_cell(row[key]) for key in SHOWN)
    remarks = "; ".join(remark for key, remark in REMARKS.items() if row.get(key))
    return f"{job:22} {peer:18}{''.join(f' {figure:>12}' for figure in figures)}  {remarks}".rstrip()


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def parse_arguments() -> argparse.Namespace:
    """The command line, with its names checked."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    peer_names = sorted({peer.name for job in JOBS.values() for peer in job.peers})
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N; peers run on the CPU")
    parser.add_argument("--threads", type=int, default=cores, help="for us and for the peers (default: every core)")
    parser.add_argument("--peers", nargs="+", choices=peer_names, metavar="PEER", help="only these (default: all)")
    parser.add_argument("--no-peers", dest="peers", action="store_const", const=[], help="time our side alone")
    parser.add_argument("--tiny", action="store_true", help="a quick check that all runs; its times mean nothing")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"there is no job {unknown[0]!r}; choose from {', '.join(JOBS)}")
    return arguments


def main() -> int:
    """Print a table, write the JSON, and fail if a peer's answer differs from ours."""
    arguments, rows = parse_arguments(), []
    print(f"device {arguments.device}")
    print(table_line({key: key for key in SHOWN}), flush=True)
    for name in arguments.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            setting = Setting(
                folder=Path(folder), device=arguments.device, threads=arguments.threads, tiny=arguments.tiny
            )
            for row in run_job(name, setting, arguments.peers):
                rows.append(row)
                print(table_line(row), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(rows, indent=1))
    return any(row["failed"] for row in rows)


if __name__ == "__main__":
    raise SystemExit(main())

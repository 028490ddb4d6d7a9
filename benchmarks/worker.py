"""One side of one job, in a process of its own. The harness sends it the request through a pipe."""

import pickle
import re
import resource
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.agreement import Arrays
from benchmarks.job import Setting, Side
from benchmarks.jobs import JOBS

MEASUREMENT_FILE = "measurement.pickle"


class Measurement(NamedTuple):
    """What one side took, and what its last run gave."""

    times: list[float]
    peak_mb: int
    answer: Arrays


def peak_mb() -> int:
    """Of this process or its largest child. Its own ``ru_maxrss`` would start from that of the harness."""
    this_process = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return max(int(this_process), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) >> 10


def time_side(side: Side, repeats: int, setting: Setting) -> Measurement:
    """Time the side's work, after a run to warm up if it repeats. At the tiny size it runs once."""
    work, repeats, times = side(setting), setting.size(repeats, tiny=1), []
    for _ in range(repeats + (repeats > 1)):
        start = time.perf_counter()
        answer = work()
        if setting.device != "cpu" and "torch" in sys.modules:
            sys.modules["torch"].cuda.synchronize(setting.device)
        times.append(answer.pop("seconds", time.perf_counter() - start))
    peak = peak_mb()  # before the work that is off the clock
    arrays = {key: _as_array(value) for key, value in answer.items()}
    return Measurement(times=times[-repeats:], peak_mb=peak, answer=arrays)


def _as_array(value: Any) -> np.ndarray:
    value = value() if callable(value) else value
    return value.cpu().numpy() if hasattr(value, "cpu") else np.asarray(value)


def run_side(name: str, side: str, setting: Setting) -> Measurement | None:
    """Run a side of the job ``name``: "prepare", "ours" or a peer's name."""
    job = JOBS[name]
    if side == "prepare":
        return job.prepare(setting)
    if side == "ours":
        return time_side(job.ours, job.repeats, setting)
    (peer,) = (peer for peer in job.peers if peer.name == side)
    return time_side(peer.side, peer.repeats, setting)


def main() -> None:
    """Save the measurement in the job's folder, as peers may print."""
    name, side, setting = pickle.load(sys.stdin.buffer)
    measurement = run_side(name, side, setting)
    (setting.folder / MEASUREMENT_FILE).write_bytes(pickle.dumps(measurement and measurement._asdict()))


if __name__ == "__main__":
    main()

"""Check a GPU node: the tests on CUDA, each op beside the CPU, then each whole command.

The part "papers" runs only if it is named. It times commands at the papers' scale, with no limit of time.
"""

import argparse
import json
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch
from xml.etree import ElementTree

import torch

from benchmarks import sizes
from benchmarks.jobs import GPU_JOBS
from benchmarks.papers import PAPERS, check_paper
from hcs_torch import InputError, kernels
from hcs_torch.errors import some
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.ops.device import choose_device, describe_device, full_precision

Row = dict[str, Any]

MINUTES = 8
START_SECONDS = 30  # of those, for Python's own start
TARGETS = {  # seconds on an H100, warm, with the data on the device
    "driger_genome": 0.5,
    "lasso_nested": 1,
    "pareto_sum": 0.002,
    "contrasts": 50 * 0.05,
    "distances_cohort": 1,
    "gmm_starts": 0.5,
    "svm": 0.3,
    "llda_large": 0.5,
}
KERNELS = ("running_sum", "newton", "pareto_sum", "distances_cohort")  # jobs that are nearly all one Triton kernel
TOLERANCE = 1e-3  # the largest difference between two answers, over their largest value
# What a rehearsal on the CPU runs: shares of the usual sizes, and one file of tests.
SMALL_OPS, SMALL_SCREENS = 0.01, 0.1
SMALL_TESTS = "tests/ops/ranking/test_driger.py"
SHOWN = ("seconds", "target", "cpu_seconds", "cpu_ratio", "kernel_ratio", "difference", "gpu_mb", "remark")


def check_tests(device: torch.device) -> Row:
    """The tests that take a device, without real data."""
    environment = {key: value for key, value in os.environ.items() if key != "HCS_DATA"}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # a site's own plugins may warn, and warnings fail our tests
    if device.index:  # the tests use the first GPU that they see
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[device.index] if visible else str(device.index)
    with tempfile.NamedTemporaryFile() as results:
        line = [sys.executable, "-m", "pytest", "-q", "-k", "cuda", "-p", "no:cacheprovider"]
        line += ["-m", "not browser", f"--junitxml={results.name}", *([SMALL_TESTS] if device.type == "cpu" else [])]
        done = subprocess.run(line, env=environment, cwd=Path(__file__).parents[1])
        suite = ElementTree.parse(results.name).find("testsuite")
    failed = [case.get("name") for kind in ("failure", "error") for case in suite.iterfind(f"testcase[{kind}]")]
    skipped = int(suite.get("skipped"))
    remark = f"{int(suite.get('tests')) - len(failed) - skipped} passed, {skipped} skipped, failed: {some(failed)}"
    return {"seconds": float(suite.get("time")), "remark": remark, "failed": bool(done.returncode)}


def timed(work: Callable[[], torch.Tensor], device: torch.device) -> tuple[float, torch.Tensor]:
    """The median of up to five warm runs, and the answer. A CPU's first run will do, if it is long."""
    times = []
    while len(times) < 6 and (sum(times) < 3 or (len(times) < 2 and device.type == "cuda")):
        start = time.perf_counter()
        answer = work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), answer.cpu().double()


def difference(answer: torch.Tensor, judge: torch.Tensor) -> float:
    """How far apart two answers are; infinite if only one has a gap somewhere."""
    apart = (answer - judge).abs().masked_fill((answer == judge) | (answer.isnan() & judge.isnan()), 0)
    return float(apart.nan_to_num(torch.inf, torch.inf).max() / judge.nan_to_num(0, 0, 0).abs().max())


@full_precision()
def check_op(name: str, device: torch.device) -> Row:
    """One job on the device, on the CPU, and on the device without its kernel."""
    on_gpu = device.type == "cuda"
    load = partial(GPU_JOBS[name], scale=1 if on_gpu else SMALL_OPS)
    if on_gpu:
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
    seconds, answer = timed(work := load(str(device)), device)
    row = {"seconds": seconds}
    if on_gpu:
        row |= {"target": TARGETS.get(name), "gpu_mb": torch.cuda.max_memory_allocated(device) >> 20}
    judges = {"cpu": timed(load("cpu"), torch.device("cpu"))}
    if name in KERNELS and on_gpu and kernels._triton_runs():
        with patch.object(kernels, "_triton_runs", lambda: False):
            judges["kernel"] = timed(work, device)
    row |= {f"{side}_ratio": taken / seconds for side, (taken, _) in judges.items()}
    row |= {"cpu_seconds": judges["cpu"][0], "difference": max(difference(answer, x) for _, x in judges.values())}
    if not row["difference"] <= TOLERANCE:
        return row | {"failed": True, "remark": "the answers disagree"}
    misses = {
        "misses its target": seconds > (row.get("target") or seconds),
        "the kernel is under 2x": row.get("kernel_ratio", 2) < 2,
    }
    return row | {"remark": "; ".join(remark for remark, applies in misses.items() if applies)}


def check_command(name: str, device: torch.device) -> Row:
    """A whole command on a screen of the usual size."""
    (row,) = sizes.measure(name, 1 if device.type == "cuda" else SMALL_SCREENS, str(device), ["command"])
    stages = {stage: row[stage] for stage in sizes.STAGES}
    return {"seconds": row["seconds"], **stages, "remark": ", ".join(f"{k} {s:.1f}" for k, s in stages.items())}


GROUPS: dict[str, dict[str, Callable[[torch.device], Row]]] = {
    "tests": {"tests": check_tests},
    "ops": {name: partial(check_op, name) for name in GPU_JOBS},
    "commands": {name: partial(check_command, name) for name in EXPERIMENTS},
    "papers": {name: partial(check_paper, name) for name in PAPERS},
}
DEFAULT_GROUPS = ("tests", "ops", "commands")  # the papers take hours, most of them on the CPU's side
PARTS = {name: check for group in GROUPS.values() for name, check in group.items()}


def describe_node(device: torch.device) -> Row:
    """What the table's figures depend on."""
    node = {"device": describe_device(device), "cpu_threads": torch.get_num_threads(), "torch": torch.__version__}
    return node | {"kernels": device.type == "cuda" and kernels._triton_runs()}


def apart(check: Callable[[Any], Any], device: torch.device | str, seconds: float | None) -> Any:
    """Run ``check`` in a process of its own, which is ended with all that it started.

    After one faulty kernel a process cannot use CUDA again, and many GPUs admit only one process at a time.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "benchmarks.jobs"])
    with ProcessPoolExecutor(1, context, os.setsid) as pool:
        group = pool.submit(os.getpid).result()
        try:
            return pool.submit(check, device).result(seconds)
        except TimeoutError:
            raise TimeoutError(f"not done in {seconds:.0f} s; run it alone, by name") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)


def table_line(row: Row) -> str:
    cells = [f"{x:.3g}" if isinstance(x := row.get(key), float) else "" if x is None else str(x) for key in SHOWN]
    return f"| {row['part']} | {'FAILED' if row['failed'] else 'ok'} | {' | '.join(cells)} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check-gpu", description=__doc__)
    names = ", ".join(GROUPS | PARTS)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all but papers; or some of {names}")
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu for a rehearsal at small sizes")
    parser.add_argument("--scale", type=float, default=1, help="a share of the papers' sizes (default: 1)")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: results/check-gpu-DATE")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in GROUPS | PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {names}")
    if not arguments.scale > 0:
        parser.error("--scale must be above 0")
    try:  # apart, or this process would hold a GPU that admits only one
        arguments.device = apart(choose_device, arguments.device, 60 * MINUTES)
    except (InputError, RuntimeError) as error:
        parser.error(str(error))
    return arguments


def run_part(name: str, arguments: argparse.Namespace, seconds: float) -> Row:
    """One part's row. A paper has no limit of ``seconds``."""
    try:
        if name in PAPERS:
            row = apart(partial(PARTS[name], scale=arguments.scale), arguments.device, None)
        else:
            row = apart(PARTS[name], arguments.device, seconds)
    except Exception as error:  # one broken part must not hide the others
        row = {"failed": True, "remark": " ".join(f"{type(error).__name__}: {error}".replace("|", "/").split())}
    return {"part": name, "failed": False} | row


def main() -> int:
    """Run the parts, writing both files after each. Fail if one fails, or is not done in time."""
    end, rows = time.monotonic() + 60 * MINUTES - START_SECONDS, []
    arguments = parse_arguments()
    out = arguments.out or Path("results", time.strftime("check-gpu-%Y-%m-%d_%H-%M-%S"))
    out.mkdir(parents=True, exist_ok=True)
    node = apart(describe_node, arguments.device, 60 * MINUTES)
    lines = [", ".join(f"{key}: {value}" for key, value in node.items()), ""]
    lines += [f"| part | status | {' | '.join(SHOWN)} |", "|---" * (len(SHOWN) + 2) + "|"]
    parts = [name for chosen in arguments.parts or DEFAULT_GROUPS for name in GROUPS.get(chosen, [chosen])]
    for name in sorted(parts, key=PAPERS.__contains__):  # the papers last, so that they take no other part's time
        left = max(end - time.monotonic(), 0)
        rows.append(row := run_part(name, arguments, left if name == parts[-1] else left / 2))
        lines.append(table_line(row))
        print(f"{name}: {'FAILED' if row['failed'] else 'ok'}", file=sys.stderr, flush=True)
        (out / "check-gpu.json").write_text(json.dumps({**node, "rows": rows}, indent=1))
        (out / "check-gpu.md").write_text("\n".join(lines) + "\n")
    print(*lines, "", f"Saved in {out}", sep="\n")
    return any(row["failed"] for row in rows)


if __name__ == "__main__":
    raise SystemExit(main())

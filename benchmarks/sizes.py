"""Time each experiment by stage, through the command and the function, on screens of several sizes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.run.demo import as_override

STAGES = ("start", "read", "compute", "write", "report")
PREPARE = """import json, sys, pathlib, benchmarks.{name}.screen as screen
print(json.dumps(screen.write(pathlib.Path(sys.argv[1]), {scale}), default=str))"""
CALL = """import json, sys, hcs_torch
print(json.dumps(hcs_torch.{name}(**json.loads(sys.argv[1])).ledger.seconds))"""


def timed(*arguments: str) -> tuple[str, dict[str, float]]:
    """What a fresh Python prints; its seconds, those of all its threads, and its peak memory."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise RuntimeError(f"this failed: python {' '.join(arguments)}")
    spent = {"seconds": time.perf_counter() - start, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    return printed, spent | {"peak_mb": usage.ru_maxrss >> 10}


def by_stage(seconds: dict[str, float], total: float) -> dict[str, float]:
    """A run's own stages in five. Start-up is the imports, and whatever lies outside the run."""
    stages = {stage: seconds.get(stage, 0.0) for stage in ("read", "write", "report")}
    stages["compute"] = sum(taken for stage, taken in seconds.items() if stage not in (*stages, "import"))
    return stages | {"start": total - sum(stages.values())}


def measure(name: str, scale: float, device: str, ways: list[str]) -> Iterator[dict[str, Any]]:
    """A row for the command, which writes its files, and one for the function, which does not."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        settings = json.loads(timed("-c", PREPARE.format(name=name, scale=scale), folder)[0])
        settings |= {"device": device, "progress": False}
        for way in ways:
            if way == "command":
                overrides = [as_override(*pair) for pair in {"experiment": name, **settings, "out": out}.items()]
                spent = timed("-m", "hcs_torch", *overrides)[1]
                seconds = json.loads(Path(out, "run.json").read_bytes())["seconds"]
            else:
                printed, spent = timed("-c", CALL.format(name=name), json.dumps(settings))
                seconds = json.loads(printed)
            stages = by_stage(seconds, spent["seconds"])
            yield {"experiment": name, "scale": scale, "way": way, **spent, **stages, "stages": seconds}


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(prog="scripts/benchmark sizes", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help="default: all")
    parser.add_argument("--scales", nargs="+", type=float, default=[0.1, 1, 10], help="times the usual size")
    parser.add_argument("--ways", nargs="+", choices=["command", "function"], default=["command", "function"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here, with every stage")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(EXPERIMENTS):
        parser.error(f"there is no experiment {name!r}; choose from {', '.join(EXPERIMENTS)}")
    figures, rows = ("seconds", *STAGES, "cpu_seconds", "peak_mb"), []
    for name in arguments.names or EXPERIMENTS:
        print(f"\n{name}; scale 1 is {import_module(f'benchmarks.{name}.screen').USUAL}\n")
        print(f"| scale | way | {' | '.join(figures)} |\n{'|---' * (len(figures) + 2)}|")
        for scale in arguments.scales:
            for row in measure(name, scale, arguments.device, arguments.ways):
                rows.append(row)
                print(
                    f"| {scale:g} | {row['way']} | {' | '.join(str(round(row[key], 1)) for key in figures)} |",
                    flush=True,
                )
        if arguments.json:
            arguments.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()

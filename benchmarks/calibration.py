"""Run each experiment on simulated screens with flaws, with and without planted hits, and check its error rate."""

import argparse
import json
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.trial import P_LEVEL, Calibration, Trial, judge, run_trials
from hcs_torch.experiments import EXPERIMENTS

SHARES = {
    "fdr": "FDR",
    "power": "power",
    "empty_fdr": "FDR without hits",
    "small_p": f"inert p ≤ {P_LEVEL}",
    "flagged": "runs flagged",
}
POOLED = "all together"

Row = dict[str, Any]


def calibration_of(name: str) -> Calibration:
    """The scenarios in ``benchmarks/NAME/calibration.py``."""
    return import_module(f"benchmarks.{name}.calibration").CALIBRATION


def measure(calibration: Calibration, seeds: range, pattern: str) -> Iterator[Row]:
    """A row for each scenario whose name matches, and one for all their runs together, which is the keener test."""
    all_planted: list[Trial] = []
    all_empty: list[Trial] = []
    floors = []
    for number, (flaw, scenario) in enumerate(calibration.scenarios.items()):
        if fnmatch(flaw, pattern):
            start, own = time.perf_counter(), number * len(seeds)  # shared seeds would tie the scenarios' luck together
            planted, empty = run_trials(scenario, range(seeds.start + own, seeds.stop + own))
            verdict = judge(planted, empty, level=calibration.level, least_power=scenario.least_power)
            all_planted += planted
            all_empty += empty
            floors.append(scenario.least_power)
            yield {"flaw": flaw, **asdict(verdict), "seconds": time.perf_counter() - start}
    if len(floors) > 1:
        verdict = judge(all_planted, all_empty, level=calibration.level, least_power=fmean(floors))
        yield {"flaw": POOLED, **asdict(verdict)}


def as_markdown(row: Row) -> str:
    shares = ("" if math.isnan(row[key]) else f"{row[key]:.1%}" for key in SHARES)
    verdict = f"FAILS: {', '.join(row['faults'])}" if row["faults"] else "holds"
    return f"| {row['flaw']} | {' | '.join(shares)} | {verdict} |"


def main() -> int:
    """Print a Markdown table for each experiment. The exit status is 1 if a row fails."""
    parser = argparse.ArgumentParser(prog="scripts/benchmark calibration", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help="default: all")
    parser.add_argument("--flaws", default="*", metavar="GLOB", help="only the scenarios with such a name")
    parser.add_argument("--seeds", type=int, help="screens of each kind (default: each experiment's own number)")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(EXPERIMENTS):
        parser.error(f"there is no experiment {name!r}; choose from {', '.join(EXPERIMENTS)}")
    if (arguments.seeds is not None and arguments.seeds < 1) or arguments.first_seed < 0:
        parser.error("--seeds must be 1 or more, and --first-seed 0 or more")
    rows = []
    for name in arguments.names or EXPERIMENTS:
        calibration, start = calibration_of(name), time.perf_counter()
        count = arguments.seeds or calibration.seeds
        print(f"\n{name}: {calibration.call} The level is {calibration.level:.0%}; {count} seeds.\n")
        print(f"| flaw | {' | '.join(SHARES.values())} | verdict |\n{'|---' * (len(SHARES) + 2)}|")
        for row in measure(calibration, range(arguments.first_seed, arguments.first_seed + count), arguments.flaws):
            rows.append({"experiment": name, "level": calibration.level, "seeds": count, **row})
            print(as_markdown(row), flush=True)
        print(f"\n{time.perf_counter() - start:.0f} s")
        if arguments.json:
            known = [{key: value for key, value in row.items() if value == value} for row in rows]  # JSON has no NaN
            arguments.json.write_text(json.dumps(known, indent=1))
    if not rows:
        parser.error(f"no scenario is named {arguments.flaws!r}")
    return int(any(row["faults"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())

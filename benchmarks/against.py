"""The CPU time of whole commands beside those of another version, on the same input."""

import argparse
import os
import resource
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.job import Job, Setting
from benchmarks.jobs import JOBS


def cpu_seconds(job: Job, setting: Setting) -> float:
    """What one run of the job's command takes on all cores together; 0 if it runs none."""
    work = job.ours(setting)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime - before.ru_utime) + (after.ru_stime - before.ru_stime)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(prog="scripts/benchmark against", description=__doc__)
    parser.add_argument("checkout", type=Path, help="a folder with the other version's source")
    parser.add_argument("jobs", nargs="+", choices=list(JOBS), metavar="JOB", help="jobs that time a whole command")
    arguments = parser.parse_args()
    if not (arguments.checkout / "hcs_torch/__main__.py").is_file():
        parser.error(f"{arguments.checkout} is no checkout of hcs_torch")
    print("| job | CPU seconds | the other version's | ratio |\n|---|---|---|---|")
    for name in arguments.jobs:
        job = JOBS[name]
        if missing := job.missing_data():
            parser.error(f"for {name}, set HCS_DATA to a folder that has {', '.join(missing)}")
        with tempfile.TemporaryDirectory() as folder:
            setting = Setting(folder=Path(folder), device="cpu", threads=os.cpu_count() or 1)
            job.prepare(setting)
            if not (ours := cpu_seconds(job, setting)):
                parser.error(f"{name} times no whole command")
            (setting.folder / "out").rename(setting.folder / "ours")  # one version may not replace the other's
            theirs = cpu_seconds(job, replace(setting, checkout=arguments.checkout))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()

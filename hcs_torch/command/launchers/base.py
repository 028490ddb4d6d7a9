"""Running a sweep's jobs in turn, in this process."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hcs_torch.command.job import Job, attempt


@dataclass
class Launcher:
    """Runs jobs and records how each ends. A subclass runs them elsewhere, ``batch_size`` at a time."""

    batch_size: int | None

    def check(self, folder: Path) -> None:
        """Refuse, before anything is written, a sweep into ``folder`` that cannot start."""

    def run(self, jobs: list[Job], folder: Path) -> Iterator[None]:
        """Run ``jobs``, and yield whenever there is news of them."""
        for job in jobs:
            print(job, flush=True)
            job.end_with(attempt(job.config))
            yield

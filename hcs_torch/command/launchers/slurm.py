"""``cluster=slurm``: submitting a sweep's jobs as arrays, and following each to its own end."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from submitit.core.utils import FailedJobError

from hcs_torch.command.job import Job
from hcs_torch.command.launchers.submitted import LOOK_SECONDS, Handle, SubmittingLauncher, Task, collect, submit
from hcs_torch.errors import InputError, counted

QUEUE_SECONDS = (1, 60)  # between questions to Slurm: a tenth of the time so far, within these


class SlurmLauncher(SubmittingLauncher):
    """Submits ``batch_size`` jobs at a time, or all of them."""

    def check(self, folder: Path) -> None:
        if not shutil.which("sbatch"):
            raise InputError(
                "cluster=slurm, but sbatch is not on the PATH; submit from a login node, or set cluster=local"
            )
        super().check(folder)

    def run(self, jobs: list[Job], folder: Path) -> Iterator[None]:
        size = self.batch_size or len(jobs) or 1
        for start in range(0, len(jobs), size):
            yield from _run_batch(jobs[start : start + size], folder)


def _run_batch(jobs: list[Job], folder: Path) -> Iterator[None]:
    queue = _Queue(_clusters(jobs[0]))
    waiting: dict[Job, Handle] = {}
    try:
        for array in _by_resources(jobs):
            waiting |= _submit_array(array, folder)
        yield
        while waiting:
            time.sleep(LOOK_SECONDS)
            ended = [job for job, handle in waiting.items() if queue.has_ended(handle)]
            for job in ended:
                collect(job, waiting.pop(job))
            if ended:
                yield
    except (KeyboardInterrupt, GeneratorExit, InputError):  # a lost terminal leaves the jobs running
        queue.cancel([*waiting.values()])
        raise


def _by_resources(jobs: list[Job]) -> list[list[Job]]:
    """The jobs of one array all get the same resources, and only some may need a GPU."""
    arrays: dict[str, list[Job]] = {}
    for job in jobs:
        arrays.setdefault(repr(job.resources), []).append(job)
    return [*arrays.values()]


def _submit_array(jobs: list[Job], folder: Path) -> dict[Job, Handle]:
    try:
        handles = submit("slurm", jobs, Task(), folder)
    except FailedJobError:  # sbatch has said why
        raise InputError(
            "Slurm refused the jobs; set cluster.partition, cluster.account or what else it asks"
        ) from None
    print(f"Submitted {counted(len(jobs), 'job')} as {handles[jobs[0]].job_id.partition('_')[0]}.", flush=True)
    return handles


def _clusters(job: Job) -> list[str]:
    """The option that leads Slurm's other commands to the cluster that sbatch was told of, if any."""
    options = job.resources["additional_parameters"]
    named = options.get("clusters") or options.get("cluster") or os.environ.get("SBATCH_CLUSTERS")
    return [f"--clusters={named}"] if named else []


class _Queue:
    """Whether Slurm jobs have ended. Submitit asks ``sacct``, and so waits for ever where no accounts are kept."""

    def __init__(self, clusters: list[str]) -> None:
        self.clusters = clusters
        self.start = self.due = time.monotonic()
        self.answers: list[set[str]] = []

    def has_ended(self, handle: Handle) -> bool:
        """A job has ended if it has a result, or was missing from the queue twice: files may lag behind the queue."""
        if (now := time.monotonic()) >= self.due:
            answer = self._ask("squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}")
            if not answer.returncode:
                self.answers = [*self.answers[-1:], set(answer.stdout.split())]
            self.due = now + min(max((now - self.start) / 10, QUEUE_SECONDS[0]), QUEUE_SECONDS[1])
        gone = len(self.answers) == 2 and not any(handle.job_id in queued for queued in self.answers)
        return gone or handle.paths.result_pickle.exists()

    def cancel(self, handles: list[Handle]) -> None:
        """End the jobs of ``handles``, whether they wait or run."""
        if handles:
            self._ask("scancel", *(handle.job_id for handle in handles))

    def _ask(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run one of Slurm's commands, without the filters that the user's environment may set for it."""
        unfiltered = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
        line = [program, *self.clusters, *arguments]
        return subprocess.run(line, capture_output=True, text=True, check=False, env=unfiltered)

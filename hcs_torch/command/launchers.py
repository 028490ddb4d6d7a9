"""Handing a sweep's jobs to Hydra's launcher, and following each one to its own end."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig

from hcs_torch.command.sweep_table import Job
from hcs_torch.errors import InputError, counted

LOOK_SECONDS = 0.25  # between looks for results
QUEUE_SECONDS = (1, 60)  # between questions to Slurm: a tenth of the time so far, within these
GPUS = "CUDA_VISIBLE_DEVICES"

Work = Callable[[DictConfig], str]  # returns the job's error, if any


def launched(jobs: list[Job], work: Work, context: HydraContext, config: DictConfig) -> Iterator[None]:
    """Run ``jobs`` and record how each ends. Yields whenever there is news."""
    kind = config.hydra.launcher._target_.rpartition(".")[2]
    if kind == "LocalLauncher" and config.hydra.launcher.gpus_per_node is None:
        work = partial(_with_gpus, os.environ.get(GPUS), work)
    launcher = Plugins.instance().instantiate_launcher(context, work, config)
    step = 1 if kind == "BasicLauncher" else config.hydra.sweeper.max_batch_size or len(jobs) or 1
    for batch in (jobs[at : at + step] for at in range(0, len(jobs), step)):
        if kind in ("SlurmLauncher", "LocalLauncher"):
            yield from _submitted(launcher, batch, slurm=kind == "SlurmLauncher")
        else:
            print(*batch, sep="\n", flush=True)
            returned = launcher.launch([job.overrides for job in batch], batch[0].number)
            for job, result in zip(batch, returned, strict=True):
                _end(job, result)
            yield


def _with_gpus(visible: str | None, work: Work, composed: DictConfig) -> str:
    """Submitit hides every GPU from a local job; give it those that the command had."""
    del os.environ[GPUS]
    os.environ.update({} if visible is None else {GPUS: visible})
    return work(composed)


def _end(job: Job, result: JobReturn) -> None:
    job.end("failed" if result.return_value else "finished", result.return_value)


def _submitted(launcher: Any, batch: list[Job], slurm: bool) -> Iterator[None]:
    from unittest.mock import patch

    import submitit
    from submitit.core.utils import FailedJobError

    if slurm and not shutil.which("sbatch"):
        raise InputError("cluster=slurm, but sbatch is not on the PATH; submit from a login node, or set cluster=local")
    if "%" in str(folder := Path(launcher.config.hydra.sweep.dir).absolute()):
        raise InputError(f"the jobs' logs cannot lie in {folder}, as the launcher reads % as a pattern; change out")
    try:
        # The launcher would wait for its jobs in turn, and leave them all at the first that died.
        with patch.object(submitit.Job, "results", lambda handle: [handle]):
            handles = launcher.launch([job.overrides for job in batch], batch[0].number)
    except FailedJobError:  # sbatch has said why
        raise InputError(
            "Slurm refused the jobs; set cluster.partition, cluster.account or what else it asks"
        ) from None
    waiting = dict(zip(batch, handles, strict=True))
    try:
        for job, handle in waiting.items():
            job.log = os.path.relpath(handle.paths.stdout)
        if slurm:
            print(f"Submitted {counted(len(batch), 'job')} as {handles[0].job_id.partition('_')[0]}.", flush=True)
        yield
        queue = _Queue()
        while waiting:
            time.sleep(LOOK_SECONDS)
            ended = [job for job, handle in waiting.items() if (queue.ended(handle) if slurm else handle.done())]
            for job in ended:
                _collect(job, waiting.pop(job))
                print(f"{job}: {job.error or job.status}", flush=True)
            if ended:
                yield
    except (KeyboardInterrupt, GeneratorExit):  # here or in the caller; a lost terminal leaves the jobs running
        for handle in waiting.values():
            handle.cancel(check=False)
        raise


def _collect(job: Job, handle: Any) -> None:
    from submitit.core.utils import FailedJobError

    # Listed, since NFS may remember for a minute that a file was not there.
    if handle.paths.result_pickle not in handle.paths.folder.glob("*.pkl"):
        job.end("stopped", f"cancelled, killed or out of memory (see {job.log}); repeat the sweep to run it again")
        return
    try:
        _end(job, handle.result())
    except FailedJobError:
        job.end("failed", f"it could not start; see {job.log}")
    handle.paths.result_pickle.unlink()  # a later job may get the same id


class _Queue:
    """Whether Slurm jobs have ended. Submitit asks ``sacct``, and so waits for ever where no accounts are kept."""

    def __init__(self) -> None:
        self.start = self.due = time.monotonic()
        self.answers: list[set[str]] = []

    def ended(self, handle: Any) -> bool:
        """A job has ended if it has a result, or was missing from the queue twice: files may lag behind the queue."""
        if (now := time.monotonic()) >= self.due:
            question = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}"]
            unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
            answer = subprocess.run(question, capture_output=True, text=True, check=False, env=unfiltered)
            if not answer.returncode:
                self.answers = [*self.answers[-1:], set(answer.stdout.split())]
            self.due = now + min(max((now - self.start) / 10, QUEUE_SECONDS[0]), QUEUE_SECONDS[1])
        gone = len(self.answers) == 2 and not any(handle.job_id in queued for queued in self.answers)
        return gone or handle.paths.result_pickle.exists()

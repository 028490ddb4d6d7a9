"""What the launchers that go through submitit share: handing over jobs, and collecting their answers."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from hcs_torch.command.job import SWEEP_FOLDER, Job, attempt
from hcs_torch.command.launchers.base import Launcher
from hcs_torch.errors import InputError
from hcs_torch.run.config import RunConfig

LOOK_SECONDS = 0.25  # between looks for results
# The launcher's keys that every executor takes. Submitit wants the others with its cluster's name in front.
COMMON_KEYS = {
    *("name", "timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node", "tasks_per_node"),
    "stderr_to_stdout",
}

Handle = submitit.Job[str]


@dataclass
class Task(submitit.helpers.Checkpointable):
    """A job as submitit calls it, and requeues it when it is pre-empted."""

    environment: Mapping[str, str | None] = field(default_factory=dict)  # variables to set, or to unset

    def __call__(self, config: RunConfig) -> str:
        for name, value in self.environment.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        return attempt(config)


class SubmittingLauncher(Launcher):
    """A launcher whose jobs each have a process and a log of their own."""

    def check(self, folder: Path) -> None:
        if "%" in str(folder.absolute()):
            raise InputError(
                f"the jobs' logs cannot lie in {folder.absolute()}, as the launcher reads % as a pattern; change out"
            )


def submit(cluster: str, jobs: list[Job], task: Task, folder: Path) -> dict[Job, Handle]:
    """Submit ``jobs``, which ask for the same resources, as one array."""
    resources: dict[str, Any] = {key: value for key, value in jobs[0].resources.items() if key != "_target_"}
    logs = resources.pop("submitit_folder").replace(SWEEP_FOLDER, str(folder))
    requeues = {"slurm_max_num_timeout": resources.pop("max_num_timeout")} if cluster == "slurm" else {}
    executor = submitit.AutoExecutor(logs, cluster, **requeues)
    given = {key: value for key, value in resources.items() if value is not None}
    executor.update_parameters(**{key if key in COMMON_KEYS else f"{cluster}_{key}": given[key] for key in given})
    handles = dict(zip(jobs, executor.map_array(task, [job.config for job in jobs]), strict=True))
    for job, handle in handles.items():
        job.log = os.path.relpath(handle.paths.stdout)
    return handles


def collect(job: Job, handle: Handle) -> None:
    """Record, and say, how a job that is no longer running has ended."""
    # Listed, since NFS may remember for a minute that a file was not there.
    if handle.paths.result_pickle in handle.paths.folder.glob("*.pkl"):
        try:
            job.end_with(handle.results()[0])
        except FailedJobError:
            job.end("failed", f"it could not start; see {job.log}")
        handle.paths.result_pickle.unlink()  # a later job may get the same id
    else:
        job.end("stopped", f"cancelled, killed or out of memory (see {job.log}); repeat the sweep to run it again")
    print(f"{job}: {job.error or job.status}", flush=True)

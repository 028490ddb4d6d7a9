"""``cluster=local``: each job in a process of its own on this machine, with a GPU of its own if there are several."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hcs_torch.command.job import Job
from hcs_torch.command.launchers.submitted import LOOK_SECONDS, Handle, SubmittingLauncher, Task, collect, submit

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
STDERR = 2
USUAL_AT_ONCE = 2  # jobs: one can compute while another reads or writes


class LocalLauncher(SubmittingLauncher):
    """Keeps ``batch_size`` jobs running. Each takes the slot, and so the GPU, of one that has ended."""

    def run(self, jobs: list[Job], folder: Path) -> Iterator[None]:
        gpus = visible_gpus() if any(job.config.device != "cpu" for job in jobs) else []
        slots = range(self.batch_size or max(len(gpus), USUAL_AT_ONCE))
        queued = jobs[::-1]
        running: dict[int, tuple[Job, Handle]] = {}  # by slot
        try:
            while queued or running:
                for slot in [slot for slot in slots if slot not in running][: len(queued)]:
                    job = queued.pop()
                    running[slot] = job, _start(job, _gpus_of(job, slot, gpus), folder)
                yield
                for slot in _wait_for_an_end(running):
                    collect(*running.pop(slot))
        except (KeyboardInterrupt, GeneratorExit):  # here or in the caller
            for _, handle in running.values():
                handle.cancel()
            raise


def _start(job: Job, gpus: str | None, folder: Path) -> Handle:
    with _without_stderr():
        return submit("local", [job], Task({VISIBLE_GPUS: gpus}), folder)[job]


def _wait_for_an_end(running: dict[int, tuple[Job, Handle]]) -> list[int]:
    """The slots whose jobs have ended, as soon as there is one."""
    while not (ended := [slot for slot, (_, handle) in running.items() if handle.done()]):
        time.sleep(LOOK_SECONDS)
    return ended


@contextmanager
def _without_stderr() -> Iterator[None]:
    """For starting submitit's supervisor of a job, which answers Ctrl-C with a traceback. The job has its own log."""
    terminal = os.dup(STDERR)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
        yield
    finally:
        os.dup2(terminal, STDERR)
        os.close(terminal)


def visible_gpus() -> list[str]:
    """The GPUs that this command may use, as ``CUDA_VISIBLE_DEVICES`` names them. Asking torch would take seconds."""
    if VISIBLE_GPUS in os.environ:
        return [name for name in map(str.strip, os.environ[VISIBLE_GPUS].split(",")) if name]
    with suppress(OSError, subprocess.CalledProcessError):  # no driver
        question = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.run(question, capture_output=True, text=True, check=True).stdout.split()
    return []


def _gpus_of(job: Job, slot: int, gpus: list[str]) -> str | None:
    """What a job may see: its slot's GPU; or all that the command sees, if it names one by number."""
    if job.resources["gpus_per_node"] == 0:
        return ""
    if len(gpus) > 1 and job.config.device in ("auto", "cuda"):
        return gpus[slot % len(gpus)]
    return os.environ.get(VISIBLE_GPUS)

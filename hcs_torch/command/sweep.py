"""A sweep: check every job, launch those that are left to do, and keep the table that compares them.

Hydra's own sweeper writes before it checks, repeats finished jobs and ends at the first failure, so it is not used.
"""

from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from hcs_torch.command import terminal
from hcs_torch.command.composed import MENDABLE, Composer, explain, plain, run_config
from hcs_torch.command.job import SWEEP_FOLDER, Job
from hcs_torch.command.launchers import Launcher, launcher_of
from hcs_torch.command.sweep_table import by_table, short_form, sweep_tables
from hcs_torch.errors import InputError, some
from hcs_torch.io.records import SWEEP_TABLE, job_statuses, read_record
from hcs_torch.ledger import Ledger
from hcs_torch.run import record, runner
from hcs_torch.run.config import Files, RunConfig


def sweep(composer: Composer, first: DictConfig, overrides: list[str]) -> None:
    """Run every combination of ``overrides``, of which ``first`` is one, and raise the failures as one group."""
    sweeper = first.hydra.sweeper
    if "max_batch_size" not in sweeper:
        raise InputError("a job has no one value to optimise; drop hydra/sweeper, and list the values to try")
    launcher = launcher_of(first.hydra.launcher._target_, sweeper.max_batch_size)
    saved = [f"{key}={values}" for key, values in (sweeper.params or {}).items()]
    jobs = Job.numbered(composer.combinations([*saved, *overrides]))
    inputs = _Inputs()
    folder = _plan(jobs, composer, Path(str(first.hydra.sweep.dir)), inputs)
    _keep_finished(jobs, folder, inputs)
    if any(job.status != "failed" for job in jobs):
        _run(jobs, folder, launcher)
    _raise_failures(jobs)


def _plan(jobs: list[Job], composer: Composer, default_folder: Path, inputs: "_Inputs") -> Path:
    """Give each job its config, or fail it if its keys or files are wrong. Returns the sweep's folder."""
    homes = set()
    for job in jobs:
        try:
            composed = composer.compose(job.overrides, job.number)
            if str(composed.hydra.sweep.subdir) != str(job.number):
                raise InputError(
                    "hydra.sweep.subdir would have no effect: a job's folder is its number; "
                    "write 'out=run-${seed}' to name folders by a key"
                )
            settings = composer.settings(composed)
            homes.add(home := _home(settings, default_folder))
            job.folder = home / str(job.number)
            job.config = run_config(settings | {"out": str(job.folder)})
            composed.hydra.sweep.dir = SWEEP_FOLDER
            job.resources = plain(composed.hydra.launcher)
            inputs.files(job.config)
        except MENDABLE as error:
            job.end("failed", terminal.failure(explain(error)))
    return homes.pop() if len(homes) == 1 else default_folder


def _home(settings: dict[str, Any], default_folder: Path) -> Path:
    """The folder that holds a job's numbered one."""
    return RunConfig(out=settings.get("out") or None).out_folder() or default_folder


def _keep_finished(jobs: list[Job], folder: Path, inputs: "_Inputs") -> None:
    """End the jobs whose results are there. ``overwrite`` runs them again, unless it carries on after an interrupt."""
    statuses = {status for place in by_table(jobs, folder) for status in job_statuses(place).values()}
    interrupted = not statuses.isdisjoint({"waiting", "stopped"})
    for job in jobs:
        if job.status != "waiting" or (job.config.overwrite and not interrupted):
            continue
        if not (earlier := read_record(job.folder)):
            continue
        if record.is_same_job(job.config, inputs.checksums(job.config), earlier):
            if record.is_whole(job.folder, earlier):
                job.end("finished")
            else:
                job.config = replace(job.config, overwrite=True)  # one of its files has been deleted
        elif not job.config.overwrite:
            raise InputError(
                f"{job.folder} holds the results of other settings or files, or of another version; "
                "choose a new out, or set overwrite=true"
            )


def _run(jobs: list[Job], folder: Path, launcher: Launcher) -> None:
    left = [job for job in jobs if job.status == "waiting"]
    launcher.check(folder)
    with sweep_tables(jobs, folder) as update_tables:
        update_tables()  # from here on, nobody takes a waiting job's earlier results for its own
        for job in jobs:
            if job.status != "waiting":
                print(f"{job}: {job.error or 'finished earlier'}", flush=True)
        try:
            for _ in launcher.run(left, folder):
                with suppress(OSError):  # the last one counts
                    update_tables()
        finally:
            for job in left:
                if job.status == "waiting":
                    job.end("stopped", "the sweep was interrupted")
            update_tables()
    print(f"\n{short_form(jobs)}\nComparison: {folder / SWEEP_TABLE}", flush=True)


def _raise_failures(jobs: list[Job]) -> None:
    numbers_by_error: dict[str, list[int]] = {}
    for job in jobs:
        if job.error:
            numbers_by_error.setdefault(job.error, []).append(job.number)
    errors = [
        InputError(f"{'jobs' if len(numbers) > 1 else 'job'} {some(numbers)}: {error}")
        for error, numbers in numbers_by_error.items()
    ]
    if errors:
        raise ExceptionGroup("failed jobs", errors)


class _Inputs:
    """Files are found, and summed, once for all the jobs that share them: they may be a million."""

    def __init__(self) -> None:
        self._files: dict[str, Files] = {}
        self._checksums: dict[str, list[record.Record]] = {}

    def files(self, config: RunConfig) -> Files:
        if (name := self._name(config)) not in self._files:
            self._files[name] = runner.find_inputs(config, Ledger())
        return self._files[name]

    def checksums(self, config: RunConfig) -> list[record.Record]:
        if (name := self._name(config)) not in self._checksums:
            self._checksums[name] = record.inputs(config, self.files(config))
        return self._checksums[name]

    @staticmethod
    def _name(config: RunConfig) -> str:
        return repr([config.NAME, *(getattr(config, key.name) for key in fields(config) if key.metadata["files"])])

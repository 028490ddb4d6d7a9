"""A sweep: check every job, launch those that are left to do, and keep the table that compares them."""

import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from hcs_torch.command import terminal
from hcs_torch.command.composed import MENDABLE, explain, run_config, settings_of
from hcs_torch.command.launchers import launched
from hcs_torch.command.overrides import verbatim
from hcs_torch.command.sweep_table import Job, short_form, write_sweep_table
from hcs_torch.errors import InputError, some
from hcs_torch.io.folder import SWEEP_TABLE, is_sweep_table, read_record, reserved
from hcs_torch.ledger import Ledger
from hcs_torch.run import record, runner
from hcs_torch.run.config import Files, RunConfig


@dataclass
class Sweep:
    """Stands in for Hydra's sweeper, which writes before it checks, repeats finished jobs and ends at a failure."""

    config: DictConfig
    hydra_context: HydraContext
    task_function: TaskFunction  # of a single run; a job runs `attempt`

    def sweep(self, arguments: list[str]) -> None:
        """Run every combination of ``arguments``, and raise the failures as one group."""
        parser = OverridesParser.create(config_loader=self.hydra_context.config_loader)
        if "max_batch_size" not in (sweeper := self.config.hydra.sweeper):
            raise InputError("a job has no one value to optimise; drop hydra/sweeper, and list the values to try")
        saved = [f"{key}={values}" for key, values in (sweeper.params or {}).items()]
        (combinations,) = BasicSweeper.split_arguments(parser.parse_overrides([*saved, *arguments]), None)
        if not combinations:
            raise InputError("the sweep has no job, as a key has no value; check each range()")
        jobs = Job.numbered(combinations)
        folder = self._plan(jobs)
        if any(job.status != "failed" for job in jobs):
            self._run(jobs, folder)
        failed: dict[str, list[int]] = {}
        for job in jobs:
            if job.error:
                failed.setdefault(job.error, []).append(job.number)
        if failed:
            lines = (f"{'jobs' if len(own) > 1 else 'job'} {some(own)}: {error}" for error, own in failed.items())
            raise ExceptionGroup("failed jobs", [*map(InputError, lines)])

    def _plan(self, jobs: list[Job]) -> Path:
        """Refuse the jobs whose keys or files are wrong, and find those that are done. Returns the sweep's folder."""
        default, homes, inputs = str(self.config.hydra.sweep.dir), set(), _Inputs()
        with suppress(*MENDABLE):  # each job says so for itself
            self.config.get("out")  # so that a ${now:...} in it is one time for all the jobs
        for job in jobs:
            try:
                settings = settings_of(self.hydra_context.config_loader.load_sweep_config(self.config, job.overrides))
                homes.add(home := Path(str(settings.get("out") or default)).expanduser())
                job.folder = home / str(job.number)
                config = run_config(settings)
                inputs.files(config)
            except MENDABLE as error:
                job.end("failed", terminal.failure(explain(error)))
                continue
            if not config.overwrite and (earlier := read_record(job.folder)):
                if not record.is_done(config, inputs.checksums(config), earlier):
                    raise InputError(
                        f"{job.folder} holds the results of other settings or files, or of another version; "
                        "choose a new out, or set overwrite=true"
                    )
                job.end("finished")
        return homes.pop() if len(homes) == 1 else Path(default)

    def _run(self, jobs: list[Job], folder: Path) -> None:
        table, left = folder / SWEEP_TABLE, [job for job in jobs if job.status == "waiting"]
        if table.exists() and not is_sweep_table(table):
            raise InputError(f"the sweep would replace {table}, which no sweep wrote; move it, or change out")
        for job in jobs:
            if job.status != "waiting":
                print(f"{job}: {job.error or 'finished earlier'}", flush=True)
        self.config.hydra.sweep.dir = str(folder).replace("${", r"\${")
        for job in left:
            job.overrides += [f"++out={verbatim(str(job.folder))}", f"hydra.sweep.dir={verbatim(str(folder))}"]
        with reserved(folder) as staging:
            try:
                for _ in launched(left, attempt, self.hydra_context, self.config):
                    with suppress(OSError):  # the last one counts
                        write_sweep_table(jobs, staging)
            finally:
                for job in left:
                    if job.status == "waiting":
                        job.end("stopped", "the sweep was interrupted")
                write_sweep_table(jobs, staging)
        print(f"\n{short_form(jobs)}\nComparison: {table}", flush=True)


def attempt(composed: DictConfig) -> str:
    """Run a job, wherever the launcher has put it. Returns its error, if any."""
    try:
        config = run_config(settings_of(composed))
        earlier = {} if config.overwrite else read_record(Path(str(config.out)))
        # A job that was requeued or submitted twice may find its work done.
        if not earlier or not record.is_done(config, _Inputs().checksums(config), earlier):
            print(terminal.summary(runner.run(config), config), flush=True)
    except Exception as error:
        if not isinstance(error, MENDABLE):
            traceback.print_exc(file=sys.stderr)
        return terminal.failure(explain(error))
    return ""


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

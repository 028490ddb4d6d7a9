"""One job of a sweep: what tells it from the others, how it is run, and how it ended."""

import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from hcs_torch.command import terminal
from hcs_torch.errors import InputError
from hcs_torch.io.records import read_record
from hcs_torch.ledger import Ledger
from hcs_torch.run import record, runner
from hcs_torch.run.config import RunConfig

SWEEP_FOLDER = "<sweep>"  # stands for that folder in a job's resources, as only all the jobs together decide it
COMPARED = {"figures", "checks", "seconds", "device"}  # the parts of a job's run.json that sweep.csv shows

Status = Literal["waiting", "finished", "failed", "stopped"]


@dataclass(eq=False)
class Job:
    """One combination of a sweep's values."""

    number: int
    overrides: list[str]
    varied: dict[str, str]  # the keys that tell it from the others
    config: RunConfig = field(init=False)  # once its settings have been checked
    resources: dict[str, Any] = field(default_factory=dict)  # the launcher's keys
    folder: Path = Path()
    status: Status = "waiting"
    error: str = ""
    log: str = ""
    record: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def numbered(cls, combinations: list[list[str]]) -> list[Self]:
        """A job for each list of overrides."""
        chosen = [dict(text.lstrip("+").partition("=")[::2] for text in overrides) for overrides in combinations]
        keys = [key for key in chosen[0] if len({values[key] for values in chosen}) > 1]
        return [
            cls(number, overrides, {key: values[key].removeprefix("'").removesuffix("'") for key in keys})
            for number, (overrides, values) in enumerate(zip(combinations, chosen, strict=True))
        ]

    def end(self, status: Status, error: str = "") -> None:
        """Say how it went."""
        self.status, self.error = status, error
        if status == "finished":
            self.record = {key: value for key, value in read_record(self.folder).items() if key in COMPARED}

    def end_with(self, error: str) -> None:
        """Take the answer of :func:`attempt`."""
        self.end("failed" if error else "finished", error)

    def __str__(self) -> str:
        values = " ".join(f"{key}={value}" for key, value in self.varied.items())
        return terminal.one_line(f"Job {self.number} ({values})" if values else f"Job {self.number}")


def attempt(config: RunConfig) -> str:
    """Run a job, wherever the launcher has put it. Returns its error, if any."""
    try:
        if not _is_done(config):
            print(terminal.summary(runner.run(config), config), flush=True)
    except Exception as error:
        if not isinstance(error, InputError | OSError):
            traceback.print_exc(file=sys.stderr)
        return terminal.failure(error)
    return ""


def _is_done(config: RunConfig) -> bool:
    """A job that was requeued, or submitted twice, may find results that were not there when the sweep looked."""
    earlier = {} if config.overwrite else read_record(Path(str(config.out)))
    if not earlier:
        return False
    return record.is_same_job(config, record.inputs(config, runner.find_inputs(config, Ledger())), earlier)

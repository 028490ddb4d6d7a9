"""What a benchmark job is."""

import gzip
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.agreement import Agreement

# Arrays or tensors by name, or functions that give them off the clock. A peer that times itself adds "seconds".
Answer = dict[str, Any]
Work = Callable[[], Answer]
Size = TypeVar("Size")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Where a job's input lies, and what the job may use."""

    folder: Path
    device: str
    threads: int
    tiny: bool = False  # as in the tests: the same steps and checks, on an input that takes about a second
    checkout: Path | None = None  # of another version, whose command is run instead

    def size(self, full: Size, *, tiny: Size) -> Size:
        """The one of the two sizes that applies."""
        return tiny if self.tiny else full


Side = Callable[[Setting], Work]  # loads the input, and returns the work to time


@dataclass(frozen=True, kw_only=True)
class Peer:
    """Another program that does the job."""

    name: str
    side: Side
    agreements: tuple[Agreement, ...]  # all must hold, and one at least is on what the timed run gave
    threaded: bool  # if it cannot use more than one thread, we get only one too
    fair: bool = True  # false if its best user would set it up otherwise; a headline needs every fair peer's time
    missing: Callable[[], str | None] = lambda: None  # how to get it, if it is not installed
    scale: float = 1  # it does this many times less than the job, and its time is scaled up
    repeats: int = 5


@dataclass(frozen=True, kw_only=True)
class Job:
    """One piece of work on one input."""

    ours: Side
    prepare: Callable[[Setting], None] = lambda setting: None  # writes the input of all sides to the folder
    peers: tuple[Peer, ...] = ()
    repeats: int = 7  # after one run to warm up; a job that runs once gets none
    data: tuple[str, ...] = ()  # the files under HCS_DATA that it needs

    def missing_data(self) -> list[str]:
        """The files that it needs and that are not there."""
        return [name for name in self.data if not real_data(name).exists()]


def real_data(name: str) -> Path:
    """A path under HCS_DATA."""
    return Path(os.environ.get("HCS_DATA", "no HCS_DATA"), name).resolve()


def real_input(setting: Setting, name: str, *, tiny_step: int) -> Path:
    """A gzipped table under HCS_DATA; at the tiny size, a copy of its first line and every ``tiny_step``-th after."""
    if not setting.tiny:
        return real_data(name)
    copy = setting.folder / Path(name).stem
    with gzip.open(real_data(name)) as lines:
        copy.write_bytes(b"".join(islice(lines, 0, None, tiny_step)))
    return copy


def python_package(name: str) -> Callable[[], str | None]:
    """How to get a Python peer that is not installed."""
    return lambda: None if find_spec(name) else f"pip install {name}"


def command(setting: Setting, *overrides: str) -> Work:
    """The whole command, start-up and report included. It writes to the folder ``out``."""
    common = (f"device={setting.device}", "progress=false", f"out={setting.folder / 'out'}", "overwrite=true")

    def work() -> Answer:
        run_command(*overrides, *common, checkout=setting.checkout)
        return {}

    return work


def run_command(*overrides: str, checkout: Path | None = None) -> None:
    """Run ``hcs-torch`` in a fresh process: this version's, or that of a ``checkout``."""
    subprocess.run([sys.executable, "-m", "hcs_torch", *overrides], check=True, stdout=subprocess.PIPE, cwd=checkout)

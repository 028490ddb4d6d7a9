"""What the command says: its help, and the summary of a run."""

import shutil
import textwrap
from dataclasses import fields
from typing import get_args, get_type_hints

from hcs_torch.errors import InputError, counted
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.ledger import Check
from hcs_torch.options import as_typed
from hcs_torch.run.config import Outcome, RunConfig
from hcs_torch.version import __version__

USAGE = """Usage: hcs-torch experiment=NAME [key=value ...]

{experiments}

Without input=, an experiment analyses a simulated screen.
`hcs-torch experiment=NAME --help` explains its keys."""
FORMS = """Values:   'key=[a,b]' is a list, 'key=*Area*' a glob, 'key={a:x,b:y}' a map, and key=null none.
Sweeps:   -m key=a,b runs a job for each value, and compares them in OUT/sweep.csv.
Clusters: cluster=slurm submits the jobs (cluster.partition=NAME); cluster=local gives each a process."""
PIPED_WIDTH, LEAST_WIDTH = 110, 70  # characters of help: without a terminal, and to leave room beside the longest key
MOST_LEFT_OUT = 6  # kinds in the summary; the report and run.json have them all


def help_for(arguments: list[str]) -> str | None:
    """The help or the version, if ``arguments`` ask for no more."""
    if "--version" in arguments:
        return f"hcs_torch {__version__}"
    if arguments and {"-h", "--help"}.isdisjoint(arguments):
        return None
    given = {argument.lstrip("+") for argument in arguments}
    chosen = [kind for name, kind in EXPERIMENTS.items() if f"experiment={name}" in given]
    return keys(chosen[0]) if chosen else usage()


def usage() -> str:
    """The short help."""
    listed = "\n".join(f"  {name:12}{kind.__doc__}" for name, kind in EXPERIMENTS.items())
    return f"{USAGE.format(experiments=listed)}\n\n{FORMS}"


def keys(kind: type[RunConfig]) -> str:
    """An experiment's keys in groups, with their defaults and choices."""
    defaults, hints, common = kind(), get_type_hints(kind), {key.name for key in fields(RunConfig)} - {"columns"}
    heads = {
        key: f"  {key}={'' if value in (None, (), {}) else as_typed(value)}" for key, value in vars(defaults).items()
    }
    indent = max(map(len, heads.values())) + 2
    width = max(shutil.get_terminal_size((PIPED_WIDTH, 0)).columns, LEAST_WIDTH)
    groups: dict[str, list[str]] = {"Files": [], "Analysis": [], "Run": []}
    for key in fields(kind):
        choices = [choice for choice in get_args(hints[key.name]) if isinstance(choice, str)]
        choices = list(kind.COLUMNS) if key.name == "columns" else choices
        about = key.metadata["about"] + (f" [{', '.join(choices)}]" if choices else "")
        group = "Files" if key.metadata["files"] else "Run" if key.name in common else "Analysis"
        groups[group] += textwrap.wrap(
            about, width, initial_indent=heads[key.name].ljust(indent), subsequent_indent=" " * indent
        )
    sections = ["\n".join([f"{name}:", *lines]) for name, lines in groups.items()]
    return "\n\n".join([f"{kind.__doc__}", *sections, FORMS])


def summary(outcome: Outcome, config: RunConfig) -> str:
    """The answer, the warnings, what was left out and where the results are."""
    ledger = outcome.ledger
    lines = [*outcome.summary, *_check_lines(ledger.checks), *(f"Note: {note}" for note in ledger.notes)]
    if ledger.left_out:
        counts = [f"{entry.counted()} ({entry.reason})" for entry in ledger.left_out]
        if len(counts) > MOST_LEFT_OUT:
            counts[MOST_LEFT_OUT:] = [f"and {counted(len(counts) - MOST_LEFT_OUT, 'more kind')}, listed in run.json"]
        lines.append(f"Left out: {'; '.join(counts)}.")
    device = f"{ledger.device}, chosen by device=auto" if config.device == "auto" else ledger.device
    lines.append(f"Results: {outcome.folder} ({sum(ledger.seconds.values()):.1f} s on {device})")
    return "\n".join(map(one_line, lines))


def _check_lines(checks: list[Check]) -> list[str]:
    """Nothing if every check passed; else those that did not, the worst first, and the names of the others."""
    passed = [check.name for check in checks if check.status == "pass"]
    if len(passed) == len(checks):
        return []
    flagged = [check for status in ("fail", "warn") for check in checks if check.status == status]
    lines = ["Checks:", *(f"  {check.status.upper()}  {check.name}: {check.detail}" for check in flagged)]
    return [*lines, f"  pass  {'; '.join(passed)}."] if passed else lines


def failure(error: Exception) -> str:
    """An error in one line."""
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return one_line(f"{place}{error.strerror or error}; check the path, its permissions and the free space")
    return one_line(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")


def one_line(text: str) -> str:
    """``text`` without the line ends and control characters that a name in a file may hold."""
    return "".join(character if character.isprintable() else " " for character in text)

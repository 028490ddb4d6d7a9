"""From a command line to one run, or a sweep of them."""

import argparse
import os
import re
import sys
from typing import NoReturn

import hydra
from hydra.types import RunMode

from hcs_torch.command import terminal
from hcs_torch.command.composed import (
    CONFIGS,
    MENDABLE,
    PRIMARY,
    Composer,
    composing,
    explain,
    register_schemas,
    run_config,
)
from hcs_torch.command.overrides import GROUPS, protect
from hcs_torch.command.sweep import sweep
from hcs_torch.errors import InputError
from hcs_torch.run import runner

COMPLETION = "(install|uninstall|query)=(bash|zsh|fish)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; write settings as key=value, and see --help")


def launch(arguments: list[str]) -> list[Exception]:
    """Do what ``arguments`` ask, and return the failures that a user can mend."""
    failures: list[Exception] = []
    try:
        _launch(arguments)
    except* MENDABLE as errors:  # a sweep raises several
        failures += errors.exceptions
    return [*map(explain, failures)]


def _launch(arguments: list[str]) -> None:
    flags = _parse(arguments)
    register_schemas()
    given = _without_unset_groups(flags.overrides)
    asks_for_sweep = flags.multirun or any(map(_implies_sweep, given))
    overrides = given if flags.shell_completion else protect(given, asks_for_sweep)
    if flags.cfg or flags.info or flags.shell_completion or flags.hydra_help:
        not_flags = {*flags.overrides, "-m", "--multirun"}
        _let_hydra_answer([argument for argument in arguments if argument not in not_flags], overrides)
        return
    with composing(flags.config_dir, flags.config_name) as composer:
        _run(composer, overrides, asks_for_sweep)


def _run(composer: Composer, overrides: list[str], asks_for_sweep: bool) -> None:
    first = composer.compose(composer.combinations(overrides)[0] if asks_for_sweep else overrides)
    if asks_for_sweep or first.hydra.mode == RunMode.MULTIRUN:
        sweep(composer, first, overrides)
        return
    run_dir = str(first.hydra.run.dir)
    config = run_config(composer.settings(first), default_out=None if run_dir == "." else run_dir)
    print(terminal.summary(runner.run(config), config), flush=True)


def _parse(arguments: list[str]) -> argparse.Namespace:
    """Hydra's own flags, and the overrides among them."""
    parser = _Parser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp")
    parser.add_argument("--config-name", "-cn", default=PRIMARY)
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    parser.add_argument("--hydra-help", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    if (flags.resolve or flags.package) and not flags.cfg:
        raise InputError("--resolve and --package only show settings; add --cfg job")
    if sum(map(bool, (flags.run, flags.cfg, flags.info, flags.shell_completion))) > 1:
        raise InputError("--run, --cfg, --info and --shell-completion exclude each other; give one")
    if flags.shell_completion and not re.fullmatch(COMPLETION, " ".join(flags.overrides)):
        raise InputError("--shell-completion takes one of install=bash and uninstall=bash, or zsh or fish for bash")
    return flags


def _without_unset_groups(overrides: list[str]) -> list[str]:
    """``cluster=null`` takes back the choices of a cluster before it. Hydra takes no null for a group.

    >>> _without_unset_groups(["cluster=slurm", "seed=1", "cluster=null"])
    ['seed=1']
    """
    kept: list[str] = []
    for override in overrides:
        key, _, value = override.lstrip("+").partition("=")
        if key in GROUPS and value == "null":
            kept = [earlier for earlier in kept if not earlier.lstrip("+").startswith(f"{key}=")]
        else:
            kept.append(override)
    return kept


def _implies_sweep(override: str) -> bool:
    return override.lstrip("+").startswith(("cluster=", "hydra.mode=MULTIRUN"))


def _let_hydra_answer(flags: list[str], overrides: list[str]) -> None:
    """Hydra itself shows configs and completes words for the shell. It runs no job here."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or it prints a traceback and exits
    sys.argv[1:] = [*overrides, *flags]
    hydra.main(config_path=f"pkg://{CONFIGS}", config_name=PRIMARY, version_base="1.3")(lambda _: None)()

"""From a command line, through Hydra, to one run or a sweep of them."""

import os
import sys
from dataclasses import asdict

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from omegaconf import DictConfig

from hcs_torch.command import overrides, terminal
from hcs_torch.command.composed import MENDABLE, explain, run_config, settings_of
from hcs_torch.command.sweep import Sweep
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.run import runner


def launch(arguments: list[str]) -> list[Exception]:
    """Let Hydra compose the config from ``arguments`` and run its jobs; return the failures that a user can mend."""
    for name, kind in EXPERIMENTS.items():
        defaults = {**asdict(kind()), "method": name, "columns": dict.fromkeys(kind.COLUMNS)}
        ConfigStore.instance().store(name, defaults, group="schema", package="_global_")
    # Hydra loads a sweeper only from the package hydra_plugins, which every Hydra program on the machine imports.
    Plugins.instance().instantiate_sweeper = Sweep  # type: ignore[method-assign, assignment]
    failures: list[Exception] = []

    @hydra.main(config_path="pkg://hcs_torch.configs", config_name="config", version_base="1.3")
    def single(composed: DictConfig) -> None:
        try:
            config = run_config(settings_of(composed))
            print(terminal.summary(runner.run(config), config), flush=True)
        except MENDABLE as error:
            failures.append(error)  # or Hydra adds lines of its own

    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints a traceback and exits
    sys.argv[1:] = overrides.protect(arguments)
    try:
        single()
    except* MENDABLE as errors:  # a sweep raises several
        failures += errors.exceptions
    return [*map(explain, failures)]

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hcs_torch.experiments.mram.simulate import arrayed_screen


@pytest.fixture
def mram(command):
    """The arguments of a small run, whose files are in the current folder."""
    screen = arrayed_screen(genes=56, reagents=3, features=3, times=1, plate_size=96, known=6, effect=3)
    screen.wells.to_csv("wells.csv", index=False)
    screen.layout.to_csv("layout.csv", index=False)
    return ("experiment=mram", "input=wells.csv", "layout=layout.csv", "draws=100", "report=false", "device=cpu")


@pytest.fixture
def start(command, tmp_path):
    """Start the command in a process that cannot import torch. It and its jobs first run the code ``site``."""
    started = []

    def begin(*arguments, site="", **environment):
        (tmp_path / "site").mkdir(exist_ok=True)
        (tmp_path / "site/sitecustomize.py").write_text(site)
        environment |= {
            "PYTHONPATH": f"{tmp_path / 'site'}:{Path(__file__).parents[2]}",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        script = "import sys; sys.modules['torch'] = None; from hcs_torch.command.cli import script; sys.exit(script())"
        line = [sys.executable, "-c", script, *arguments]
        started.append(subprocess.Popen(line, env=os.environ | environment))
        return started[-1]

    yield begin
    for process in started:
        process.terminate()
        process.wait()

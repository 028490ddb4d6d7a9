"""A demo leaves its files, and prints the command that analyses them."""

import json
import re
import shlex
from pathlib import Path

import pytest

from hcs_torch.experiments import EXPERIMENTS


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_printed_command_gives_the_same_answer(command, name):
    status, said, _ = command(f"experiment={name}", "seed=1", "decimal=comma", "report=false", "out=my demo")
    assert status == 0
    assert ".unfinished" not in said
    arguments = shlex.split(re.search(r"hcs-torch (experiment=.*)", said)[1])
    assert any(argument.startswith("input=my demo/input") for argument in arguments)
    assert command(*arguments, "report=false", "out=again")[0] == 0
    demo, again = (json.loads(Path(out, "run.json").read_bytes()) for out in ("my demo", "again"))
    assert (demo["simulated"], again["simulated"]) == (True, False)
    assert (demo["figures"], demo["checks"]) == (again["figures"], again["checks"])
    texts = [*Path("my demo").glob("*.csv"), Path("my demo/run.json")]
    assert not [file for file in texts if ".unfinished" in file.read_text()]

"""A demo's output folder, which also holds its simulated files."""

import shutil
from pathlib import Path

import pytest

from hcs_torch import InputError
from hcs_torch.io.files import find_files
from hcs_torch.ledger import Ledger

DEMO = ("experiment=plates", "report=false", "device=cpu", "out=demo")


def read_from(source):
    ledger = Ledger()
    files, others = find_files(source, "input", ledger=ledger)
    return [*map(str, files)], [*map(str, others), *(item for entry in ledger.left_out for item in entry.items)]


def test_overwrite_replaces_the_simulated_files_and_none_of_the_users(command):
    wells, mine = Path("demo/input/wells.csv"), Path("demo/input/mine.csv")
    assert command(*DEMO)[0] == 0
    first = wells.read_text()
    mine.write_text("mine")
    assert command(*DEMO, "overwrite=true", "seed=1")[0] == 0
    assert (wells.read_text() != first, mine.read_text()) == (True, "mine")

    results, left_out = read_from("demo")
    assert ({Path(name).parent.name for name in results}, left_out) == ({"demo"}, [str(mine)])
    with pytest.raises(InputError, match=r"simulated files beside mine\.csv"):
        read_from("demo/input")
    assert read_from(mine) == ([str(mine)], [])

    shutil.move(mine, wells)
    assert read_from("demo/input") == (["demo/input/layout.csv", str(wells)], [])
    assert "input/wells.csv in demo changed" in command(*DEMO, "overwrite=true")[2]
    assert wells.read_text() == "mine"


def test_each_job_of_a_sweep_has_its_own_simulated_files(command):
    status, said, _ = command("-m", *DEMO, "seed=0,1")
    assert (status, "input=demo/1/input/wells.csv" in said) == (0, True)
    assert Path("demo/0/input/wells.csv").read_text() != Path("demo/1/input/wells.csv").read_text()
    for source in ("demo", "demo/*"):
        results, left_out = read_from(source)
        assert ({str(Path(name).parent) for name in results}, left_out) == ({"demo/0", "demo/1"}, [])
    assert command("-m", *DEMO, "seed=0,1")[1].count("finished earlier") == 2

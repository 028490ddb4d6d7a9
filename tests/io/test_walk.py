import os
from pathlib import Path

import pytest

from hcs_torch import InputError
from hcs_torch.io.files import find_files
from hcs_torch.ledger import Ledger

SOURCES = ["screen", "screen/*", "screen/*/wells.csv", "scr*/P?/*.csv", "screen/**/*.csv"]


@pytest.fixture(autouse=True)
def _two_plates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("screen/P0", "screen/P1", "store/P2"):
        Path(folder).mkdir(parents=True)
        Path(folder, "wells.csv").touch()


def plates(source):
    return [path.parent.name for path in find_files(source, "input")[0]]


@pytest.mark.parametrize("source", SOURCES)
def test_a_plate_that_is_a_link_is_read(source):
    Path("screen/P2").symlink_to("../store/P2")
    assert plates(source) == ["P0", "P1", "P2"]


@pytest.mark.parametrize("source", ["screen", "screen/**/*.csv", "scr*/**/wells.csv"])
def test_loops_end_and_a_second_way_to_a_plate_changes_nothing(source):
    Path("screen/P2").symlink_to("../store/P2")
    for link, target in {
        "screen/P0/up": "..",
        "screen/out": "..",
        "screen/A": "P1",
        "store/P2/back": "../../screen",
    }.items():
        Path(link).symlink_to(target)
    assert plates(source) == ["P0", "P1", "P2"]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("link", ["screen/P2", "screen/P3/wells.csv"])
def test_a_link_that_leads_nowhere_is_named(source, link):
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to("unmounted")
    with pytest.raises(InputError, match=f"{link} is a link to unmounted"):
        plates(source)


@pytest.mark.parametrize("source", SOURCES)
def test_a_folder_that_cannot_be_read_is_named(source, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != "P1")  # root may read any folder
    with pytest.raises(InputError, match="screen/P1 cannot be read"):
        plates(source)


@pytest.mark.parametrize("source", [*SOURCES, "screen/**", "screen/*/"])
def test_a_glob_passes_over_what_a_folder_does(source):
    Path("screen/lost+found").mkdir()
    Path("screen/P0/~$wells.csv").touch()
    assert plates(source) == ["P0", "P1"]


def test_a_glob_in_a_folder_with_brackets():
    Path("screen").rename("screen [1]")
    assert plates("screen [1]/P[01]/*.csv") == ["P0", "P1"]


def test_results_beside_other_inputs_are_listed_as_left_out():
    Path("screen/P1/run.json").write_text('{"format_version": 1, "experiment": "images", "outputs": ["wells.csv"]}')
    ledger = Ledger()
    assert find_files("screen", "input", ledger=ledger)[0] == [Path("screen/P0/wells.csv")]
    assert [entry.items for entry in ledger.left_out] == [["screen/P1"]]

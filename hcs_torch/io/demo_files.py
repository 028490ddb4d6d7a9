"""The simulated files that a demo leaves: they are none of its results, and never mix with a user's own."""

from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.io.records import RECORD, read_record, written_names
from hcs_torch.ledger import Ledger

DEMO_FOLDER = "input"  # in the demo's output folder


def without_demo_inputs(files: list[Path], ledger: Ledger) -> list[Path]:
    """The ``files`` of a folder, without what lies in the input folder of any demo among them."""
    for run in [file.parent for file in files if file.name == RECORD]:
        if simulated := _simulated(run):
            inside = {file for file in files if file.is_relative_to(run / DEMO_FOLDER)}
            ledger.leave_out("file", "among a demo's simulated files; name it to read it", sorted(inside - simulated))
            files = [file for file in files if file not in inside]
    return files


def refuse_mixed(folder: Path, files: list[Path], key: str) -> None:
    """Refuse a ``folder`` whose ``files`` are partly a demo's and partly added, as both would be one screen."""
    place = folder.resolve()
    runs = [path.parent for path in (place, *place.parents) if path.name == DEMO_FOLDER]
    if not (simulated := {file for run in runs for file in _simulated(run)}):
        return
    added = [file for file in files if place / file.relative_to(folder) not in simulated]
    if 0 < len(added) < len(files):
        raise InputError(
            f"{key}={folder} holds a demo's simulated files beside {some((file.name for file in added), 3)}; "
            "put yours in a folder of their own, or name the files"
        )


def _simulated(run: Path) -> set[Path]:
    """The files that a demo has left in its folder ``run``; none for any other folder."""
    record = read_record(run)
    names = written_names(record) if record.get("simulated") else []
    return {run / name for name in names if name.startswith(f"{DEMO_FOLDER}/")}

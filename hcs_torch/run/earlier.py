"""Passing on the failed checks of the runs that made the input, so that a chain cannot end in a clean answer."""

from collections.abc import Iterator

from hcs_torch.errors import some
from hcs_torch.io.demo_files import DEMO_FOLDER
from hcs_torch.io.records import read_record
from hcs_torch.ledger import Check, Ledger
from hcs_torch.run.config import Files, RunConfig

CHECK = "Earlier steps"


def check_earlier_runs(config: RunConfig, files: Files, ledger: Ledger) -> None:
    """Fail a check if the input is the result of a run that failed one."""
    failed = [
        f"{run} ({', '.join(names)})"
        for run, checks in _earlier_checks(config, files)
        if (names := [check.name for check in checks if check.status == "fail"])
    ]
    if failed:
        ledger.check(
            CHECK,
            "fail",
            f"The input failed checks in {some(failed)}. Its tables were taken as they are, so this answer is no "
            "surer than that one: read those checks first.",
        )


def _earlier_checks(config: RunConfig, files: Files) -> Iterator[tuple[str, list[Check]]]:
    """Each run whose result or table is given as input, in words, with its checks."""
    if isinstance(earlier := getattr(config.input, "ledger", None), Ledger):
        yield "the result that was given", earlier.checks
    given = {path for file in files.get("input", ()) for path in (file, file.parent)}  # a table may be in parts
    for folder in sorted({path.parent for path in given}):
        record = read_record(folder)
        if any(folder / name in given for name in record.get("outputs", ()) if name != DEMO_FOLDER):
            yield f"the {record['experiment']} run {folder}", [Check(**check) for check in record.get("checks", ())]

"""The table that compares the jobs of a sweep."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from hcs_torch.command.job import Job
from hcs_torch.command.terminal import one_line
from hcs_torch.errors import InputError
from hcs_torch.io.records import SWEEP_TABLE, is_sweep_table
from hcs_torch.ledger import worst
from hcs_torch.run.lock import reserved

if TYPE_CHECKING:
    import pandas as pd

SHOWN_FIGURES, SHOWN_JOBS = 4, 30  # on the terminal


def by_table(jobs: list[Job], folder: Path) -> dict[Path, list[Job]]:
    """The jobs that each folder's table lists. The sweep's ``folder`` has them all.

    Where ``out`` varies by job, each further folder lists its own, so that no other sweep's pass for them.
    """
    listed = {folder: jobs}
    for job in jobs:
        if job.folder.name and job.folder.parent != folder:  # one that failed early has none
            listed.setdefault(job.folder.parent, []).append(job)
    return listed


@contextmanager
def sweep_tables(jobs: list[Job], folder: Path) -> Iterator[Callable[[], None]]:
    """Reserve the sweep's ``folder``, and yield a function that brings its tables up to date."""
    listed = by_table(jobs, folder)
    for place in listed:
        _require_replaceable(place / SWEEP_TABLE)
    written: dict[Path, Sequence[tuple[str, str]]] = {}

    def update() -> None:
        for place, own in listed.items():
            if (news := [(job.status, job.log) for job in own]) != written.get(place):
                with nullcontext(staging) if place == folder else reserved(place) as own_staging:
                    _write(own, own_staging)
                written[place] = news

    with reserved(folder) as staging:
        yield update


def _require_replaceable(table: Path) -> None:
    """Refuse to replace a ``table`` that no sweep wrote, or that the user has added to or saved again."""
    if not table.exists():
        return
    if not is_sweep_table(table):
        raise InputError(f"the sweep would replace {table}, which no sweep wrote; move it, or change out")
    lines = table.read_text("utf-8", "replace").splitlines(keepends=True)
    header, *rows = filter(None, csv.reader(lines))
    quoted_as_written = lines[0].startswith('"job","status"')  # a spreadsheet drops these quotes
    only_jobs = all(row[0].isdigit() and len(row) == len(header) for row in rows)
    if not (quoted_as_written and header[-1] == "log" and only_jobs):
        raise InputError(
            f"{table} changed after the sweep wrote it, so it is yours and is not replaced; "
            "move it away, or choose another out"
        )


def _write(jobs: list[Job], staging: Path) -> None:
    """Replace, in one step, the table of the sweep whose staging folder this is."""
    from hcs_torch.io.write import write_table

    try:
        write_table(_table(jobs), staging / SWEEP_TABLE)
        (staging / SWEEP_TABLE).replace(staging.parent / SWEEP_TABLE)
    finally:
        (staging / SWEEP_TABLE).unlink(missing_ok=True)


def short_form(jobs: list[Job]) -> str:
    """The table for a terminal: the keys that vary, the first figures, the worst check and the seconds."""
    table = _table(jobs)
    leading = table.columns[: table.columns.get_loc("checks")][: 2 + len(jobs[0].varied) + SHOWN_FIGURES]
    text = table[[*leading, "checks", "seconds"]].to_string(
        index=False,
        na_rep="",
        max_rows=SHOWN_JOBS,
        float_format=lambda x: f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}",
    )
    return "\n".join(map(one_line, text.splitlines()))


def _table(jobs: list[Job]) -> "pd.DataFrame":
    import pandas as pd

    first = pd.DataFrame({"job": [job.number for job in jobs], "status": [job.status for job in jobs]})
    last = pd.DataFrame(map(_ending, jobs))
    figures = pd.DataFrame([job.record.get("figures", {}) for job in jobs], dtype=float)
    figures = figures.rename(columns={name: f"{name}_figure" for name in (*first, *last)})
    keys = pd.DataFrame([job.varied for job in jobs])
    keys = keys.rename(columns={key: f"{key}_setting" for key in (*first, *figures, *last)})
    return pd.concat([first, keys, figures, last], axis=1)


def _ending(job: Job) -> dict[str, str | float]:
    """How a job went, and where to read more."""
    checks = job.record.get("checks", [])
    status = worst(check["status"] for check in checks) if checks else ""
    return {
        "checks": status,
        "worst_check": "; ".join(check["name"] for check in checks if check["status"] == status != "pass"),
        "seconds": round(sum(job.record["seconds"].values()), 2) if job.record else float("nan"),
        "device": job.record.get("device", ""),
        "error": job.error,
        "folder": str(job.folder) if job.record else "",
        "log": job.log,
    }

"""A sweep's folder as input: only the jobs of its last sweep count, and only once all have finished."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.io.records import RECORD, job_statuses, read_record
from hcs_torch.ledger import Ledger


def of_present_jobs(files: list[Path], named: Path | None, ledger: Ledger) -> list[Path]:
    """``files`` without the results that an earlier sweep has left beside the present one's.

    ``named`` is the path that the user gave for them, unless that was a glob. A job that it names is taken as it is.
    """
    statuses = cache(job_statuses)
    job_of = {folder: _job_around(folder, named, statuses) for folder in {file.parent for file in files}}
    jobs = set(filter(None, job_of.values()))
    for sweep in sorted({job.parent for job in jobs}):
        _require_finished(sweep, statuses(sweep), all_there=named is not None)
        _refuse_single_run(sweep, next(iter(statuses(sweep))), files)
    stale = {job for job in jobs if job.name not in statuses(job.parent)}
    ledger.leave_out("job folder", "left by an earlier sweep", sorted(stale))
    return [file for file in files if job_of[file.parent] not in stale] if stale else files


def _job_around(folder: Path, named: Path | None, statuses: Callable[[Path], dict[str, str]]) -> Path | None:
    """The folder of the sweep's job that ``folder`` is or lies in, unless the user has named that job."""
    asked_for = {named, *named.parents} if named else set()
    numbered = (path for path in (folder, *folder.parents) if path.name.isdigit() and path not in asked_for)
    return next((path for path in numbered if statuses(path.parent)), None)


def _require_finished(sweep: Path, statuses: dict[str, str], all_there: bool) -> None:
    """The folder of a job that has not finished is empty, or holds the results of other settings."""
    unfinished = [
        job
        for job, status in statuses.items()
        if status != "finished" or (all_there and not (sweep / job / RECORD).exists())
    ]
    if unfinished:
        raise InputError(
            f"the sweep in {sweep} has not finished job {some(unfinished)}; "
            "repeat its command, or list the folders of the jobs that you want"
        )


def _refuse_single_run(sweep: Path, first_job: str, files: list[Path]) -> None:
    """A single run and a sweep of one experiment may have been given the same ``out``; then one of them is stale."""
    single = read_record(sweep)
    if not single or single["experiment"] != read_record(sweep / first_job).get("experiment"):
        return
    outputs = {sweep / name for name in single["outputs"]}
    if any(file in outputs or file.parent in outputs for file in files):
        raise InputError(
            f"{sweep} holds both a single run and a sweep of {single['experiment']}, whose results would be mixed; "
            "name the run's table, or the jobs' folders"
        )

"""Reading what runs and sweeps say about themselves: ``run.json`` and ``sweep.csv``."""

import csv
import hashlib
import json
import re
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from hcs_torch.errors import InputError

RECORD = "run.json"
RECORD_VERSION = 1
FREE_KEYS = {"out", "overwrite", "progress", "report", "device", "block_mb"}  # of its config: these change no table
SWEEP_TABLE = "sweep.csv"
TICK_SECONDS = 2.0  # of the coarsest file systems' clocks; a file as fresh may change again and keep its times
REMEMBERED_SUMS = 1 << 17  # files: a mask for each field of some forty plates


def read_record(folder: Path) -> dict[str, Any]:
    """The ``run.json`` of a finished run, or nothing if ``folder`` has none of ours."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        version, _ = int(record["format_version"]), record["experiment"]
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}
    if version > RECORD_VERSION:
        raise InputError(f"{folder} was written by a newer hcs_torch; upgrade, or choose another folder")
    return record


def written_names(record: dict[str, Any]) -> list[str]:
    """What a run wrote, relative to its folder: each file, or only the top names where it holds no checksums."""
    return list(record.get("checksums") or record["outputs"])


def is_sweep_table(path: Path) -> bool:
    """Whether ``path`` is the table that compares a sweep's jobs: no input, and nobody's own file."""
    if path.name != SWEEP_TABLE or not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(re.match(rb"\W*job\W+status\W", stream.read(32)))


def job_statuses(folder: Path) -> dict[str, str]:
    """The status of each job of the last sweep in ``folder``, by its number; nothing if there was no sweep."""
    if not is_sweep_table(folder / SWEEP_TABLE):
        return {}
    with (folder / SWEEP_TABLE).open(encoding="utf-8", errors="replace", newline="") as table:
        # A spreadsheet may have saved it again, with its own separator.
        separator = next((mark for mark in table.readline() if mark in ",;\t"), ",")
        return {row[0]: row[1] for row in csv.reader(table, delimiter=separator) if row[1:] and row[0].isdigit()}


def checksum(path: Path) -> str:
    """The SHA-256 of a file. It is read once while it stays as it is: jobs share inputs, and outputs are large."""
    status = path.stat()
    if time.time() - max(status.st_mtime, status.st_ctime) < TICK_SECONDS:
        return _sha256(path)
    return _remembered_sha256(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(REMEMBERED_SUMS)
def _remembered_sha256(path: Path, state: tuple[int, ...]) -> str:
    return _sha256(path)


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

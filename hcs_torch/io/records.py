"""Reading what runs and sweeps say about themselves: ``run.json`` and ``sweep.csv``."""

import csv
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from hcs_torch.errors import InputError

RECORD = "run.json"
RECORD_VERSION = 1
FREE_KEYS = {"out", "overwrite", "progress", "report", "device", "block_mb"}  # of its config: these change no table
SWEEP_TABLE = "sweep.csv"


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
    """The SHA-256 of a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

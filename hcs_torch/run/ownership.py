"""Which files in an output folder are still a run's own, and which are the user's.

A file is the user's if no run wrote it, or if it has changed since. Neither kind is ever replaced.
"""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

from hcs_torch.errors import InputError, some
from hcs_torch.io.records import RECORD, checksum

# A stored record without checksums names only the top of a folder. Such a run put these files in each.
UNLISTED_FILES = {"cells.parquet": "part-*.parquet", "pictures": "part-*.arrow", "masks": "*/*_f*_masks.tif"}
COPY_SECONDS = 1.0  # by which an untouched file may be newer than its record, in a folder that was copied
CLOCK_SECONDS = 60.0  # by which a file server's clock may lag behind that of the run


def checksums(folder: Path, outputs: list[str]) -> dict[str, str]:
    """The SHA-256 of every file among ``outputs``, and in those that are folders, by its path in ``folder``."""
    tops = [folder / name for name in outputs]
    files = [path for top in tops for path in (top, *sorted(top.rglob("*"))) if path.is_file()]
    with ThreadPoolExecutor() as pool:
        sums = list(pool.map(checksum, files))
    return {path.relative_to(folder).as_posix(): digest for path, digest in zip(files, sums, strict=True)}


def replaceable(out: Path, record: dict[str, Any]) -> list[str]:
    """The files of the run of ``record`` that are still in ``out``. If the user has changed one, it is refused."""
    if "checksums" in record:
        present = [name for name in record["checksums"] if (out / name).is_file()]
        found = checksums(out, present)
        changed = [name for name in present if found[name] != record["checksums"][name]]
    else:
        present, changed = _by_time(out, record)
    if changed:
        raise InputError(
            f"{some(changed)} in {out} changed after the run wrote it, so it is yours and is not replaced; "
            "move it away, or choose another out"
        )
    return present


def _by_time(out: Path, record: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The files that a run without checksums wrote, and those that are newer than its record.

    A file inside one of its folders that is not of the run's time may have been put there, so it is only left alone.
    """
    outputs = record["outputs"]
    finished = (out / RECORD).stat().st_mtime + COPY_SECONDS
    started = datetime.fromisoformat(record["started"]).timestamp() - CLOCK_SECONDS
    if started > finished:  # an archive has set the files' times
        started = 0
    files = [name for name in outputs if (out / name).is_file()]
    changed = [name for name in files if (out / name).stat().st_mtime > finished]
    for name in UNLISTED_FILES.keys() & outputs:
        inside = sorted((out / name).glob(UNLISTED_FILES[name]))
        files += [path.relative_to(out).as_posix() for path in inside if started <= path.stat().st_mtime <= finished]
    return files, changed

"""One run at a time in an output folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hcs_torch.errors import InputError

if TYPE_CHECKING:
    from filelock import BaseFileLock

STAGING = ".unfinished"
LOCK = "lock"
MARKER = "marker"  # stands in for the lock on a file system that has none
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre without `flock`; NFS without its lock service


@contextmanager
def reserved(out: Path) -> Iterator[Path]:
    """Yield the staging folder of ``out``, which nobody else can have meanwhile. What is left empty is removed."""
    if out.exists() and not out.is_dir():
        raise InputError(f"out={out} is a file; name a folder")
    staging = out / STAGING
    made = [staging, *(folder for folder in (out, *out.parents) if not folder.exists())]
    staging.mkdir(parents=True, exist_ok=True)
    lock = _acquire(staging)
    try:
        yield staging
    finally:
        (staging / LOCK).unlink(missing_ok=True)  # while it is held, or it might be the next run's
        lock.release()
        for folder in made:
            with suppress(OSError):  # it holds something
                folder.rmdir()


def _acquire(staging: Path) -> "BaseFileLock":
    """The system's lock, which ends with its process. Failing that a marker, which a kill may leave behind."""
    from filelock import FileLock, SoftFileLock, Timeout  # slow to import, and a refusal should come at once

    out = staging.parent
    try:
        lock: BaseFileLock = FileLock(staging / LOCK, timeout=0, fallback_to_soft=False)
        lock.acquire()
        return lock
    except Timeout:
        raise InputError(f"another run is writing to {out}; wait for it, or choose another out") from None
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
    try:
        lock = SoftFileLock(staging / MARKER, timeout=0)
        lock.acquire()
        return lock
    except Timeout:
        raise InputError(
            f"another run is writing to {out}, or one was killed there: its file system has no locks (flock) to tell "
            f"which. If none is running, delete {staging / MARKER}; or ask for Lustre's option flock or NFS's locks"
        ) from None

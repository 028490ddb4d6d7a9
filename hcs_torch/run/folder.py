"""The output folder: results appear in it whole or not at all, and never in place of somebody else's."""

import itertools
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.io.records import RECORD, read_record, written_names
from hcs_torch.run.lock import LOCK, MARKER, STAGING, reserved
from hcs_torch.run.ownership import replaceable

JOB = "job"  # in the staging folder of a run that can be carried on: what names its settings and inputs
PARTS = "parts"  # beside it: that run's finished pieces of work, which are no results
EARLIER = "earlier"  # in the staging folder: the results that are being replaced, until the new ones are all in place


def new_dated_folder(experiment: str) -> Path:
    """Make a folder under results/ that no other run has, even one started in the same second."""
    name = f"{experiment}-{time.strftime('%Y-%m-%d_%H-%M-%S')}"
    Path("results").mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        folder = Path("results", name if attempt == 1 else f"{name}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


@contextmanager
def staged(
    out: Path | None, experiment: str, overwrite: bool, inputs: Collection[Path], job: str | None = None
) -> Iterator[Path]:
    """Yield a folder inside ``out`` to write into; the outputs that its ``run.json`` lists then move up.

    With a ``job``, a block that has put something in :data:`PARTS` and then fails leaves the folder as it is,
    for the next one of the same job.
    """
    made = [] if out or Path("results").exists() else [Path("results")]
    if out is None:
        out = new_dated_folder(experiment)
        made.insert(0, out)
    try:
        with reserved(out) as staging:
            try:
                _recover(staging)
                _earlier_files(out, experiment, overwrite)  # a refusal should come before the work
                _begin(staging, job, overwrite)
                yield staging
                _publish(staging, _earlier_files(out, experiment, overwrite=True), inputs)  # and see what changed since
            finally:
                _recover(staging)
                if not _unfinished(staging):
                    _clear(staging)
    finally:
        for folder in made:
            with suppress(OSError):  # it holds results
                folder.rmdir()


def _earlier_files(out: Path, experiment: str, overwrite: bool) -> list[str]:
    """Refuse a folder that may not be written to; else name the files of the run that this one replaces."""
    present = sorted(path.name for path in out.iterdir() if path.name != STAGING)
    if present and not overwrite:
        raise InputError(f"out={out} already holds {some(present, 3)}; choose a new folder, or set overwrite=true")
    record = read_record(out)
    if record.get("experiment", experiment) != experiment:
        raise InputError(f"out={out} holds the results of {record['experiment']}; choose another folder")
    return [RECORD, *replaceable(out, record)] if record else []


def _begin(staging: Path, job: str | None, overwrite: bool) -> None:
    """Keep what an unfinished run of this ``job`` has done, and clear away whatever else a kill has left."""
    if _unfinished(staging):
        if (staging / JOB).read_text() == job:
            return
        if not overwrite:
            raise InputError(
                f"out={staging.parent} holds an unfinished run with other settings or files, or of another version; "
                "repeat its command, with the version that began it, or set overwrite=true to begin again"
            )
    _clear(staging)
    if job:
        (staging / JOB).write_text(job)


def _publish(staging: Path, earlier: list[str], inputs: Collection[Path]) -> None:
    """Only by renaming files. The old record goes first and the new one comes last, so a folder with one is whole."""
    out, written = staging.parent, [*written_names(read_record(staging)), RECORD]
    _refuse_losses(out, written, earlier, inputs)
    (staging / EARLIER).mkdir()
    for name in earlier:
        _move(name, out, staging / EARLIER)
    for name in written:
        _move(name, staging, out)


def _refuse_losses(out: Path, written: list[str], earlier: list[str], inputs: Collection[Path]) -> None:
    """Refuse to put the files ``written`` in place of an input, or of any file but the ``earlier`` run's."""
    in_the_way = [name for name in written if os.path.lexists(out / name)]
    if taken := {(out / name).resolve() for name in (*in_the_way, *earlier)}:
        replaced_input = next((path for path in map(Path.resolve, inputs) if path in taken), None)
        if replaced_input:
            raise InputError(f"the results would replace {replaced_input}, which is an input; change out")
    if foreign := sorted(set(in_the_way) - set(earlier)):
        raise InputError(
            f"the results would replace {some(foreign)} in {out}, which no run wrote; move it, or change out"
        )


def _move(name: str, source: Path, target: Path) -> None:
    """Move the file ``name`` between two folders, with the subfolders that it alone needs."""
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)
    for subfolder in Path(name).parents[:-1]:
        with suppress(OSError):  # it holds more
            (source / subfolder).rmdir()


def _recover(staging: Path) -> None:
    """End a publishing: undo one that was cut short, or drop what a whole one replaced. A kill may cut this too."""
    out, aside = staging.parent, staging / EARLIER
    if not aside.exists():
        return
    if record := read_record(staging):
        for name in written_names(record):
            if not (staging / name).exists() and (out / name).exists():
                _move(name, out, staging)
        put_aside = [path.relative_to(aside).as_posix() for path in aside.rglob("*") if not path.is_dir()]
        for name in sorted(put_aside, key=lambda name: name == RECORD):
            _move(name, aside, out)
    else:
        (staging / JOB).unlink(missing_ok=True)
    shutil.rmtree(aside)


def _unfinished(staging: Path) -> bool:
    return (staging / JOB).exists() and any(staging.glob(f"{PARTS}/*"))


def _clear(staging: Path) -> None:
    (staging / JOB).unlink(missing_ok=True)  # first, so that half of the parts never pass for an unfinished run
    for path in staging.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name not in (LOCK, MARKER):
            path.unlink()

"""What ``run.json`` says of a run's settings and inputs, and so whether two runs are the same."""

import hashlib
import json
import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from hcs_torch import version
from hcs_torch.io.records import FREE_KEYS, checksum, written_names
from hcs_torch.run.config import Files, RunConfig, in_memory

PACKAGES = ("torch", "triton", "torchmetrics", "numpy", "scipy", "scikit-learn", "pandas", "pyarrow", "hydra-core")

Record = dict[str, Any]


def settings(config: RunConfig) -> Record:
    """Every setting, as JSON holds it."""
    return {key.name: _plain(getattr(config, key.name)) for key in fields(config)}


def inputs(config: RunConfig, files: Files) -> list[Record]:
    """A checksum of each file; for many, one of their names, sizes and times."""
    bulk = config.bulk(files)
    single = [(key, path) for key, found in files.items() if key not in bulk for path in found]
    listings = [_listing(key, paths) for key, paths in bulk.items()]
    return [*listings, *({"key": key, "path": str(path), "sha256": checksum(path)} for key, path in single)]


def versions() -> dict[str, str]:
    """Of Python, and of the packages that may bear on a result."""
    from importlib import metadata

    found = {"python": platform.python_version(), "hcs_torch": version.__version__}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def job(config: RunConfig, read: list[Record]) -> str:
    """A name for these settings and :func:`inputs`: runs of one name give the same tables."""
    frames = {key: value.to_csv() for key, value in vars(config).items() if hasattr(value, "to_csv")}
    return _name(config.NAME, versions(), settings(config) | frames, read)


def is_same_job(config: RunConfig, read: list[Record], record: Record) -> bool:
    """Whether the finished run of ``record`` made all that ``config`` asks for."""
    name = _name(record["experiment"], record["versions"], record["config"], record["inputs"])
    return name == job(config, read) and record["config"]["report"] >= config.report


def is_whole(folder: Path, record: Record) -> bool:
    """Whether ``folder`` still holds every file of the run of ``record``."""
    return all((folder / name).exists() for name in written_names(record))


def _name(experiment: str, packages: dict[str, str], chosen: Record, read: list[Record]) -> str:
    identity = [experiment, packages["hcs_torch"], {key: chosen[key] for key in chosen.keys() - FREE_KEYS}, read]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def _listing(key: str, paths: list[Path]) -> Record:
    digest, total = hashlib.sha256(), 0
    for path in paths:
        with suppress(OSError):  # a table may list files that are not there
            status = path.stat()
            digest.update(os.fsencode(f"{path.name}\0{status.st_size}\0{status.st_mtime_ns}\0"))
            total += status.st_size
    return {
        "key": key,
        "path": str(paths[0]),
        "files": len(paths),
        "bytes": total,
        "listing_sha256": digest.hexdigest(),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return f"a {type(value).__name__}" if in_memory(value) else [_plain(item) for item in value]

"""The output folders of ``images`` as another experiment's input."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hcs_torch.errors import InputError, some
from hcs_torch.io.records import FREE_KEYS, read_record

CELLS = "cells.parquet"  # a file, or a folder of them
# What may differ between the shards of one run: it changes no measurement, or says only where files lie.
FREE_BETWEEN_SHARDS = {*FREE_KEYS, "shard", "save_masks", "vignettes", "input", "layout", "masks", "segmentation_model"}

Runs = dict[Path, dict[str, Any]]


def own_tables(paths: Sequence[Path], name: str) -> list[Path]:
    """``paths``, with those from a whole ``images`` folder replaced by its table ``name``. Shards must all be there.

    Shards come in their order, so that the rows are those of one whole run.
    """
    inside: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        for folder in {path.parent, path.parent.parent}:
            inside[folder].append(path)
    runs = {
        folder: record for folder in sorted(inside) if (record := read_record(folder)).get("experiment") == "images"
    }
    _refuse_twins(runs)
    _refuse_gaps(runs)
    found = [path for path in paths if not runs.keys() & {path.parent, path.parent.parent}]
    for folder in sorted(runs, key=lambda folder: runs[folder]["config"]["shard"]):
        whole_folder = any(folder / CELLS in (path, path.parent) for path in inside[folder])
        if runs[folder].get("figures", {}).get("wells", True):  # a shard may have been able to use none
            found += _files_of(folder, runs[folder], name) if whole_folder else inside[folder]
    if runs and not found:
        raise InputError(f"images measured no well in {next(iter(runs))}; its report says why")
    return found


def _files_of(folder: Path, record: dict[str, Any], name: str) -> list[Path]:
    """A run's table ``name``: a file, or the parts that the run wrote into a folder of that name."""
    if not (folder / name).is_dir():
        return [folder / name]
    if "checksums" in record:
        return [folder / part for part in record["checksums"] if part.startswith(f"{name}/")]
    return sorted((folder / name).glob("*.parquet"))


def _refuse_twins(runs: Runs) -> None:
    seen: dict[str, list[tuple[Path, int, int]]] = defaultdict(list)
    for folder, record in runs.items():
        listed = [entry for entry in record["inputs"] if "listing_sha256" in entry]
        listings = [entry["listing_sha256"] for entry in listed if entry["key"] != "masks"]
        images = json.dumps(listings or record["inputs"] or record["seed"])
        shard, shards = record["config"]["shard"], record["config"]["shards"]
        for other, its_shard, its_shards in seen[images]:
            if shard == its_shard or shards != its_shards:
                raise InputError(f"{other} and {folder} hold the same images, whose cells would count twice; give one")
        seen[images].append((folder, shard, shards))


def _refuse_gaps(runs: Runs) -> None:
    """Sizes stand for the images here, not times: each node may have worked on a copy of its own."""
    alike: dict[tuple[int, str], list[Path]] = defaultdict(list)
    for folder, record in runs.items():
        settings = {key: value for key, value in record["config"].items() if key not in FREE_BETWEEN_SHARDS}
        inputs = [entry.get("sha256") or [entry["files"], entry["bytes"]] for entry in record["inputs"]]
        name = json.dumps([settings, inputs, record["versions"]["hcs_torch"]], sort_keys=True)
        alike[settings["shards"], name].append(folder)
    for (shards, _), folders in alike.items():
        present = Counter(runs[folder]["config"]["shard"] for folder in folders)
        if missing := [shard for shard in range(shards) if present[shard] < max(present.values())]:
            raise InputError(
                f"the input lacks shard {some(missing)} of {shards} to go with {folders[0]}; "
                "run it with the same settings, files and version, and give every shard's folder"
            )

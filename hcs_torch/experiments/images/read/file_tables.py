"""Tables of image files: CellProfiler's LoadData, or a row a file."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote, urlparse

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.read.image_names import GROUPS
from hcs_torch.experiments.images.read.rows import ABOUT, Row, opened
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import WELL_NAMES, candidates, find_well_columns, plain
from hcs_torch.tables.values import as_text, plain_number

NO_IMAGES = (".npy", ".mat")  # CellProfiler's illumination functions
NAMED = ("plate", "channel")  # what a table calls by words, which people type in either case
PLANE_HEADERS = {"channel": ("channel",), "z": ("z", "plane", "planeid", "zstep"), "time": ("t",)}


def listed_rows(table: pd.DataFrame, folder: Path, where: str, planes: str, ledger: Ledger) -> Iterator[Row]:
    """The planes that ``table`` lists. Its relative paths start at ``folder``."""
    table = table.apply(as_text).rename(columns=lambda name: re.sub(r"(?i)^Image_", "", str(name)))
    table = table.loc[:, table.ne("").any()]
    placing, about = _well_columns(table)
    table = table.assign(**{name: _spelled_alike(table[name]) for key, name in placing.items() if key in NAMED})
    files = _file_columns(table, where, ledger)
    folders = {channel: _beside(table, "PathName", channel) for channel in files}
    picks = _picks(table, list(files), where)
    for at, record in enumerate(table.to_dict("records")):
        row: Row = {key: record[name] for key, name in placing.items()} | {ABOUT + name: record[name] for name in about}
        row["home"] = str(folder.absolute())
        if not row.keys() & {"field", "channel", "z"}:
            row["field"] = at + 1
        for channel, file in ((channel, record[name]) for channel, name in files.items() if record[name]):
            if "well" in row and not (row["well"] or row.get("row")):
                raise InputError(f"{where} gives no well for {file}; fill in {placing['well']}")
            plane = row | {"path": str(_locate(file, folders[channel][at], folder, where))}
            plane |= {"channel": channel} if channel else {}
            yield from [plane | picks[channel][at]] if picks else opened(plane, planes)


def _spelled_alike(names: pd.Series) -> pd.Series:
    """``names`` that differ only in case or in the letters' width take their first spelling.

    >>> _spelled_alike(pd.Series(["DNA", "GFP", "dna"])).tolist()
    ['DNA', 'GFP', 'DNA']
    """
    return names.groupby(names.str.normalize("NFKC").str.casefold()).transform("first")


def _well_columns(table: pd.DataFrame) -> tuple[dict[str, str], list[str]]:
    """The column for each of plate, well, field and so on, and those that say what is in a well."""
    roles = find_well_columns(table.columns, {})
    placing = {key: names[0] for key, names in roles.items() if key in GROUPS}
    for key, usual in PLANE_HEADERS.items():
        if names := candidates(table.columns, usual):
            placing.setdefault(key, names[0])
    if placing.get("field") == placing.get("z"):
        placing.pop("field", None)
    taken = {*placing.values(), *roles.get("plate", ()), *roles.get("well", ())}
    free = [name for name in table if name not in taken]
    return placing, [name for name in free if plain(name) in WELL_NAMES or name.lower().startswith("metadata")]


def _file_columns(table: pd.DataFrame, where: str, ledger: Ledger) -> dict[str, str]:
    """The column of each channel's files; that of a table with a row a file has no channel."""
    files = {match[1]: name for name in table if (match := re.fullmatch(r"(?i:File ?Name|URL)[_ ](.+)", name))}
    if files:
        functions = [
            channel for channel, name in files.items() if table[name].str.lower().str.endswith(NO_IMAGES).any()
        ]
        ledger.leave_out("channel", "an illumination function, not an image", functions)
        return {channel: name for channel, name in files.items() if channel not in functions}
    if paths := candidates(table.columns, ("path", "file", "filename")):
        return {"": paths[0]}
    raise InputError(f"{where} lists no images (found: {some(table.columns)}); it needs FileName_CHANNEL or path")


def _beside(table: pd.DataFrame, kind: str, channel: str) -> list[str]:
    """The column such as PathName_DNA, or empty cells."""
    name = {plain(name): name for name in table}.get(plain(f"{kind}_{channel}"))
    return table[name].tolist() if name else [""] * len(table)


def _picks(table: pd.DataFrame, channels: list[str], where: str) -> dict[str, list[dict[str, int]]]:
    """Each channel's series and frame in each row. CellProfiler also writes zeros for whole files: those pick none."""
    picks: dict[str, list[dict[str, int]]] = {channel: [{} for _ in table.index] for channel in channels}
    for channel, rows in picks.items():
        for kind in ("series", "frame"):
            for row, text in zip(rows, map(plain_number, _beside(table, kind, channel)), strict=True):
                if text and not text.isdigit():
                    raise InputError(f"{where} has {text!r} as a Series or Frame; give whole numbers from 0")
                row.update({kind: int(text)} if text else {})
    return picks if any(any(row.values()) for rows in picks.values() for row in rows) else {}


def _locate(name: str, inside: str, folder: Path, where: str) -> Path:
    """Relative paths start at the table. A table from another machine finds its files beside itself."""
    if re.match(r"[a-z0-9]{2,}://", name) and not name.startswith("file:"):
        raise InputError(
            f"{where} names {name}, which is not on this machine; download the images and list their paths"
        )
    name, inside = (unquote(urlparse(text).path) if text.startswith("file:") else text for text in (name, inside))
    path = folder / inside.replace("\\", "/") / name.replace("\\", "/")
    tries = (path, Path(inside, name), folder / PureWindowsPath(inside).name / path.name, folder / path.name)
    return next((one for one in tries if one.exists()), path)


def listed_layout(planes: pd.DataFrame) -> pd.DataFrame | None:
    """What a table of files says of its wells: the columns that have one value a well. None if there are none."""
    said = planes[[name for name in planes if name.startswith(ABOUT)]]
    wells = said.mask(said == "").groupby([planes["plate"], planes["well"]], sort=False)  # one row of a well may say it
    kept = [name for name in said if wells[name].nunique().max() == 1]
    return (
        wells[kept].first().fillna("").reset_index().rename(columns=lambda x: x.removeprefix(ABOUT)) if kept else None
    )

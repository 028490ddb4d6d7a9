"""From a microscope's folder, or a table of files, to a table with a row for each plane of each field."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.read import image_names as naming
from hcs_torch.experiments.images.read.companion import COMPANION, companion_rows
from hcs_torch.experiments.images.read.file_tables import listed_rows
from hcs_torch.experiments.images.read.ngff import store_fields
from hcs_torch.experiments.images.read.numbered import with_numbers_read
from hcs_torch.experiments.images.read.pixels import Series, describe
from hcs_torch.experiments.images.read.rows import ABOUT, FIELD, INSIDE, Row, names_well, opened, planes_of
from hcs_torch.io.files import TABLE_SUFFIXES, ending
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.io.walk import is_store
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import WELL_NAMES
from hcs_torch.tables.values import as_text, plain_number
from hcs_torch.tables.wells import positions, split_wells, well_names

NATIVE = (".c01", ".dib")  # Cellomics' own formats
_TEXT = (*naming.GROUPS, "action", "name", "path", "home")


def list_planes(
    source: Sequence[Path] | pd.DataFrame, pattern: str | None, planes: str, channels: Sequence[str], ledger: Ledger
) -> pd.DataFrame:
    """A row a plane, with :data:`FIELD`, channel, name, path and its place in the file. Missing files have rows too.

    ``channels`` are the names that the user gave, which may be all that tells loose files apart.
    """
    if isinstance(source, pd.DataFrame):
        rows = list(listed_rows(source, Path(), "input", planes, ledger))
    else:
        rows = _from_files(source, pattern, planes, channels, ledger)
    if not rows:
        raise InputError("input holds no images of fields; name the folder of TIFF or PNG files")
    table = _name_plates(_part_actions(_place_wells(_as_table(rows)), ledger), ledger)
    stacked = table["z"].ne("").groupby([table[key] for key in (*FIELD, "channel")]).transform("any")
    ledger.leave_out("file", "a projection beside its planes", table["path"][stacked & (table["z"] == "")])
    table = table[~stacked | (table["z"] != "")]
    _require_distinct(table)
    return table.reset_index(drop=True)


def _from_files(
    paths: Sequence[Path], pattern: str | None, planes: str, channels: Sequence[str], ledger: Ledger
) -> list[Row]:
    tables, stores = [path for path in paths if ending(path) in TABLE_SUFFIXES], [*filter(is_store, paths)]
    rows = _from_companions(paths)
    known = {*map(os.path.normpath, [*tables, *stores, *(row["path"] for row in rows)])}
    rows += _named([path for path in paths if os.path.normpath(path) not in known], pattern, planes, channels, ledger)
    for path in tables:
        frame = read_table(read_sheets(path, ledger)[0], ledger, known=WELL_NAMES).frame
        rows += listed_rows(frame, path.parent, str(path), planes, ledger)
    return rows + [row for store in stores for row in _from_store(store)]


def _from_store(store: Path) -> Iterator[Row]:
    for field in store_fields(store):
        home = store if "plate" in field.place else naming.home(store.parent.absolute())
        place = field.place | {"path": str(field.path), "home": str(home.absolute())}
        yield from planes_of(place, Series(field.channels, field.times))


def _from_companions(paths: Sequence[Path]) -> list[Row]:
    """All that the companions among ``paths`` list, and what those beside them say of the other files."""
    named = [path for path in paths if path.name.lower().endswith(COMPANION)]
    folders = dict.fromkeys(path.parent for path in paths if ".ome." in path.name.lower())
    beside = [path for folder in folders for path in sorted(folder.glob(f"[!.]*{COMPANION}")) if path not in named]
    given = set(map(os.path.normpath, paths)) if beside else set()
    rows = [row for path in named for row in companion_rows(path)]
    return rows + [row for path in beside for row in companion_rows(path) if os.path.normpath(row["path"]) in given]


def _named(paths: list[Path], pattern: str | None, planes: str, channels: Sequence[str], ledger: Ledger) -> list[Row]:
    """The planes of files that are known by their names, and by the microscope's index."""
    indexed, images = _indexed(paths), _of_fields(paths, ledger)
    there = {path.name for path in images}
    images += [Path(path) for path in indexed if Path(path).name not in there]
    parsed = _parsed(images, pattern, channels)
    ledger.leave_out("file", "its name does not fit the others'", [path for path in images if path not in parsed])
    home = cache(lambda folder: str(naming.home(folder.absolute())))
    files = [
        {**parts, **indexed.get(os.path.normpath(path), {}), "path": str(path), "home": home(path.parent)}
        for path, parts in parsed.items()
    ]
    rows = [row for file in with_numbers_read(files, planes, ledger) for row in opened(file, planes)]
    if len(images) > 1 and not pattern and not any(map(names_well, rows)):
        ledger.note("The file names give no wells, so each image is its own plate; set pattern to group them.")
    return rows


def _indexed(paths: list[Path]) -> dict[str, Row]:
    """What the indexes among ``paths`` say of each file."""
    rows = [row for path in paths if naming.INDEX.fullmatch(path.name) for row in naming.read_index(path)]
    return {os.path.normpath(row["path"]): {key: value for key, value in row.items() if value} for row in rows}


def _of_fields(paths: list[Path], ledger: Ledger) -> list[Path]:
    """Those of ``paths`` that may show a field."""
    if native := [path for path in paths if path.suffix.lower() in NATIVE]:
        if len(native) == len(paths):
            raise InputError(f"{native[0]} is in Cellomics' own format; export the images as TIFF")
        ledger.leave_out("file", "in Cellomics' own format", native)
    images = [path for path in paths if path.suffix.lower() not in (".xml", ".mlf", ".ome", *NATIVE)]
    others = naming.of_no_field(images)
    ledger.leave_out("file", "a thumbnail, mask or shading reference", sorted(others))
    return [path for path in images if path not in others]


def _parsed(images: list[Path], pattern: str | None, channels: Sequence[str]) -> dict[Path, dict[str, str]]:
    """The parts of each name that fits. Where none names a well, all are loose images."""
    compiled = naming.compile_pattern(pattern) if pattern else None
    strays = set() if pattern else naming.among_a_vendors(images)
    parsed = {path: parts for path in images if path not in strays and (parts := naming.parse_name(path, compiled))}
    if images and pattern and not parsed:
        raise InputError(f"pattern={pattern} fits none of the files ({some(map(str, images), 2)}); correct it")
    return parsed or {path: _loose(path, channels) for path in images}


def _loose(path: Path, channels: Sequence[str]) -> dict[str, str]:
    stem = naming.image_stem(path)
    found = [name for name in channels if not name.isdigit() and name.casefold() in stem.casefold()]
    if len(found) != 1 or len(describe(path, "auto")[0].channels) > 1:
        return {"plate": stem}
    return {"plate": re.sub(re.escape(found[0]), "", stem, flags=re.IGNORECASE).strip("_- "), "channel": found[0]}


def _as_table(rows: list[Row]) -> pd.DataFrame:
    """Every column, with numbers in one spelling and defaults where nothing is said."""
    table = pd.DataFrame(rows)
    texts = [*_TEXT, *(name for name in table if name.startswith(ABOUT))]
    table = table.reindex(columns=[*texts, *INSIDE]).fillna(INSIDE).astype(dict.fromkeys(INSIDE, int))
    table = table.assign(**{name: as_text(table[name]) for name in texts})
    for name, default in {"field": "1", "channel": "1", "z": "", "time": ""}.items():
        table[name] = table[name].map({text: plain_number(text) or default for text in table[name].unique()})
    return table.assign(time="") if table["time"].nunique() == 1 else table


def _part_actions(table: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """A channel that a later action of Yokogawa's takes again has another exposure or height, and stays apart."""
    if table["action"].nunique() < 2:
        return table
    by_channel = table.groupby(["home", *FIELD, "channel"])["action"]
    again = table["action"] != by_channel.transform("min")
    again = pd.MultiIndex.from_frame(pairs := table[["channel", "action"]]).isin([*map(tuple, pairs[again].to_numpy())])
    table.loc[again, "channel"] += "_A" + table.loc[again, "action"].map(plain_number)
    if again.any():
        repeated = some(table.loc[again, "channel"].unique())
        ledger.note(f"A channel that was taken again in a later action is measured as one of its own: {repeated}.")
    return table


def _require_distinct(table: pd.DataFrame) -> None:
    if len(twice := table[table.duplicated([*FIELD, "channel", "z"], keep=False)]):
        raise InputError(
            f"several files are the same plate, well, field and channel: {some(twice['path'], 2)}; "
            "give one of them, or set pattern to tell them apart"
        )
    if len(again := table[table.duplicated(["path", *INSIDE])]):
        raise InputError(
            f"{again['path'].iloc[0]} stands for several fields or channels; correct the table's paths, "
            "or give each plane of the file in a column Frame_CHANNEL"
        )


def _place_wells(table: pd.DataFrame) -> pd.DataFrame:
    given = table["well"].where(table["well"].ne("") | table["row"].ne(""), "A01")
    rows, columns = split_wells(given)
    row, column = positions(rows.where(rows != "", table["row"]), columns.where(rows != "", table["column"]))
    if not row.all():
        raise InputError(f"{table['path'][row == 0].iloc[0]} names a well that is on no plate; set pattern")
    return table.assign(well=well_names(row, column))


def _name_plates(table: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """A plate without a name takes its folder's. Folders that repeat a plate's fields hold different plates."""
    folders = {home: Path(home).name or "plate" for home in table["home"].unique()}
    table["plate"] = table["plate"].where(table["plate"] != "", table["home"].map(folders))
    keys = [*FIELD, "channel", "z"]
    repeated = table.drop_duplicates([*keys, "home"]).duplicated(keys).reindex(table.index, fill_value=False)
    for plate in table["plate"][repeated].unique():
        rows = table["plate"] == plate
        root = os.path.commonpath(list(table["home"][rows].unique()))
        table.loc[rows, "plate"] = [
            Path(os.path.relpath(x, root)).as_posix().strip(".") or plate for x in table["home"][rows]
        ]
        ledger.note(f"Several folders hold a plate {plate!r}; each is named by its folder.")
    return table

"""From a microscope's folder, or a table of files, to a table with a row for each plane of each field."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote, urlparse

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.read import image_names as naming
from hcs_torch.experiments.images.read.pixels import describe
from hcs_torch.io.files import TABLE_SUFFIXES, ending
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import WELL_NAMES, candidates, find_well_columns, plain
from hcs_torch.tables.values import as_text, plain_number
from hcs_torch.tables.wells import positions, split_wells, well_names

FIELD = ["plate", "time", "well", "field"]
MASK_ENDING = re.compile(r"(?i)[-_.](cp_masks|masks?|labels?|seg|stardist)$")
_TEXT = (*naming.GROUPS, "name", "path", "home")
INSIDE = {"series": 0, "plane": -1, "moment": 0, "frame": -1}  # where in its file a row lies, as read_plane takes it
ABOUT = "about "  # before the name of a column in which a table of files says what is in the wells
NO_IMAGES = (".npy", ".mat")  # CellProfiler's illumination functions

Row = dict[str, Any]


def list_planes(
    source: Sequence[Path] | pd.DataFrame, pattern: str | None, planes: str, channels: Sequence[str], ledger: Ledger
) -> pd.DataFrame:
    """A row a plane, with :data:`FIELD`, channel, name, path and its place in the file. Missing files have rows too.

    ``channels`` are the names that the user gave, which may be all that tells loose files apart.
    """
    if isinstance(source, pd.DataFrame):
        rows = list(_listed(source, Path(), "input", planes, ledger))
    else:
        tables = [path for path in source if ending(path) in TABLE_SUFFIXES]
        rows = _named([path for path in source if not tables or path not in tables], pattern, planes, channels, ledger)
        for path in tables:
            frame = read_table(read_sheets(path, ledger)[0], ledger, known=WELL_NAMES).frame
            rows += _listed(frame, path.parent, str(path), planes, ledger)
    if not rows:
        raise InputError("input holds no images of fields; name the folder of TIFF or PNG files")
    table = pd.DataFrame(rows)
    texts = [*_TEXT, *(name for name in table if name.startswith(ABOUT))]
    table = table.reindex(columns=[*texts, *INSIDE]).fillna(INSIDE).astype(dict.fromkeys(INSIDE, int))
    table = table.assign(**{name: as_text(table[name]) for name in texts})
    for name, default in {"field": "1", "channel": "1", "z": "", "time": ""}.items():
        table[name] = table[name].map({text: plain_number(text) or default for text in table[name].unique()})
    if table["time"].nunique() == 1:
        table["time"] = ""
    table = _name_plates(_place_wells(table), ledger)
    stacked = table["z"].ne("").groupby([table[key] for key in (*FIELD, "channel")]).transform("any")
    ledger.leave_out("file", "a projection beside its planes", table["path"][stacked & (table["z"] == "")])
    table = table[~stacked | (table["z"] != "")]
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
    return table.reset_index(drop=True)


def _named(paths: list[Path], pattern: str | None, planes: str, channels: Sequence[str], ledger: Ledger) -> list[Row]:
    if native := [path for path in paths if path.suffix.lower() in (".c01", ".dib")]:
        if len(native) == len(paths):
            raise InputError(f"{native[0]} is in Cellomics' own format; export the images as TIFF")
        ledger.leave_out("file", "in Cellomics' own format", native)
    indexes = [path for path in paths if naming.INDEX.fullmatch(path.name)]
    said = {os.path.normpath(row["path"]): row for path in indexes for row in naming.read_index(path)}
    images = [path for path in paths if path.suffix.lower() not in (".xml", ".mlf", ".c01", ".dib")]
    others = {path for path in images if naming.NO_FIELD.search(path.name) and not _names_a_well(path)}
    others |= {path for path in images if MASK_ENDING.search(naming.image_stem(path))}
    ledger.leave_out("file", "a thumbnail, mask or shading reference", sorted(others))
    images = [path for path in images if path not in others]
    there = {path.name for path in images}
    images += [Path(path) for path in said if Path(path).name not in there]

    compiled = naming.compile_pattern(pattern) if pattern else None
    parsed = {path: naming.parse_name(path, compiled) for path in images}
    if not any(parsed.values()):
        if pattern:
            raise InputError(f"pattern={pattern} fits none of the files ({some(map(str, images), 2)}); correct it")
        parsed = {path: _loose(path, channels) for path in images}
    ledger.leave_out("file", "its name does not fit the others'", [path for path in images if not parsed[path]])
    homes = {folder: str(naming.home(folder.absolute())) for folder in {path.parent for path in images}}
    rows: list[Row] = []
    for path, parts in parsed.items():
        if parts:
            known = {key: value for key, value in said.get(os.path.normpath(path), {}).items() if value}
            rows += _opened({**parts, **known, "path": str(path), "home": homes[path.parent]}, planes)
    if len(images) > 1 and not pattern and not any(row.keys() & {"row", "well"} for row in rows):
        ledger.note("The file names give no wells, so each image is its own plate; set pattern to group them.")
    return rows


def _names_a_well(path: Path) -> bool:
    """A plate may well be called SC_1."""
    return "_thumb" not in path.name.lower() and naming.parse_name(path) is not None


def _loose(path: Path, channels: Sequence[str]) -> dict[str, str]:
    stem = naming.image_stem(path)
    found = [name for name in channels if not name.isdigit() and name.casefold() in stem.casefold()]
    if len(found) != 1 or len(describe(path, "auto")[0].channels) > 1:
        return {"plate": stem}
    return {"plate": re.sub(re.escape(found[0]), "", stem, flags=re.IGNORECASE).strip("_- "), "channel": found[0]}


def _opened(row: Row, planes: str) -> Iterator[Row]:
    """The row itself if it names its channel; else one for each field, time and channel that the file holds."""
    if "channel" in row and ".ome." not in row["path"].lower():
        yield row
        return
    found = describe(Path(row["path"]), planes)
    here = {at: series for at, series in enumerate(found) if not series.elsewhere}
    plates = {series.place.plate for series in found if series.place}
    for number, (at, series) in enumerate(here.items(), 1):
        own = row | {"series": at} | ({"field": number} if len(here) > 1 else {})
        if (place := series.place) and (len(found) > 1 or not row.keys() & {"row", "well"}):
            own |= {"well": "", "row": place.row, "column": place.column}
            own |= {"field": place.field} if len(found) > 1 else {}
            if len(plates) > 1 or (len(here) < len(found) and not row.keys() & {"row", "well"}):
                own["plate"] = place.plate  # the file's name is not one plate's
        for moment in range(series.times):
            when = {"moment": moment} | ({"time": moment + 1} if series.times > 1 else {})
            for plane, name in enumerate(series.channels):
                channel = row.get("channel", 1) if len(series.channels) == 1 else plane + 1
                yield own | when | {"plane": plane, "channel": channel, "name": name}


def _listed(frame: pd.DataFrame, folder: Path, where: str, planes: str, ledger: Ledger) -> Iterator[Row]:
    """CellProfiler's LoadData table, or a table with a row a file."""
    frame = frame.apply(as_text).rename(columns=lambda name: re.sub(r"(?i)^Image_", "", str(name)))
    frame = frame.loc[:, frame.ne("").any()]
    roles = find_well_columns(frame.columns, {})
    found = {key: names[0] for key, names in roles.items() if key in naming.GROUPS}
    for key, usual in {"channel": ("channel",), "z": ("z", "plane", "planeid", "zstep"), "time": ("t",)}.items():
        if own := candidates(frame.columns, usual):
            found.setdefault(key, own[0])
    if found.get("field") == found.get("z"):
        found.pop("field", None)
    placing = {*found.values(), *roles.get("plate", ()), *roles.get("well", ())}
    about = [x for x in frame if x not in placing and (plain(x) in WELL_NAMES or x.lower().startswith("metadata"))]
    files = {match[1]: name for name in frame if (match := re.fullmatch(r"(?i:File ?Name|URL)[_ ](.+)", name))}
    if not files and (paths := candidates(frame.columns, ("path", "file", "filename"))):
        files = {"": paths[0]}
    if not files:
        raise InputError(f"{where} lists no images (found: {some(frame.columns)}); it needs FileName_CHANNEL or path")
    functions = [key for key, name in files.items() if key and frame[name].str.lower().str.endswith(NO_IMAGES).any()]
    ledger.leave_out("channel", "an illumination function, not an image", functions)
    files = {key: name for key, name in files.items() if key not in functions}
    beside = {plain(name): name for name in frame}

    def column(kind: str, channel: str) -> list[str]:
        name = beside.get(plain(f"{kind}_{channel}"))
        return frame[name].tolist() if name else [""] * len(frame)

    folders = {channel: column("PathName", channel) for channel in files}
    inside = {(kind, x): [*map(plain_number, column(kind, x))] for kind in ("series", "frame") for x in files}
    if wrong := [text for texts in inside.values() for text in texts if text and not text.isdigit()]:
        raise InputError(f"{where} has {wrong[0]!r} as a Series or Frame; give whole numbers from 0")
    # CellProfiler also writes zeros for files that hold one plane, or one stack.
    picks = any(int(text or 0) for texts in inside.values() for text in texts)
    for at, record in enumerate(frame.to_dict("records")):
        row: Row = {key: record[name] for key, name in found.items()} | {"home": str(folder.absolute())}
        row |= {ABOUT + name: record[name] for name in about}
        if not row.keys() & {"field", "channel", "z"}:
            row["field"] = at + 1
        for channel, name in files.items():
            if not record[name]:
                continue
            if "well" in row and not (row["well"] or row.get("row")):
                raise InputError(f"{where} gives no well for {record[name]}; fill in {found['well']}")
            path = _locate(record[name], folders[channel][at], folder, where)
            one = row | {"path": str(path)} | ({"channel": channel} if channel else {})
            if picks:
                yield one | {kind: int(text) for kind in ("series", "frame") if (text := inside[kind, channel][at])}
            else:
                yield from _opened(one, planes)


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
    wells = planes.groupby(["plate", "well"], sort=False)
    kept = [x for x in planes if x.startswith(ABOUT) and planes[x].any() and wells[x].nunique().max() == 1]
    return wells[kept].first().reset_index().rename(columns=lambda x: x.removeprefix(ABOUT)) if kept else None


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
        own = table["plate"] == plate
        root = os.path.commonpath(list(table["home"][own].unique()))
        table.loc[own, "plate"] = [
            Path(os.path.relpath(x, root)).as_posix().strip(".") or plate for x in table["home"][own]
        ]
        ledger.note(f"Several folders hold a plate {plate!r}; each is named by its folder.")
    return table


def plate_at(plate: str, time: str) -> str:
    """The name of a plate at one of several times, so that plate, well and field name one image."""
    return f"{plate} T{time}" if time else plate


def match_masks(planes: pd.DataFrame, masks: Sequence[Path], nuclei: str) -> dict[tuple[str, ...], Path]:
    """Each field's label image: the one named as its file of ``nuclei``, as another, or for its well and field."""
    by_name: dict[object, list[Path]] = {}
    for path in masks:
        stem = MASK_ENDING.sub("", naming.image_stem(path))
        by_name.setdefault(stem, []).append(path)
        parts = naming.parse_name(path.with_name(f"{stem}.tif"))
        if parts and parts["row"].isalpha():
            place = f"{parts['row'].upper()}{int(parts['column']):02}", plain_number(parts.get("field", "1"))
            by_name.setdefault(place, []).append(path)
    claims: dict[Path, list[tuple[int, tuple[str, ...]]]] = {}
    several = len(planes.drop_duplicates(["plate", "time"])) > 1
    nuclei_first = planes.sort_values("channel", key=lambda x: x != nuclei, kind="stable")
    for key, own in nuclei_first.groupby(FIELD, sort=False)["path"]:
        files, plate = [Path(path) for path in own], plate_at(*key[:2])
        named = [mask for file in files for mask in by_name.get(naming.image_stem(file), ())]
        placed = by_name.get(key[2:], [])
        options = named or [
            mask for mask in placed if not several or plate in mask.parts or mask.name.startswith(f"{plate}_")
        ]
        shared = [len({plate, *files[0].absolute().parts} & set(mask.absolute().parts)) for mask in options]
        best = list(dict.fromkeys(mask for mask, count in zip(options, shared, strict=True) if count == max(shared)))
        if len(best) > 1 and len({mask.name for mask in best}) < len(best):
            raise InputError(
                f"masks has several files for one field: {some(best, 2)}; keep one, or use the plates' folders"
            )
        if best:
            claims.setdefault(best[0], []).append((max(shared), key))
    found = {}
    for mask, fields in claims.items():  # plates and time points repeat their file names
        nearest = [key for count, key in fields if count == max(fields)[0]]
        if len(nearest) > 1:
            fits = some((f"{plate_at(*key[:2])} {key[2]} field {key[3]}" for key in nearest), 2)
            raise InputError(f"masks: {mask} fits several fields ({fits}); name them PLATE/WELL_fFIELD_masks.tif")
        found[nearest[0]] = mask
    if not found:
        raise InputError(f"masks: no file ({some(masks, 2)}) is named as an image is; name them IMAGE_masks.tif")
    return found

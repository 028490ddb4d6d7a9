"""CellProfiler's exports: a database, or spreadsheets in a folder for each run or site."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.io.cells.pieces import (
    database,
    sheet_pieces,
    sqlite_pieces,
    table_headers,
    with_labels,
)
from hcs_torch.io.files import stem
from hcs_torch.io.reader.dialect import HEADER_SEARCH
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import UnclearDecimalMarkError
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import CellTable, Collector, IsText
from hcs_torch.tables.columns import SOURCE
from hcs_torch.tables.compartments import IMAGE, NUMBER, join_compartments
from hcs_torch.tables.values import as_text, map_distinct, plain_number

KEYS = ("TableNumber", "ImageNumber")  # the first is cytominer-database's, which merges sites
_SPELLED = (*KEYS, NUMBER, "ObjectNumber", "Parent", "Metadata", "Image", "AreaShape_Area", "Location_Center_X")
_WORDS = {word.lower(): word for word in _SPELLED}
_WORD = re.compile(rf"(?ai)(?<![^_])({'|'.join(_WORDS)})(?![^_])(?<!_image)")  # not a channel so named
_ABOUT = re.compile(r"(Image_)?Metadata_")
_NO_OBJECTS = re.compile(r"(?i)(experiment(_properties)?|relationships?(types)?|object.relationships)$")
_IMAGES = re.compile(r"(?i)(.*?)images?")


def find_exports(paths: Sequence[Path]) -> list[list[Path]]:
    """The sets of spreadsheets among ``paths`` that CellProfiler wrote together; an image table comes first."""
    folders: dict[Path, list[Path]] = {}
    for path in paths:
        folders.setdefault(path.parent, []).append(path)
    return [export for files in folders.values() for export in _exports_in_folder(files)]


def _exports_in_folder(files: list[Path]) -> list[list[Path]]:
    opened = {path: _header(path) for path in files}
    headers = {path: header or [] for path, (header, _) in opened.items()}
    candidates = [path for path in files if opened[path][0] is None or "ImageNumber" in headers[path]]
    exports, rest = _with_image_tables(candidates, headers)
    if _are_related(rest, headers):
        return [*exports, rest]
    return exports + [[path] for path in rest if opened[path][1]]


def _with_image_tables(files: list[Path], headers: dict[Path, list[str]]) -> tuple[list[list[Path]], list[Path]]:
    """The exports that have an image table, and the files that are left."""
    exports, images = [], [path for path in files if _is_image_table(path, headers[path])]
    for image in sorted(images, key=lambda path: -len(_prefix(path))):
        export = [image, *(path for path in files if stem(path).startswith(_prefix(image)) and path not in images)]
        if any(map(headers.get, export)):
            exports.append(export)
            files = [path for path in files if path not in export]
    return exports, files


def _are_related(files: list[Path], headers: dict[Path, list[str]]) -> bool:
    """Whether one of several tables names another's objects as its parents."""
    parents = {
        name.removeprefix("Parent_").casefold()
        for path in files
        for name in headers[path]
        if name.startswith("Parent_")
    }
    return len(files) > 1 and any(stem(path).casefold().endswith(tuple(parents)) for path in files)


def _header(path: Path) -> tuple[list[str] | None, bool]:
    """A file's header, None if it cannot be read, and whether that takes two rows."""
    try:
        sheet = read_sheets(path)[0]
    except InputError:
        return None, False
    header = _export_header(sheet)
    return header.names or [], header.in_two_rows


def _is_image_table(path: Path, header: Sequence[str]) -> bool:
    return bool(_IMAGES.fullmatch(stem(path))) and "ObjectNumber" not in header


def _prefix(image_table: Path) -> str:
    return re.sub(r"(?i)images?$", "", stem(image_table))


def is_export(headers: dict[str, list[str]]) -> bool:
    """Whether a database with these tables is CellProfiler's."""
    return len(headers) > 1 and any(_IMAGES.fullmatch(name) and "ImageNumber" in headers[name] for name in headers)


@dataclass
class Exports:
    """Gathers the tables of any number of exports, and joins them at the end."""

    is_label: IsText
    decimal: str
    ledger: Ledger
    images: list[pd.DataFrame] = field(default_factory=list)
    objects: dict[str, Collector] = field(default_factory=dict)

    def add_spreadsheets(self, files: Sequence[Path], source: str, advance: Callable[[Path], None]) -> None:
        """Read one of :func:`find_exports`. If a file is beyond use, so is the export: its cells would be halves."""
        prefix = _shared_prefix(files)
        export = str(files[0].parent / prefix)
        sheets = self._open(files, advance)
        if len(sheets) < len(files):
            self._lose(export)
            return
        listed = _is_image_table(files[0], _export_header(sheets[files[0]]).names or ())
        images, seen = [], []
        try:
            for path, sheet in sheets.items():
                name = stem(path).removeprefix(prefix)
                if listed and path == files[0]:
                    images = [self._about(piece, export, source) for piece in self._pieces(sheet)]
                elif not _NO_OBJECTS.search(name):
                    seen += self._add_objects(name, self._pieces(sheet), export, source, path)
        except UnclearDecimalMarkError:
            raise
        except InputError as error:
            self.ledger.leave_out("file", "damaged", [error.cause])
            self._lose(export)
            return
        self.images += images if listed or not seen else [pd.concat(seen).drop_duplicates(IMAGE)]

    def _open(self, files: Sequence[Path], advance: Callable[[Path], None]) -> dict[Path, Sheet]:
        """Those of an export's ``files`` that can be read. An image table without rows cannot."""
        sheets = {}
        for path in files:
            try:
                sheets[path] = read_sheets(path, self.ledger)[0]
            except InputError as error:
                self.ledger.leave_out("file", "damaged", [error.cause])
            advance(path)
        if first := sheets.get(files[0]):
            header = _export_header(first)
            if _is_image_table(files[0], header.names or ()) and not any(map(any, first.head[header.rows or 1 :])):
                self.ledger.leave_out("file", "damaged", [f"{sheets.pop(files[0])} has a header but no rows"])
        return sheets

    def _pieces(self, sheet: Sheet) -> Iterator[pd.DataFrame]:
        header = _export_header(sheet)
        return sheet_pieces(
            sheet,
            self._is_text,
            ["imagenumber"],
            self.decimal,
            self.ledger,
            trusted=True,
            names=header.names,
            skip=header.rows,
        )

    def add_database(self, path: Path, source: str) -> None:
        """Read the tables of ExportToDatabase, one for each object or one for all, or those of cytominer-database."""
        with database(path) as connection:
            headers = {name: columns for name, columns in table_headers(connection).items() if "ImageNumber" in columns}
            for table, columns in headers.items():
                name = re.sub(r"^(.*_)?Per_", "", table)
                if name.casefold() in ("image", "images"):
                    pieces = sqlite_pieces(connection, table, [*filter(self._is_text, columns)], self._is_text)
                    self.images += [self._about(piece, str(path), source) for piece in pieces]
                elif not _NO_OBJECTS.search(name):
                    pieces = sqlite_pieces(connection, table, columns, self._is_text)
                    self._add_objects(name, pieces, str(path), source, f"{path} ({table})")

    def finish(self) -> CellTable | None:
        """The cells, if there are any."""
        objects = {name: collector.finish() for name, collector in self.objects.items() if collector.rows}
        images = Collector(lambda name: True, self.ledger)
        for piece in self.images:
            images.add(piece, "")
        cells = join_compartments(images.finish(), objects, self.ledger) if objects and images.rows else None
        return cells or None

    def _is_text(self, name: str) -> bool:
        numbered = name.startswith("Parent_") or "_Parent_" in name or name.endswith(("ObjectNumber", NUMBER))
        return name in (*KEYS, IMAGE) or (self.is_label(name) and not numbered)

    def _lose(self, export: str) -> None:
        self.ledger.leave_out("export", "one of its files is damaged", [export])
        self.ledger.note("Some exports have damaged files and were not used; they are listed as left out.")

    def _about(self, piece: pd.DataFrame, export: str, source: str) -> pd.DataFrame:
        kept = [name for name in piece if name == "ImageNumber" or _ABOUT.match(name) or self._is_plain_label(name)]
        return with_labels(piece[kept], **{IMAGE: _image_names(piece, export), SOURCE: source})

    def _is_plain_label(self, name: str) -> bool:
        return "_" not in name and name not in KEYS and self._is_text(name)

    def _add_objects(
        self, name: str, pieces: Iterable[pd.DataFrame], export: str, source: str, where: object
    ) -> list[pd.DataFrame]:
        """Collect each compartment of a table, and return what its rows say of their images."""
        seen = []
        for piece in pieces:
            about = self._about(piece, export, source)
            seen.append(about.drop_duplicates(IMAGE))
            for compartment, measured in _compartments(name, piece.drop(columns=[*filter(self._is_text, piece)])):
                collector = self.objects.setdefault(compartment, Collector(lambda name: name == IMAGE, self.ledger))
                collector.add(pd.concat([measured, about[IMAGE]], axis=1), where)
        return seen


def _shared_prefix(files: Sequence[Path]) -> str:
    if _IMAGES.fullmatch(stem(files[0])):
        return _prefix(files[0])
    head, mark, _ = stem(files[0]).rpartition("_")
    return head + mark if all(stem(path).startswith(head + mark) for path in files) else ""


class _Header(NamedTuple):
    names: list[str] | None = None  # in CellProfiler's spelling; None for a file without image numbers
    rows: int | None = None  # above the first row of measurements
    in_two_rows: bool = False  # with the objects' names above the features'


def _export_header(sheet: Sheet) -> _Header:
    found = (at for at, row in enumerate(sheet.head[:HEADER_SEARCH]) if "imagenumber" in map(str.lower, row))
    if (at := next(found, None)) is None:
        return _Header()
    names, above = sheet.head[at], sheet.head[at - 1] if at else []
    objects = [*filter(None, above)]
    if in_two_rows := len(objects) > 1 and objects[0].lower() == "image":
        pairs = zip(above, names, strict=False)
        names = [name if owner.lower() in ("image", "") else f"{owner}_{name}" for owner, name in pairs]
    names = [_WORD.sub(lambda word: _WORDS[word[0].lower()], name) for name in names]
    return _Header(names=names, rows=at + 1, in_two_rows=in_two_rows)


def _image_names(piece: pd.DataFrame, export: str) -> pd.Series:
    if KEYS[1] not in piece:
        raise InputError(f"a table of {export} has no column {KEYS[1]}; export it again")
    table = as_text(piece[KEYS[0]]) + " " if KEYS[0] in piece else ""
    return f"{export} image " + table + map_distinct(as_text(piece[KEYS[1]]), plain_number).astype(object)


def _compartments(name: str, piece: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The objects of a table, which may hold several kinds side by side, without their columns' prefixes."""
    owners = _object_names(piece)
    shared = next((column for column in piece if column.endswith("ObjectNumber") and "Closest" not in column), NUMBER)
    for owner in sorted(owners) or [""]:
        measured = _columns_of(owner, owners, piece)
        if NUMBER not in measured and shared in piece:
            measured = pd.concat([measured, piece[shared].rename(NUMBER)], axis=1)
        if NUMBER in measured:
            yield owner or name, measured.drop(columns="ObjectNumber", errors="ignore")


def _object_names(piece: pd.DataFrame) -> set[str]:
    """The kinds of object whose names the columns have as a prefix."""
    marks = (f"_{NUMBER}", "_ObjectNumber", "_AreaShape_Area", "_Location_Center_X")
    owners = {column.removesuffix(mark) for column in piece for mark in marks if column.endswith(mark)}
    return {owner for owner in owners if not re.search(r"(^|_)(Mean|Median|StDev|Neighbors)(_|$)", owner)}


def _columns_of(owner: str, owners: set[str], piece: pd.DataFrame) -> pd.DataFrame:
    """The columns of one of the ``owners``, without its prefix: Cells has none of those of Cells_Large."""
    prefix = f"{owner}_" if owner else ""
    longer = tuple(f"{other}_" for other in owners if other != owner and other.startswith(prefix))
    measured = piece[[column for column in piece if column.startswith(prefix) and not column.startswith(longer)]]
    return measured.rename(columns=lambda column: column.removeprefix(prefix))

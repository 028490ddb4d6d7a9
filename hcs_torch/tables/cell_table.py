"""A table with a row a cell, gathered piece by piece: numbers as float32 columns, and text as categories."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hcs_torch.errors import InputError
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import REMEMBERED, WELL_COLUMNS, is_bookkeeping, plain
from hcs_torch.tables.threads import parallel_map_batched, streamed_map
from hcs_torch.tables.values import as_numbers, as_text, is_garbled, mostly_words

PIECE_CELLS = 1 << 22  # values in a piece: 32 MB as float64, beside which the fixed cost of a frame is small
GROWTH = 2  # of a column that is full; the room takes no memory until it is used

CELL_NAMES = (
    *("cell", "cellid", "objectnumber", "objectno", "objectid", "objectindex"),
    *("cellnumber", "cellindex", "cellno", "object", "label", "labelid"),
)
MECHANISM_NAMES = ("mechanism", "moa", "mechanismofaction", "modeofaction", "mechanisms", "moas")
BATCH_NAMES = ("batch", "batchid", "batchname", "batchnumber")
# Looser than the usual headers of a dose. Outside metadata, a concentration may be measured in each cell.
_DOSE_WORD = re.compile(
    r"(?i)(?<![a-z])(dos(es?|age)|dilution|titration|molarity|moi)(?![a-z])"
    r"|^((image[\W_])?metadata.*|log\d*|sirna)[\W_]conc(entration)?s?(?![a-z])|metadata[\W_][nm]m$"
)
_NO_DOSE = re.compile(r"(?i)stock|source|units?$|count|time|date")
_ROLES = {name: role for role, names in WELL_COLUMNS.items() for name in names}
_UNNAMED = re.compile(r"column \d+")
_FILES = re.compile(r"(?i)(^|_)(file|path) ?name|(^|_)(url|md5digest)_")
# Numbers that say where a cell is or which it is, not what it is like; and this experiment's own results.
_PLACE = re.compile(
    r"(^|_)(parent|children|location)_|^image_|object[_ ]?(number|no)(?![a-z])"
    r"|closest_?object|(^|_)(image|table)_?number$"
    r"|(?<![a-z])(cent(er|re|roid)(_?of_?mass)?|pos(ition)?|coord(inate)?s?|location)[\W_]*([xyz012]|row|col)(?![a-z])"
    r"|(?<![a-z])[xyz][\W_]*(cent(er|re|roid)|pos(ition)?|coord(inate)?s?|min|max)(?![a-z])|centroid$"
    r"|^([xyz]m?|b[xy]|left|top|slice|frame|control_score|cluster|p_good|outside)( ?[\[(].*)?$"
    r"|^(cell|nucleus|nuclei)[\W_][xyz]$"
    r"|bounding[_ ]?box(?![_ ]?(area|volume))|(?<!area_)bbox(?!_area)|orientation$|(^|_)label$",
    re.IGNORECASE,
)

IsText = Callable[[str], bool]


@lru_cache(REMEMBERED)
def is_label(name: str) -> bool:
    """Whether a column of a cell table names something, and so is text even if it holds digits alone."""
    return (
        is_bookkeeping(name)
        or plain(name) in (*CELL_NAMES, *MECHANISM_NAMES, *BATCH_NAMES)
        or bool(_FILES.search(name))
        or may_be_dose(name)
    )


def may_be_dose(name: str) -> bool:
    """Whether a header speaks of a dose in any way.

    >>> [may_be_dose(name) for name in ("log10_dose", "Metadata_siRNA_conc", "GFP_concentration", "stock dilution")]
    [True, True, False, False]
    """
    return bool(_DOSE_WORD.search(name)) and not _NO_DOSE.search(name)


def is_place(name: str) -> bool:
    """Whether a column of numbers is a coordinate, an object's number or the like, and so no feature.

    >>> [is_place(name) for name in ("Cells_AreaShape_Center_X", "centroid-0", "Cells_AreaShape_BoundingBoxArea")]
    [True, True, False]
    """
    return bool(_PLACE.search(name))


def text_rule(named: Mapping[str, str], features: Iterable[str]) -> IsText:
    """Which columns to read as text, given the ``named`` columns and the ``features`` asked for by name."""
    given, asked = {plain(name) for name in named.values()}, set(features)
    return lambda name: name not in asked and (is_label(name) or plain(name) in given)


def is_wordy(column: pd.Series) -> bool:
    """Whether a column that was not known to be text holds words rather than numbers."""
    values, stray = as_numbers(column)
    return mostly_words(column[stray], int((~np.isnan(values)).sum()))


@dataclass
class CellTable:
    """Every column has an array of its own, so that none is copied when others come or go."""

    labels: pd.DataFrame  # categories of text, empty where missing
    numbers: dict[str, np.ndarray]  # float32

    def __len__(self) -> int:
        return len(self.labels)

    def pieces(self) -> Iterator[pd.DataFrame]:
        """The table in pieces."""
        return row_pieces(pd.DataFrame({**dict(self.labels.items()), **self.numbers}, copy=False))


def row_pieces(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A DataFrame in pieces."""
    rows = piece_rows(frame.shape[1])
    return (frame.iloc[start : start + rows] for start in range(0, len(frame), rows))


def piece_rows(columns: int) -> int:
    """The rows of a piece of a table that has so many ``columns``."""
    return max(PIECE_CELLS // max(columns, 1), 1)


class Collector:
    """Stacks pieces, matching columns that differ in letter case or go by another usual name."""

    def __init__(self, is_text: IsText, ledger: Ledger) -> None:
        self.is_text, self.ledger, self.rows, self.room = is_text, ledger, 0, 0
        self.numbers: dict[str, np.ndarray] = {}
        self.texts: dict[str, list[pa.Array]] = {}
        self.spelling: dict[str, str] = {}

    def add(self, piece: pd.DataFrame, where: object) -> None:
        """Append the rows of ``piece``, which came from ``where``."""
        if not len(piece):
            return
        values, texts = self._split(piece, where)
        end = self.rows + len(piece)
        if end > self.room:
            self._resize(max(end, GROWTH * self.room))
        for name in texts.keys() & self.numbers.keys():  # it was blank so far
            del self.numbers[name]
        self._store_numbers(values, end)
        self.texts |= {name: [pa.repeat("", self.rows)] for name in texts if name not in self.texts}
        for name, chunks in self.texts.items():
            chunks.append(texts[name] if name in texts else pa.repeat("", len(piece)))
        self.rows = end

    def _split(self, piece: pd.DataFrame, where: object) -> tuple[dict[str, np.ndarray], dict[str, pa.Array]]:
        """The columns of numbers and those of text, by the names that the table has for them."""
        names = self._spelled(list(piece.columns))
        numeric = [
            at
            for at, (name, kind) in enumerate(zip(names, piece.dtypes, strict=True))
            if kind.kind in "fiu" and name not in self.texts and not self.is_text(name)
        ]
        block = piece.iloc[:, numeric]
        with np.errstate(over="ignore"):  # a block of float64 is not copied before it is stored
            rows = block.to_numpy(np.float64 if set(block.dtypes) == {np.dtype(float)} else np.float32, na_value=np.nan)
        values, texts = dict(zip([names[at] for at in numeric], rows.T, strict=True)), {}
        for at in sorted(set(range(len(names))) - set(numeric)):
            name, column = names[at], piece.iloc[:, at]
            if self._holds_text(name, column):
                texts[name] = _strings(column)
            else:
                values[name] = self._with_strays(column, where)
        return values, texts

    def _store_numbers(self, values: Mapping[str, np.ndarray], end: int) -> None:
        self.numbers |= {name: np.full(self.room, np.nan, np.float32) for name in values if name not in self.numbers}

        def store(name: str) -> None:
            with np.errstate(over="ignore"):
                self.numbers[name][self.rows : end] = values.get(name, np.nan)

        parallel_map_batched(store, list(self.numbers), len(self.numbers) * (end - self.rows))

    def finish(self) -> CellTable:
        """The table of all pieces."""
        self._resize(self.rows)
        encoded = streamed_map(
            lambda chunks: pa.chunked_array(chunks).cast("large_string").combine_chunks().dictionary_encode(),
            self.texts.values(),
        )
        labels = {name: column.to_pandas() for name, column in zip(self.texts, encoded, strict=True)}
        labels = {
            name: text for name, text in labels.items() if not _UNNAMED.fullmatch(name) or any(text.cat.categories)
        }
        return CellTable(pd.DataFrame(labels, pd.RangeIndex(self.rows)), self.numbers)

    def _spelled(self, names: list[str]) -> list[str]:
        keys = [_ROLES.get(plain(name)) or name.casefold() for name in names]
        taken = set(names)
        spelled = [self.spelling.setdefault(key, name) for key, name in zip(keys, names, strict=True)]
        for at, name in enumerate(names):
            spelled[at] = name if spelled[at] in taken else spelled[at]
            taken.add(spelled[at])
        return spelled

    def _resize(self, room: int) -> None:
        self.room = room
        for array in self.numbers.values():
            array.flags.writeable = False  # or NumPy would fill the new room, in this one thread
            array.resize(room, refcheck=False)
            array.flags.writeable = True

    def _holds_text(self, name: str, column: pd.Series) -> bool:
        if name in self.texts or self.is_text(name):
            return True
        if name in self.numbers and not np.isnan(self.numbers[name][: self.rows]).all():
            return False
        return column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype) or is_wordy(column)

    def _with_strays(self, column: pd.Series, where: object) -> np.ndarray:
        values, stray = as_numbers(column)
        words = column[stray].astype(str)
        if len(garbled := words[is_garbled(words)]):
            raise InputError(
                f"{where}: column {column.name!r} has {garbled.iloc[0]!r} in row {garbled.index[0]}, which is no "
                "number; correct it, or remove the column"
            )
        self.ledger.leave_out("value", "a word among numbers", (f"{where}, {column.name}: {x}" for x in words.unique()))
        with np.errstate(over="ignore"):
            return values.astype(np.float32)


def _strings(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":  # a cell's number may never repeat
        return pc.cast(pa.array(column.to_numpy()), pa.string())
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) == "string":
        return pc.utf8_trim_whitespace(pa.array(column.to_numpy(), pa.string()))
    return pa.array(as_text(column).to_numpy(), pa.string())


def collect(pieces: Iterable[pd.DataFrame], is_text: IsText, where: object, ledger: Ledger) -> CellTable:
    """One table of ``pieces``."""
    collector = Collector(is_text, ledger)
    for piece in pieces:
        collector.add(piece, where)
    return collector.finish()

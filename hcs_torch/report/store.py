"""The page's tables, packed column by column and cut to the room that the page has."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

SAMPLE_RUNS, RUN_ROWS = 4, 200  # from which a column's packed size is estimated
LEAST_BYTES = 1.0  # counted for a value however well it packs, as it still takes time
SMALL_BYTES = 10_000  # of a table that is never cut
UNDERSHOOT = 0.95  # a page that came out too large aims a little lower than it must, so that one more try is enough
HALVINGS = 16  # in the search for how much fits: to about 30 rows of a million
FLOAT32 = np.finfo(np.float32)
EXACT_INTEGERS = 2**24  # in float32

Packed = tuple[str, bytes, bytes]  # a column's type, its numbers, and the words that these stand for


@dataclass
class Rows:
    """A table on its way into the page."""

    frame: pd.DataFrame
    hits: np.ndarray | None  # rows that are kept longest
    places: np.ndarray | None = None  # on cards: the place of each row's card, as rows are kept card by card
    turns: Sequence[str] = ()  # columns whose values share the room evenly
    spec: dict[str, Any] = field(default_factory=dict)  # what the browser gets; packing completes it
    sizes: dict[int, float] = field(default_factory=dict)  # bytes a row, by a fingerprint of each column

    def __post_init__(self) -> None:
        self.hit_count = 0 if self.hits is None else int(self.hits.sum())

    def measure(self) -> None:
        """Estimate the size of each column from some runs of rows."""
        starts = np.linspace(0, len(self.frame), SAMPLE_RUNS, endpoint=False).astype(int)
        rows = np.unique(starts[:, None] + np.arange(RUN_ROWS))
        sample = self.frame.iloc[rows[rows < len(self.frame)]]
        for _, column in sample.items():
            content = b"".join(pack_column(column)[1:])
            self.sizes[hash(content)] = max(len(zlib.compress(content, 1)) / max(len(sample), 1), LEAST_BYTES)

    def count(self, level: float) -> int:
        """The rows to keep. From a ``level`` of 0 to 1 the hits come in, and from 1 to 2 all others."""
        total = len(self.frame)
        share = self.hit_count * min(level, 1) + (total - self.hit_count) * max(level - 1, 0)
        small = SMALL_BYTES / max(sum(self.sizes.values()), 1)
        return min(int(max(share, small, 1)), total)

    def kept(self, level: float) -> pd.DataFrame:
        """The rows that are kept, in their order. The spec learns what is missing."""
        count, total = self.count(level), len(self.frame)
        self.spec |= {"total": total, "cards": None}
        if count == total:
            return self.frame
        if self.places is not None:
            self.spec["cards"] = cards = max(int(np.partition(self.places, count)[count]), 1)
            return self.frame[self.places < cards]
        turn = self.frame.groupby(list(self.turns), dropna=False).cumcount() if self.turns else np.arange(total)
        order = np.lexsort((turn, np.zeros(total) if self.hits is None else ~self.hits))
        return self.frame.iloc[np.sort(order[:count])]


def pack(tables: Sequence[Rows], parts: Any, room: int) -> str:
    """``parts``, which refer to the specs of ``tables``, and their columns, as at most ``room`` characters of base64.

    Equal columns are stored once. Only if the figures alone outgrow the room is it exceeded.
    """
    for rows in tables:
        rows.measure()
    room = room * 3 // 4
    described = len(zlib.compress(_json(parts), 1))
    allowed = float(room - described)
    while True:
        level = _level(tables, allowed)
        content = zlib.compress(_joined(tables, parts, level), 1)
        if len(content) <= room or level == 0:
            return base64.b64encode(content).decode()
        allowed = UNDERSHOOT * _estimate(tables, level) * (room - described) / max(len(content) - described, 1)


def _estimate(tables: Sequence[Rows], level: float) -> float:
    counts = [(rows, rows.count(level)) for rows in tables]
    return sum({(mark, count): size * count for rows, count in counts for mark, size in rows.sizes.items()}.values())


def _level(tables: Sequence[Rows], allowed: float) -> float:
    """The highest level at which the tables are expected to fit."""
    low, high = 0.0, 2.0
    if _estimate(tables, high) <= allowed:
        return high
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if _estimate(tables, middle) <= allowed else (low, middle)
    return low


def _joined(tables: Sequence[Rows], parts: Any, level: float) -> bytes:
    """A line of JSON, then the chunks of bytes whose lengths it lists."""
    chunks: dict[bytes, int] = {}
    for rows in tables:
        frame = rows.kept(level)
        rows.spec["length"] = len(frame)
        for spec, (_, column) in zip(rows.spec["columns"], frame.items(), strict=True):
            spec["type"], *content = pack_column(column)
            spec["chunks"] = [chunks.setdefault(chunk, len(chunks)) for chunk in content]
    return b"".join([_json({"parts": parts, "chunks": list(map(len, chunks))}), b"\n", *chunks])


def pack_column(column: pd.Series) -> Packed:
    """Numbers as floats, and text as its distinct words with a number for each row."""
    if column.dtype == object:
        column = column.convert_dtypes()
    if not pd.api.types.is_numeric_dtype(column):
        codes, words = pd.factorize(column.astype("string") if column.dtype == object else column)
        return "text", _by_byte(codes.astype("<f4")), _json(words.astype(str).tolist())
    values = column.to_numpy(np.float64, na_value=np.nan)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    narrow = not len(sizes) or (sizes.min() >= FLOAT32.tiny and sizes.max() <= EXACT_INTEGERS)
    kind = "flag" if pd.api.types.is_bool_dtype(column) else "number"
    return kind, _by_byte(values.astype("<f4" if narrow else "<f8")), b"null"


def _by_byte(values: np.ndarray) -> bytes:
    """All first bytes, then all second bytes and so on, which compress better and faster."""
    return values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _json(content: Any) -> bytes:
    return json.dumps(content, default=_listed, separators=(",", ":")).encode()


def _listed(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype.kind != "f":
        return array.tolist()
    # Four significant digits are more than a figure shows, and a third of the text.
    with np.errstate(all="ignore"):
        array = array.astype(np.float64)
        scale = 10 ** np.clip(3 - np.floor(np.log10(np.abs(array))), 0, 22)
        return np.ma.masked_invalid((array * np.nan_to_num(scale)).round() / scale).tolist()

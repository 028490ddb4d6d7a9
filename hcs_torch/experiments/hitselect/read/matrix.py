"""Count tables, one or many, as one checked matrix of samples x guides."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.experiments.hitselect.read.columns import ID_COLUMNS, CountTable, identify
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import plain
from hcs_torch.tables.sequences import sequence_column
from hcs_torch.tables.values import as_numbers, as_text

GENERIC = ("count", "counts", "reads", "readcount", "readcounts", "rawcount", "rawcounts", "n", "value", "sample1")
MISSING_REMEDY = "fill it in, or set missing=zero (no reads) or missing=skip (not in that sample's library)"
LARGEST_LOG = 25  # log2 of 33 million reads
_BASES = "[ACGTUacgtu]{17,}"  # the shortest guides have 17
NARROW = 2.5  # times the median: in any library, the commonest guide has more reads than that


@dataclass
class _Part:
    table: CountTable
    ids: pd.DataFrame
    samples: dict[str, str]  # the column of each


class Counts:
    """Tables side by side: a file a sample, or a file for several. Tables with the same samples and other guides
    are sub-pools, and go one under another.
    """

    def __init__(self, tables: Sequence[CountTable], options: HitselectOptions, ledger: Ledger) -> None:
        self.missing, self.ledger = options.missing, ledger
        self.parts = []
        for table in tables:
            ids, columns = identify(table, options, ledger)
            self.parts.append(_Part(table, ids, {name: name for name in columns}))
        first, *rest = self.parts
        self.stacked = len(first.samples) > 1 and all(
            part.samples == first.samples and part.ids["guide"].isin(first.ids["guide"]).mean() < 0.5 for part in rest
        )
        if rest and not self.stacked:
            self._name_by_file()
        self.samples = list(dict.fromkeys(name for part in self.parts for name in part.samples))

    def _name_by_file(self) -> None:
        uses = Counter(plain(name) for part in self.parts for name in part.samples)
        owner: dict[str, str] = {}
        for part in self.parts:
            source, alone = part.table.name, len(part.samples) == 1
            by_file = {name: source if alone else f"{source} {name}" for name in part.samples}
            vague = {name for name in part.samples if uses[plain(name)] > 1 or plain(name) in GENERIC}
            part.samples = {by_file[name] if name in vague else name: name for name in part.samples}
            for name in part.samples:
                if owner.setdefault(name, part.table.where) != part.table.where:
                    raise InputError(f"{owner[name]} and {part.table.where} both hold a sample {name!r}; rename one")

    def of(self, samples: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
        """The guides (guide, gene, gene2, pool, where and row), and the counts (samples, guides) of ``samples``."""
        self.ledger.leave_out("sample", "in no contrast", [name for name in self.samples if name not in samples])
        parts = [part for part in self.parts if part.samples.keys() & set(samples)]
        counts = [{name: self._column(part, name) for name in samples if name in part.samples} for part in parts]
        ids = [part.ids.assign(where=part.table.where, row=part.ids.index).reset_index(drop=True) for part in parts]
        if self.stacked and len(parts) > 1:
            guides, matrix = _stacked([part.table.name for part in parts], ids, counts, samples)
        else:
            guides, matrix = self._side_by_side(ids, counts, samples)
        for name, values in zip(samples, matrix, strict=True):
            _check_depth(name, values)
        return guides, matrix

    def _side_by_side(
        self, ids: list[pd.DataFrame], counts: list[dict[str, np.ndarray]], samples: list[str]
    ) -> tuple[pd.DataFrame, np.ndarray]:
        guides, places = (ids[0], [np.arange(len(ids[0]))]) if len(ids) == 1 else self._align(ids)
        matrix = np.full((len(samples), len(guides)), 0.0 if self.missing == "zero" else np.nan)
        number = {name: at for at, name in enumerate(samples)}
        for columns, place in zip(counts, places, strict=True):
            for name, values in columns.items():
                matrix[number[name], place] = values
        return guides, matrix

    def sequences(self, guides: pd.Index, named: str | None) -> pd.Index:
        """The sequence of each of ``guides``: from a column of them, or else its id, which may hold one."""
        columns = []
        for part in self.parts:
            if column := sequence_column(part.table.frame.columns, named):
                columns.append(as_text(part.table.frame[column]).set_axis(pd.Index(part.ids["guide"])))
        if not columns:
            return guides
        known = pd.concat(columns if self.stacked else columns[:1])
        return pd.Index(
            known if known.index.equals(guides) else known[~known.index.duplicated()].reindex(guides).fillna("")
        )

    def _column(self, part: _Part, sample: str) -> np.ndarray:
        column = part.table.frame[part.samples[sample]]
        values, stray = as_numbers(column)

        def refuse(bad: np.ndarray, problem: str, remedy: str) -> None:
            if bad.any():
                at = bad.argmax()
                more = f" (and {counted(bad.sum() - 1, 'more row')})" if bad.sum() > 1 else ""
                cell = repr(column.iloc[at]) if stray[at] else f"{values[at]:g}"
                raise InputError(
                    f"{part.table.where}, row {column.index[at]}, column {column.name!r}: guide "
                    f"{part.ids['guide'].iloc[at]!r} has {problem.format(cell)}{more}; {remedy}"
                )

        refuse(stray | np.isinf(values), "{} for a count", "write a number")
        refuse(values < 0, "the negative count {}", "give read counts, not logarithms or fold changes")
        absent = np.isnan(values)
        if self.missing == "error":
            refuse(absent, "a missing count", MISSING_REMEDY)
        if not absent.any():
            return values
        self._record_missing(f"{guide} in {sample}" for guide in part.ids["guide"][absent])
        return np.where(absent, 0, values) if self.missing == "zero" else values

    def _record_missing(self, places: Iterable[str]) -> None:
        self.ledger.leave_out("count", "missing, and taken as 0" if self.missing == "zero" else "missing", places)

    def _align(self, ids: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """All the guides, and each table's places among them. The n-th use of an id meets the n-th."""
        names = list(ID_COLUMNS)
        if all(rows[names].equals(ids[0][names]) for rows in ids[1:]):
            return ids[0], [np.arange(len(ids[0]))] * len(ids)
        joined = pd.concat([rows.assign(use=rows.groupby(names).cumcount()) for rows in ids], ignore_index=True)
        number = joined.groupby([*names, "use"], sort=False).ngroup()
        guides = joined[~number.duplicated()].drop(columns="use").reset_index(drop=True)
        places = np.split(number.to_numpy(), np.cumsum([len(rows) for rows in ids[:-1]]))
        for rows, place in zip(ids, places, strict=True):
            lacking, where = guides["guide"].drop(place), rows["where"].iloc[0]
            if len(lacking) and self.missing == "error":
                raise InputError(f"{where} has no row, so a missing count, for {some(lacking, 3)}; {MISSING_REMEDY}")
            self._record_missing(f"{guide} in {where}" for guide in lacking)
        return guides, places


def gc_content(sequences: pd.Index) -> np.ndarray | None:
    """The share of G and C in the run of bases that each text holds, or NaN; None if most hold none."""
    if sequences[:: len(sequences) // 100 + 1].str.contains(_BASES).mean() < 0.5:
        return None
    bases = pc.ascii_upper(pc.struct_field(pc.extract_regex(pa.array(sequences), f"(?P<bases>{_BASES})"), "bases"))
    strong, length = pc.add(pc.count_substring(bases, "G"), pc.count_substring(bases, "C")), pc.binary_length(bases)
    return np.asarray(strong, float) / np.asarray(length, float)


def _stacked(
    tables: list[str], ids: list[pd.DataFrame], counts: list[dict[str, np.ndarray]], samples: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """One table under another, each a sub-pool."""
    pools = [rows.assign(pool=table + " " + rows["pool"]) for rows, table in zip(ids, tables, strict=True)]
    matrix = np.array([np.concatenate([columns[name] for columns in counts]) for name in samples])
    return pd.concat(pools, ignore_index=True), matrix


def _check_depth(sample: str, values: np.ndarray) -> None:
    present = values[values > 0]
    if not len(present):
        raise InputError(f"the sample {sample!r} has no reads; leave it out of the contrasts")
    if np.median(present) < 1 and present.mean() < 1:
        raise InputError(f"the sample {sample!r} holds shares such as {present[0]:g}; give read counts")
    fractions = len(present) >= 100 and (present[:100] % 1 > 0).mean() > 0.5
    if fractions and present.max() < min(LARGEST_LOG, NARROW * np.median(present)):
        raise InputError(f"the sample {sample!r} seems to hold logarithms, such as {present[0]:g}; give read counts")

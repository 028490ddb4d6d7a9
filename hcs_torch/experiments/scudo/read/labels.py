"""Files about samples and disease genes: CLS files, tables of labels, and gene lists with directions."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.scudo.method.labels import GROUP_NAMES, SAMPLE_NAMES, loosely
from hcs_torch.io.files import ending, stem
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.io.reader.dialect import mentions, sniff
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.io.reader.text import first_bytes
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates, plain
from hcs_torch.tables.gene_sets import SET_NAMES
from hcs_torch.tables.values import cell_text
from hcs_torch.tables.vocabulary import GENE_HEADERS

DIRECTION_NAMES = ("direction", "sign", "regulation", "side")
_CLS = re.compile(rb"\d+[ \t]+\d+[ \t]+1\s+#")
_SIZES = re.compile(r"[0-9]{1,9}(\s+[0-9]{1,9}){1,2}")
_UP = re.compile(r"(?i)up.*|high.*|enriched|\+|\+?1(\.0)?")
_DOWN = re.compile(r"(?i)down.*|dn|low.*|depleted|-|-1(\.0)?")
_SIDE_OF_SET = re.compile(r"(?i)(.+)[_ .-](up|dn|down)")


def read_labels(paths: Sequence[Path], samples: Collection[str], ledger: Ledger) -> pd.DataFrame | np.ndarray:
    """Tables of sample and group as one table; or, from a CLS file or a bare list, a label for each sample in turn."""
    parts = []
    for path in paths:
        if ending(path) == ".cls" or _CLS.match(first_bytes(path)):
            parts.append(read_cls(path, ledger))
        else:
            parts += [_labels_on(sheet, samples, ledger) for sheet in read_sheets(path, ledger)]
    tables = [part for part in parts if isinstance(part, pd.DataFrame)]
    if not tables:
        return np.concatenate(parts)
    relevant = [table for table in tables if table.isin(list(samples)).any(axis=None)]
    first, *others = relevant or tables
    return pd.concat([first, *(_headed_like(first, table) for table in others)], ignore_index=True)


def _headed_like(first: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """One table may call its groups Class and the next one group; stacked as they are, half would be lost."""
    names = {name: like[0] for name in table if (like := candidates(first, (), name)) and like[0] not in table}
    table = table.rename(columns=names)
    for usual in (SAMPLE_NAMES, GROUP_NAMES):
        wanted, present = candidates(first, usual), candidates(table, usual)
        if wanted and present and wanted[0] not in table and present[0] not in first:
            table = table.rename(columns={present[0]: wanted[0]})
    return table


def _labels_on(sheet: Sheet, samples: Collection[str], ledger: Ledger) -> pd.DataFrame | np.ndarray:
    rows = [[*filter(None, row)] for row in sheet.all_rows() if any(row)]
    names_samples = any(cell in samples for row in rows for cell in row)
    if rows and ((sheet.separator == " " and not names_samples) or max(map(len, rows)) == 1):
        listed = [" ".join(row) for row in rows]
        return np.array(listed[plain(listed[0]) in GROUP_NAMES :], dtype=object)
    if len(rows) == 1 and not names_samples:  # all in one line
        return np.array(rows[0], dtype=object)
    return _label_table(sheet, samples, ledger)


def _label_table(sheet: Sheet, samples: Collection[str], ledger: Ledger) -> pd.DataFrame:
    """A table of labels, which may be two columns without a header."""
    spellings = set(map(loosely, samples))
    dialect = sniff(sheet, is_value=lambda cell: loosely(cell) in spellings)
    names, skip = None, None
    if len(dialect.first) == 2 and not dialect.has_header:
        names = ["group", "sample"] if loosely(dialect.first[0]) not in spellings else ["sample", "group"]
        if dialect.caption and dialect.first[0] in samples:  # R's row names
            names, skip = ["sample", dialect.caption], dialect.start
    return read_table(sheet, ledger, known=SAMPLE_NAMES + GROUP_NAMES, names=names, skip=skip).frame


def read_cls(path: Path, ledger: Ledger) -> np.ndarray:
    """The labels of a categorical CLS file, which gives them by name or by number."""
    sheet = read_sheets(path, ledger)[0]
    rows = [[*filter(None, row)] for row in sheet.all_rows() if any(row)]
    rows = [*dropwhile(lambda row: not _SIZES.fullmatch(" ".join(row)), rows)]
    between = sheet.separator if rows and len(rows[0]) == 1 else "\t"  # what is not in the first line separates nothing
    lines = [between.join(row) for row in rows]
    sizes = lines[0].split() if lines else []
    if len(lines) < 2:
        raise InputError(f"{path} does not start with the counts of samples and classes; give a categorical CLS file")
    named = lines[1].startswith("#")
    names = _words(lines[1][1:], int(sizes[1])) if named else []
    labels = _words("\t".join(lines[1 + named :]), int(sizes[0]))
    if len(labels) != int(sizes[0]):
        raise InputError(f"{path} announces {sizes[0]} samples but lists {len(labels):,} labels; mend the file")
    return _class_names(labels, names, path, ledger)


def _class_names(labels: list[str], names: list[str], path: Path, ledger: Ledger) -> np.ndarray:
    """The one of a CLS file's class ``names`` that each of its ``labels`` stands for."""
    distinct = list(dict.fromkeys(labels))
    if not names or set(distinct) <= set(names):
        return np.array(labels, dtype=object)
    if len(distinct) > len(names):
        raise InputError(f"{path} names the classes {some(names)} but uses the labels {some(distinct)}; mend the file")
    meaning = dict(zip(distinct, names, strict=False))
    if all(label.isdecimal() for label in distinct):
        numbers = sorted(map(int, distinct))
        first = numbers[-1] >= len(names)  # counted from 1
        if numbers[0] >= first and numbers[-1] - first < len(names):
            by_number = {label: names[int(label) - first] for label in distinct}
            if by_number != meaning:
                said = some(f"{label} is {name}" for label, name in sorted(by_number.items()))
                ledger.note(f"In {path}, {said}. GSEA would name them in the order in which they first appear.")
            meaning = by_number
    return np.array([meaning[label] for label in labels], dtype=object)


def _words(line: str, count: int) -> list[str]:
    """The ``count`` words of a line; they may hold spaces if tabs separate them."""
    cells = [cell.strip() for cell in line.split("\t") if cell.strip()]
    return cells if len(cells) == count else line.split()


def read_disease_genes(paths: Sequence[Path], ledger: Ledger) -> dict[str, dict[str, int]]:
    """Sets of genes with their directions: gene sets, or tables with a column of directions."""
    sets: dict[str, list[str]] = {}
    for path in paths:
        sheet = read_sheets(path)[0]
        headed = sheet.frame is not None or mentions(sheet, lambda row: _has_directions(row[:20]))
        frame: Any = read_table(sheet, ledger, known=GENE_HEADERS + DIRECTION_NAMES).frame if headed else ()
        if not _has_directions(frame):
            sets |= read_gene_sets([path], ledger)
            continue
        genes, sides = (frame[candidates(frame, usual)[0]] for usual in (GENE_HEADERS, DIRECTION_NAMES))
        owners = next((frame[name] for name in candidates(frame, SET_NAMES)), [stem(path)] * len(frame))
        for owner, gene, side in (row for row in zip(owners, genes, sides, strict=True) if row[1]):
            sets.setdefault(f"{owner}_{'up' if _direction(side, gene, sheet) > 0 else 'down'}", []).append(gene)
    return with_directions(sets)


def _has_directions(header: Iterable[str]) -> bool:
    return bool(candidates(header, GENE_HEADERS) and candidates(header, DIRECTION_NAMES))


def _direction(side: str, gene: str, where: object) -> int:
    if not (_UP.fullmatch(side) or _DOWN.fullmatch(side)):
        raise InputError(f"{where} gives {gene} the direction {side!r}; write up or down")
    return 1 if _UP.fullmatch(side) else -1


def with_directions(sets: Mapping[str, Iterable[str]]) -> dict[str, dict[str, int]]:
    """Join the sets NAME_UP and NAME_DN into one, whose genes are +1 or -1. The genes of any other set are up.

    A set may also be a dict that gives each gene its direction.

    >>> with_directions({"flu_UP": ["IFIT1"], "flu_DN": ["RPL3"]})
    {'flu': {'IFIT1': 1, 'RPL3': -1}}
    """
    joined: dict[str, dict[str, int]] = {}
    for name, genes in sets.items():
        sided = _SIDE_OF_SET.fullmatch(str(name))
        direction = -1 if sided and sided[2].lower() != "up" else 1
        signs = joined.setdefault(sided[1] if sided else str(name), {})
        if isinstance(genes, Mapping):
            signs.update({cell_text(gene): _direction(cell_text(side), gene, name) for gene, side in genes.items()})
        else:
            signs.update(dict.fromkeys(map(cell_text, [genes] if isinstance(genes, str) else genes), direction))
    return joined

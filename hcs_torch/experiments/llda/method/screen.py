"""The input as one checked table of genes x experiments, with the names that each gene goes by."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.llda.method.names import EXPERIMENT_COLUMNS, GENE_COLUMNS, TREATMENT_COLUMNS
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.topics.defects import fitness_defect
from hcs_torch.tables.columns import candidates, plain, select
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.vocabulary import SYMBOL_HEADERS

EXPERIMENT_NAMES = EXPERIMENT_COLUMNS + TREATMENT_COLUMNS
_NO_GENE = r"((grand )?totals?|sum|mean|average|median|stdev)?:?"  # a spreadsheet's sums would top every topic


@dataclass
class Screen:
    """Scores, a row per gene."""

    scores: pd.DataFrame  # float64, NaN where missing; its index holds the identifiers
    names: pd.Index  # what each gene is called in the results: its symbol, if the table has one
    aliases: list[list[str]]  # its other names in the table, a list a column

    def find(self, wanted: Iterable[str]) -> np.ndarray:
        """The row of each ``wanted`` gene by any of its names, or else by one in another letter case; -1 if absent.

        >>> scores = pd.DataFrame(index=["YHR007C", "YML075C"])
        >>> Screen(scores, pd.Index(["ERG11", "HMG1"]), []).find(["erg11", "YML075C", "TP53"])
        array([ 0,  1, -1])
        """
        exact, loose = self._rows
        return np.array([exact[name] if name in exact else loose.get(name.casefold(), -1) for name in wanted], np.int64)

    def match(self, identifiers: pd.Index, names: pd.Index) -> np.ndarray:
        """The row of each of a model's genes; -1 if absent."""
        by_identifier, by_name = self.find(identifiers), self.find(names)
        rows = np.where(by_identifier >= 0, by_identifier, by_name)
        # A symbol may have passed to another gene, and one row must not count twice.
        rows[(by_identifier < 0) & np.isin(rows, by_identifier)] = -1
        return rows

    @cached_property
    def _rows(self) -> tuple[dict[str, int], dict[str, int]]:
        by_trust = (*self.aliases, self.names.tolist(), self.scores.index.tolist())
        exact = {name: row for names in by_trust for row, name in enumerate(names) if name}
        return exact, {name.casefold(): row for name, row in exact.items()}


def arrange(
    values: pd.DataFrame, texts: pd.DataFrame, options: LldaOptions, device: torch.device, ledger: Ledger
) -> Screen:
    """Check a matrix's ``values`` and its columns of text; with ``control``, turn intensities into defects."""
    values, texts = _checked(*_genes_as_rows(values, texts, ledger), options, ledger)
    tags = range(1, len(values) + 1) if options.control else None
    values.index = texts.index = keep_apart(values.index, "input", ledger, by=tags)
    aliases = candidates(texts.columns, GENE_COLUMNS)
    ledger.leave_out("column", "holds text", texts.columns.difference(aliases, sort=False))
    named_by_index = "gene" in options.columns or plain(values.index.name) in SYMBOL_HEADERS[1:]
    symbol = None if named_by_index else next(iter(candidates(aliases, SYMBOL_HEADERS)), None)
    symbols = pd.Series(values.index if symbol is None else texts[symbol].to_numpy(), values.index, object)
    symbols = symbols.where(symbols != "", symbols.index)
    if symbol is not None:
        symbols[:] = keep_apart(symbols, "input", ledger, by=values.index)
    if options.control:
        if values.index.is_unique and not symbols.is_unique:  # the identifiers are the tags'
            values.index = symbols.index = pd.Index(symbols, dtype=object, name="gene")
        first = ~values.index.duplicated()
        values, symbols, texts = _defects(values, options, device, ledger), symbols[first], texts[first]
    if not values.index.is_unique:
        raise InputError(
            f"input has duplicate genes ({some(values.index[values.index.duplicated()].unique())}); give each gene one "
            "row, set columns.gene to a column of unique names or, if these are the tags' intensities, set control"
        )
    shared = symbols.duplicated(keep=False)
    symbols[shared] = [f"{symbol} ({identifier})" for identifier, symbol in symbols[shared].items()]
    return Screen(values, pd.Index(symbols.to_numpy(), dtype=object), [texts[name].tolist() for name in aliases])


def _checked(
    values: pd.DataFrame, texts: pd.DataFrame, options: LldaOptions, ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Without the excluded experiments and the rows that are not genes."""
    if options.exclude:
        unwanted = select(values.columns, options.exclude, "exclude", "experiment")
        ledger.leave_out("experiment", "excluded", unwanted)
        values = values.drop(columns=unwanted)
    other = values.index.str.fullmatch(_NO_GENE, case=False)
    if other.any():
        rows = (values.index[at] or f"row {at + 1} of the table" for at in np.flatnonzero(other))
        ledger.leave_out("row", "names no gene", rows)
        values, texts = values[~other], texts[~other]
    if values.empty:
        raise InputError("input has no gene or no experiment left; it needs a row per gene and a column per experiment")
    if (infinite := np.isinf(values.to_numpy())).any():
        places = some((f"{values.index[row]} in {values.columns[at]}" for row, at in np.argwhere(infinite)), 3)
        raise InputError(f"input holds infinite scores ({places}); give finite ones, or leave those cells empty")
    return values, texts


def _genes_as_rows(values: pd.DataFrame, texts: pd.DataFrame, ledger: Ledger) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Also take a table with a row per experiment, and one with a row per score."""
    by_experiment = plain(values.index.name) in EXPERIMENT_NAMES
    other = candidates(texts.columns, GENE_COLUMNS if by_experiment else EXPERIMENT_NAMES)
    if other and values.shape[1] == 1:
        pairs = pd.MultiIndex.from_arrays([values.index, texts[other[0]]])
        if not pairs.is_unique:
            twice = (" and ".join(pair) for pair in pairs[pairs.duplicated()])
            raise InputError(f"input has duplicate rows for {some(twice, 3)}; give a gene one score in an experiment")
        wide = values.iloc[:, 0].set_axis(pairs).unstack().loc[pairs.unique(0), pairs.unique(1)]
        values = wide.T if by_experiment else wide
    elif by_experiment:
        if not values.index.is_unique:
            twice = iter(values.index[values.index.duplicated()].unique())
            raise InputError(
                f"input has several rows for {some(twice)}; give a row per gene and a column per experiment"
            )
        ledger.note(
            f"The first column is {values.index.name!r}, so rows were read as experiments and columns as genes."
        )
        values = values.T
    else:
        return values.copy(deep=False), texts.copy(deep=False)
    return values.rename_axis(index="gene", columns=None), pd.DataFrame(index=values.index)


def _defects(intensities: pd.DataFrame, options: LldaOptions, device: torch.device, ledger: Ledger) -> pd.DataFrame:
    controls = select(intensities.columns, options.control, "control", "column")
    treated = intensities.columns.difference(controls, sort=False)
    if len(controls) < 2 or treated.empty:
        raise InputError(
            f"control names {counted(len(controls), 'column')} of {intensities.shape[1]} ({some(controls)}); "
            "name at least two untreated columns, whose spread is the noise, and leave at least one treatment"
        )
    if len(dark := intensities.columns[intensities.median() <= 0]):
        raise InputError(
            f"half or more of the values of {some(dark)} are 0 or less, so they are not intensities; "
            "unset control if the table holds scores, or else set exclude to these columns"
        )
    gene, genes = pd.factorize(intensities.index)
    arrays = (torch.tensor(intensities[names].to_numpy().T, device=device) for names in (treated, controls))
    defects = fitness_defect(next(arrays), next(arrays), torch.tensor(gene, device=device)).cpu().numpy().T
    unscored = np.isnan(defects).all(1)
    if unscored.all():
        raise InputError(f"the controls ({some(controls)}) have no spread; name independent untreated replicates")
    ledger.leave_out("gene", "no signal in the controls", genes[unscored])
    return pd.DataFrame(defects, genes.rename(intensities.index.name), treated)

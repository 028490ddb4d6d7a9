"""From a well table and a layout to a screen: annotated wells, their features, reagents and groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.mram.method.times import in_time_order, settle_times
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.features import choose_features
from hcs_torch.tables.identify import describe
from hcs_torch.tables.layout import annotate
from hcs_torch.tables.roles import NEGATIVE, POSITIVE, SAMPLE
from hcs_torch.tables.values import natural_key

CHANCE_SHARE = 0.02  # of genes whose reagents may share a well position by chance: two do so in 1 of 96


@dataclass
class Screen:
    """Wells in a fixed order, so that the order of the input's rows changes nothing."""

    # plate, time, well, row, column, role, gene, reagent; `run` numbers each plate and time,
    # and `unit` is the well's row of `reagents`, or -1 if it has no gene.
    wells: pd.DataFrame
    features: pd.DataFrame  # numbers, in the input's order ...
    source: np.ndarray  # ... and the row of it that each well has
    times: list[str]
    reagents: pd.DataFrame  # gene, role, plate, reagent, and `group`: the reagent's row of `groups`
    groups: pd.DataFrame  # gene, role, plate (empty where a group spans plates); library genes first

    def keep_groups(self, kept: np.ndarray) -> np.ndarray:
        """Drop all groups but the ``kept`` ones, with their reagents; say which reagents stay."""
        staying = kept[self.reagents["group"]]
        self.reagents = self.reagents[staying].assign(group=lambda own: (kept.cumsum() - 1)[own["group"]])
        self.reagents, self.groups = self.reagents.reset_index(drop=True), self.groups[kept].reset_index(drop=True)
        return staying


def arrange(table: pd.DataFrame, layout: pd.DataFrame | None, options: MramOptions, ledger: Ledger) -> Screen:
    """Annotate the wells of ``table``, choose its features, and group wells into reagents and genes."""
    controls = {NEGATIVE: options.negative_controls, POSITIVE: options.positive_controls}
    wells = annotate(table, layout, options.columns, controls, ledger)
    features = choose_features(table, wells, options.features, options.exclude_features, options.columns, ledger)
    if "gene" not in wells:
        ledger.note("No gene is named, so every well is scored by itself; give a layout to score genes.")
        wells["gene"] = wells["role"].where(wells["role"] != SAMPLE, wells["plate"] + " " + wells["well"])
    given = set(wells.columns)
    wells = wells.assign(**{name: "" for name in ("reagent", "replicate", "library_plate") if name not in given})

    if not ((wells["role"] == SAMPLE) & (wells["gene"] != "")).any():
        raise InputError("no sample well has a gene; check the gene column, or name it with columns.gene")
    reagent = wells["reagent"].where(wells["reagent"] != "", wells["well"])
    wells["gene"] = keep_apart(wells["gene"], "the screen", ledger, by=reagent).to_numpy()
    wells = settle_times(wells, options.columns, ledger)
    times = in_time_order(wells["time"].unique())
    if len(times) == 1:
        wells["time"], times = "", [""]
    elif "" in times:
        raise InputError(f"wells {some(describe(wells[wells['time'] == '']))} have no time; give every well one")
    wells, features = _one_row_a_well(wells, features, ledger)
    plates = sorted(sorted(wells["plate"].unique()), key=natural_key)
    wells["run"] = _codes(wells["plate"], plates) * len(times) + _codes(wells["time"], times)
    wells["run"] = np.unique(wells["run"], return_inverse=True)[1]
    wells = wells.sort_values(["run", "row", "column"], kind="stable")
    wells = wells.astype(dict.fromkeys(["plate", "time", "well", "role", "gene", "reagent"], object))
    source = wells.index.to_numpy()
    wells = wells.reset_index(drop=True)

    reagents, groups = _group(wells, options.group == "plate", ledger)
    columns = ["plate", "time", "well", "row", "column", "role", "gene", "reagent", "run", "unit"]
    return Screen(wells[columns], features, source, times, reagents, groups)


def _codes(column: pd.Series, order: list[str]) -> np.ndarray:
    return pd.Index(order).get_indexer(column)


def _one_row_a_well(wells: pd.DataFrame, features: pd.DataFrame, ledger: Ledger) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Average the fields of a well, and join rows that hold different features of it. Other repeats are an error."""
    keys = ["plate", "time", "well"]
    if not wells.duplicated(keys).any():
        return wells, features
    rows = features.iloc[wells.index].set_axis(wells.index)
    finer = [wells[key] for key in (*keys, "field") if key in wells]
    repeated = (rows.notna().groupby(finer).transform("sum") > 1).any(axis=1)
    repeated |= wells.groupby(keys)["gene"].transform("nunique") > 1
    if repeated.any():
        raise InputError(
            f"the input has several rows for well {some(dict.fromkeys(describe(wells[repeated])), 3)}; remove the "
            "repeats, or name the column that tells them apart with columns.plate, columns.time or columns.field"
        )
    if "field" in wells and wells["field"].nunique() > 1:
        ledger.note("Wells have a row for each field or plane; these were averaged.")
    well = wells.groupby(keys, sort=False).ngroup()
    return wells[~well.duplicated()].reset_index(drop=True), rows.groupby(well).mean()


def _group(wells: pd.DataFrame, by_plate: bool, ledger: Ledger) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Number each well's reagent in ``wells["unit"]``, and list the reagents and their groups.

    Replicate wells of a library reagent are one unit. Every control well is its own, in a group for its plate.
    """
    sample, named = wells["role"] == SAMPLE, wells["gene"] != ""
    ledger.leave_out("well", "a sample without a gene", describe(wells[~named]))

    # Where each time point has its own plates, the n-th plate of one continues the n-th plate of the next.
    runs = wells.drop_duplicates("run")
    series = wells["plate"]
    if runs["time"].nunique() > 1 and runs["plate"].is_unique:
        nth = runs.groupby(["time", "replicate", "library_plate"]).cumcount()
        first = runs.groupby(["replicate", "library_plate", nth])["plate"].transform("first")
        series = wells["run"].map(first.set_axis(runs["run"]))

    # Without reagent names, wells are replicates if they lie in the same place on copies of a plate.
    nth = wells.groupby(["gene", "well", "time", "replicate"]).cumcount().add(1).astype(str)
    copy_of = wells["library_plate"].where(wells["library_plate"] != "", nth)
    place = wells["well"] + (" #" + copy_of).where(~copy_of.isin(["1", "all"]), "")
    wells["reagent"] = wells["reagent"].where(wells["reagent"] != "", place)

    keys = pd.DataFrame({"control": ~sample, "role": wells["role"], "gene": wells["gene"]})
    keys["plate"] = series.where(~sample | by_plate, "")
    keys["reagent"] = wells["reagent"].where(sample, wells["well"])
    keys = keys[named]
    keys["unit"] = keys.groupby(list(keys.columns)).ngroup()
    keys["group"] = keys.groupby(["control", "role", "gene", "plate"]).ngroup()
    wells["unit"] = keys["unit"].reindex(wells.index, fill_value=-1)

    reagents = keys.drop_duplicates("unit").sort_values("unit").reset_index(drop=True)
    groups = reagents.drop_duplicates("group")[["gene", "role", "plate"]].reset_index(drop=True)
    _remark(wells[sample & named], ledger)
    return reagents[["gene", "role", "plate", "reagent", "group"]], groups


def _remark(samples: pd.DataFrame, ledger: Ledger) -> None:
    genes = samples.groupby("gene").agg(reagents=("unit", "nunique"), places=("well", "nunique"))
    several = genes[genes["reagents"] > 1]
    shared = int((several["places"] == 1).sum())
    if shared > CHANCE_SHARE * len(several):
        ledger.note(
            f"For {shared:,} of {len(several):,} genes, all reagents lie in the same well position, so position "
            "effects can look like agreement between reagents. Compare with normalize=bscore."
        )
    if len(twins := genes.index[genes.index.str.casefold().duplicated(keep=False)]):
        ledger.note(f"Genes that differ only in letter case were kept apart: {some(twins, 6)}.")

"""From a well table and a layout to a screen: annotated wells and their features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.conditions import settle_design
from hcs_torch.arrayed.offtargets import pool_members
from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.errors import InputError, counted, some
from hcs_torch.ledger import Ledger
from hcs_torch.ops.segments import take
from hcs_torch.tables.columns import SOURCE, WELL_COLUMNS, candidates, find_well_columns, plain
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.doses import dose_columns, is_dose
from hcs_torch.tables.features import choose_features, is_object_number, without_annotations
from hcs_torch.tables.identify import describe
from hcs_torch.tables.layout import UNUSED, annotate
from hcs_torch.tables.roles import NEGATIVE, POSITIVE, SAMPLE
from hcs_torch.tables.sequences import Strand, seed_codes, sequence_column
from hcs_torch.tables.values import as_text, natural_key

TEXTS = ("plate", "condition", "well", "role", "gene", "reagent", "sequence", "replicate", "library_plate")
COMPOUND_HEADERS = (
    *("compound", "drug", "pertiname", "broadsample", "compoundname", "drugname", "cpdname", "cpd"),
    *("compoundid", "drugid", "cpdid", "chemical", "chemicalname", "substance", "molecule"),
)
# These name the treatment only where nothing else does.
VAGUE_HEADERS = (
    "treatmentname",
    "perturbagen",
    "pertid",
    "inhibitor",
    "agent",
    "samplename",
    "sample",
    "sampleid",
    "name",
)
PASSENGER_HEADERS = (
    *("sensesequence", "sensestrand", "senseseq", "sense", "sirnasensesequence", "sensesirnasequence"),
    *("passengersequence", "passengerstrand", "passengerseq", "passenger"),
)
PEEK = 2000  # rows that tell what a column holds
SHORTEST_SEQUENCE = 19  # letters
MOST_ALIKE = 0.2  # the share of pools that may hold one value; more are a readout that is mostly constant


@dataclass
class Screen:
    """Wells in a fixed order, so that the order of the input's rows changes nothing."""

    # The TEXTS; row and column, from 1, or 0 without wells; dose (NaN if none), dose_unit and dose_label;
    # and `run`, which numbers each plate and condition. `gene` also holds a compound.
    wells: pd.DataFrame
    features: pd.DataFrame  # numbers, in the input's order ...
    source: np.ndarray  # ... and the row of it that each well has
    conditions: pd.DataFrame  # a row a condition, by its label in `wells`; a column for each that varies
    strand: Strand = "guide"  # that of the sequences, by the name of their column
    dose_column: str | None = None  # its name in the input or layout

    @property
    def runs(self) -> pd.DataFrame:
        """The plate and condition of each run."""
        return self.wells.drop_duplicates("run")[["plate", "condition"]].reset_index(drop=True)

    @property
    def placed(self) -> bool:
        """Whether the wells have places on plates."""
        return bool(self.wells["row"].all())

    def values(self, features: slice | list[int], device: torch.device) -> Tensor:
        """Some features' raw values (features, wells) as float64; NaN where missing or infinite."""
        given = np.require(self.features.iloc[:, features].to_numpy(np.float64).T, requirements=["C", "W"])
        values = take(torch.from_numpy(given).to(device), torch.tensor(self.source, device=device))
        return values.nan_to_num_(torch.nan, torch.nan, torch.nan)

    def only(self, kept: np.ndarray) -> "Screen":
        """The screen without the wells that are false in ``kept``."""
        wells = self.wells[kept].reset_index(drop=True)
        wells["run"] = np.unique(wells["run"], return_inverse=True)[1]
        conditions = self.conditions[self.conditions.index.isin(wells["condition"])]
        return replace(self, wells=wells, source=self.source[kept], conditions=conditions)


def has_doses(wells: pd.DataFrame) -> bool:
    """Whether any treatment of ``wells`` was given at several doses."""
    dosed = wells[(wells["role"] == SAMPLE) & (wells["dose_label"] != "")]
    return bool(dosed.drop_duplicates(["gene", "dose_label"])["gene"].duplicated().any())


def arrange(table: pd.DataFrame, layout: pd.DataFrame | None, options: PlateOptions, ledger: Ledger) -> Screen:
    """Annotate the wells of ``table``, find their doses and conditions, and choose the features."""
    tables = [table] if layout is None else [table, layout]
    named = with_treatment(_with_compounds(options.columns, tables), [name for part in tables for name in part])
    controls = {NEGATIVE: options.negative_controls, POSITIVE: options.positive_controls}
    wells = annotate(table, layout, named, controls, ledger, whole_layout=True)
    spare = _spare_columns(table, wells, named)
    named, strand = _with_sequences(named, spare, ledger)
    wells = _name_treatments(wells.loc[:, ~wells.columns.str.startswith(UNUSED)], spare, named, ledger)

    design = settle_design(wells, spare.drop(columns=list(options.features), errors="ignore"), named, ledger)
    wells, conditions = design.wells, design.conditions
    if len(conditions) > 1 and "" in conditions.index:
        blank = describe(wells[wells["condition"] == ""].drop(columns="time", errors="ignore"))
        raise InputError(f"wells {some(blank)} have no {conditions.columns[-1]}; give every well one")
    wells = wells.assign(time=wells["condition"])  # messages name a well with it
    measured = table.drop(
        columns=[*design.used, sequence_column(table.columns, named.get("sequence"))], errors="ignore"
    )
    features = choose_features(measured, wells, options.features, options.exclude_features, named, ledger)
    if not options.features and wells["row"].all():
        features = without_annotations(features, wells[wells["role"] == SAMPLE], ledger)
    wells = _one_row_a_pool(wells, features, ledger)
    wells, features = _one_row_a_well(wells, features, any(map(is_object_number, table)), ledger)

    plates = pd.Index(sorted(sorted(wells["plate"].unique()), key=natural_key))
    run = plates.get_indexer(wells["plate"]) * len(conditions) + conditions.index.get_indexer(wells["condition"])
    wells = wells.assign(run=np.unique(run, return_inverse=True)[1]).sort_values(
        ["run", "row", "column"], kind="stable"
    )
    wells = wells.astype(dict.fromkeys([*TEXTS, "dose_unit", "dose_label"], object))
    kept = [*TEXTS, "row", "column", "dose", "dose_unit", "dose_label", "run"]
    return Screen(
        wells[kept].reset_index(drop=True), features, wells.index.to_numpy(), conditions, strand, design.dose_column
    )


def with_treatment(named: Mapping[str, str], header: list[str]) -> dict[str, str]:
    """``named``, with a less usual column as the treatment if ``header`` has no usual one for genes or treatments."""
    taken = {"gene", "treatment"} & {*named, *find_well_columns(header, named)}
    found = candidates([name for name in header if name not in named.values()], (*COMPOUND_HEADERS, *VAGUE_HEADERS))
    return {**named, "treatment": found[0]} if found and not taken else dict(named)


def _with_compounds(named: Mapping[str, str], tables: list[pd.DataFrame]) -> dict[str, str]:
    """``named``, with the compound as the treatment where a gene column only says what each compound targets."""
    for table in tables if named.keys().isdisjoint({"gene", "treatment", "condition"}) else ():
        compounds, genes = candidates(table.columns, COMPOUND_HEADERS), candidates(table.columns, WELL_COLUMNS["gene"])
        if compounds and genes:
            pairs = pd.DataFrame({"compound": as_text(table[compounds[0]]), "gene": as_text(table[genes[0]])})
            pairs = pairs[pairs["compound"] != ""].drop_duplicates()
            if pairs["compound"].is_unique and len(pairs) > 2:
                return {**named, "treatment": compounds[0]}
    return dict(named)


def _with_sequences(named: dict[str, str], spare: pd.DataFrame, ledger: Ledger) -> tuple[dict[str, str], Strand]:
    """``named``, with a column of passenger strands if no other has sequences, and the strand that its name says."""
    column, passengers = sequence_column(spare.columns, named.get("sequence")), candidates(spare, PASSENGER_HEADERS)
    if column is not None or "sequence" in named:
        return named, "passenger" if column in passengers else "guide"
    if found := [name for name in passengers if _holds_sequences(spare[name])]:
        ledger.note(f"{found[0]!r} was taken to hold passenger strands; see columns.sequence.")
        return {**named, "sequence": found[0]}, "passenger"
    if unread := [name for name in spare.select_dtypes(exclude="number") if _holds_sequences(spare[name])]:
        ledger.note(
            f"{some(unread, 3)} seems to hold sequences but was not read, so no seed effect was corrected. "
            "For siRNAs in experiment=plates, set columns.sequence and strand."
        )
    return named, "guide"


def _holds_sequences(column: pd.Series) -> bool:
    texts = [
        pool_members(text)[0] for text in as_text(column.head(PEEK)) if len(text.strip(";,|/ ")) >= SHORTEST_SEQUENCE
    ]
    return bool(2 * (seed_codes(texts) >= 0).sum() > len(texts))


def _spare_columns(table: pd.DataFrame, wells: pd.DataFrame, named: Mapping[str, str]) -> pd.DataFrame:
    """The columns of the input and layout that may hold doses, conditions or sequences, a row for each well."""
    from_layout = wells.loc[:, wells.columns.str.startswith(UNUSED)].rename(columns=lambda x: x.removeprefix(UNUSED))
    found = find_well_columns([*table.columns, *from_layout.columns], named)
    open_roles = ("condition", "treatment", "role")  # a column called Type may hold cell lines
    identifiers = {name for role, names in found.items() if role not in open_roles for name in names}
    needless = [*from_layout.columns, *_continuous(table, named)]
    from_input = table.drop(columns=needless, errors="ignore").reset_index(drop=True)
    from_input = from_input if len(from_input) == len(wells) else from_input.loc[wells.index]
    return pd.concat([from_input, from_layout], axis=1).drop(columns=[*identifiers, SOURCE], errors="ignore")


def _continuous(table: pd.DataFrame, named: Mapping[str, str]) -> list[str]:
    """The unnamed columns of a long table whose numbers mostly differ. Passing them over saves a copy of most."""
    if len(table) < PEEK:
        return []
    given, numbers = set(map(plain, named.values())), table[:PEEK].select_dtypes("float")
    distinct = (np.diff(np.sort(numbers.to_numpy(float, na_value=np.nan).T)) > 0).sum(1)
    return [name for name in numbers.columns[2 * distinct > PEEK] if not (plain(name) in given or is_dose(name))]


def _name_treatments(
    wells: pd.DataFrame, spare: pd.DataFrame, named: Mapping[str, str], ledger: Ledger
) -> pd.DataFrame:
    """Give every well a gene, and a blank for each other name that the tables lack."""
    # A column with one treatment throughout was passed over, since it tells no wells apart; their doses may.
    lone = find_well_columns(spare.columns, named).get("treatment", [])
    if "gene" not in wells and lone and dose_columns(spare.columns, named.get("dose")):
        given = as_text(spare[lone[0]])
        wells = wells.assign(gene=wells["role"].where(wells["role"] != SAMPLE, given)) if given.any() else wells
    if "gene" not in wells:
        ledger.note("No gene is named, so every well is scored by itself; give a layout to score genes.")
        wells = wells.assign(gene=wells["role"].where(wells["role"] != SAMPLE, wells["plate"] + " " + wells["well"]))
    if not ((wells["role"] == SAMPLE) & (wells["gene"] != "")).any():
        raise InputError("no sample well has a gene; check the gene column, or name it with columns.gene")
    sequences = sequence_column(spare.columns, named.get("sequence"))
    wells = wells.assign(**{name: "" for name in ("reagent", "replicate", "library_plate") if name not in wells})
    wells["sequence"] = "" if sequences is None else as_text(spare[sequences])
    wells["reagent"] = wells["reagent"].where(wells["reagent"] != "", wells["sequence"])
    reagent = wells["reagent"].where(wells["reagent"] != "", wells["well"])
    return wells.assign(gene=keep_apart(wells["gene"], "the screen", ledger, by=reagent).to_numpy())


def _one_row_a_pool(wells: pd.DataFrame, features: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Join the rows that list the members of a pool, each with the pool's one measurement."""
    placed = wells["row"].all()
    keys = ["plate", "condition", "gene", "dose_label", "replicate", *(["well"] if placed else [])]
    listed = wells[wells.duplicated(keys, keep=False) & (wells["role"] == SAMPLE)]
    if listed.empty or (placed and listed["reagent"].nunique() <= listed["gene"].nunique()):
        return wells
    group = listed.groupby(keys).ngroup()
    measurement = pd.util.hash_pandas_object(features.iloc[listed.index], index=False).set_axis(listed.index)
    pooled = measurement.groupby(group).transform("nunique") == 1
    if not placed and (pooled.mean() < 0.5 or measurement[pooled].value_counts().iloc[0] > MOST_ALIKE * pooled.sum()):
        return wells
    members, group = listed[pooled], group[pooled]
    first = members.index[~group.duplicated()]
    ledger.note(f"Rows that repeat one measurement of a gene were taken as a pool: {counted(len(first), 'pool')}.")
    wells = wells.drop(index=members.index.difference(first))
    for name in ("reagent", "sequence"):
        pools: dict[int, set[str]] = {}
        for number, text in zip(group.tolist(), members[name].tolist(), strict=True):
            pools.setdefault(number, set()).add(text)
        wells.loc[first, name] = [";".join(sorted(texts - {""})) for texts in pools.values()]
    return wells


def _one_row_a_well(
    wells: pd.DataFrame, features: pd.DataFrame, objects: bool, ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Average a well's fields or ``objects``, and join rows with different features. Other repeats are errors."""
    keys = ["plate", "condition", "well"]
    if not wells.duplicated(keys).any():
        return wells, features
    rows = features.iloc[wells.index].set_axis(wells.index)
    repeated = wells.groupby(keys)["gene"].transform("nunique") > 1
    if not objects:
        finer = [wells[key] for key in (*keys, "field") if key in wells]
        repeated |= (rows.notna().groupby(finer).transform("sum") > 1).any(axis=1)
    if repeated.any():
        raise InputError(
            f"the input has several rows for well {some(dict.fromkeys(describe(wells[repeated])), 3)}; remove the "
            "repeats, or name the column that tells them apart with columns.plate, columns.time or columns.field"
        )
    if objects:
        ledger.note("The input has a row for each object; these were averaged by well.")
    elif "field" in wells and wells["field"].nunique() > 1:
        ledger.note("Wells have a row for each field or plane; these were averaged.")
    well = wells.groupby(keys, sort=False).ngroup()
    return wells[~well.duplicated()].reset_index(drop=True), rows.groupby(well).mean()

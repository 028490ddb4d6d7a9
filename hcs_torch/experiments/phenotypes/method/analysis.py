"""Single-cell phenotyping from end to end."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hcs_torch.cellular.treatments import CONTROL, is_named, mark_controls
from hcs_torch.cellular.wells import find_wells
from hcs_torch.errors import InputError, some
from hcs_torch.experiments.phenotypes.method import clusters, controls, network, penetrance, quality, replicates
from hcs_torch.experiments.phenotypes.method.cells import Cells, choose_features, drop_incomplete
from hcs_torch.experiments.phenotypes.method.model import Examples, PhenotypeModel
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.result import Result, empty_table
from hcs_torch.tables.cell_table import CellTable

_NAMED_BY_USERS = ("cells", "distances", "floors")  # tables whose columns may have any name
_OPTIONAL = ("gene", "reagent", "condition", "replicate", "source_gene", "target_gene")  # columns, dropped if blank


@dataclass(repr=False)
class PhenotypesResult(Result):
    """The tables of a run, named as their files are. One that could not be computed is empty: see ``stopped``."""

    ledger: Ledger
    model: PhenotypeModel | None = None
    stopped: str = ""  # what could not be computed, and why
    features: list[str] = field(default_factory=list)  # those in use
    cells: pd.DataFrame = empty_table()
    wells: pd.DataFrame = empty_table()
    treatments: pd.DataFrame = empty_table()
    genes: pd.DataFrame = empty_table()
    plates: pd.DataFrame = empty_table()
    quality: pd.DataFrame = empty_table()
    quality_curve: pd.DataFrame = empty_table()
    quality_sheet: pd.DataFrame = empty_table()
    qc_path: pd.DataFrame = empty_table()
    control_curve: pd.DataFrame = empty_table()
    bic: pd.DataFrame = empty_table()
    components: pd.DataFrame = empty_table()
    clusters: pd.DataFrame = empty_table()
    cluster_features: pd.DataFrame = empty_table()
    importance: pd.DataFrame = empty_table()
    dendrogram: pd.DataFrame = empty_table()
    typical_cells: pd.DataFrame = empty_table()
    cell_map: pd.DataFrame = empty_table()  # the first components of some clustered cells
    signatures: pd.DataFrame = empty_table("plate", "well", "treatment", "cluster", "cells", "share")
    treatment_signatures: pd.DataFrame = empty_table()
    distances: pd.DataFrame = empty_table("treatment")
    floors: pd.DataFrame = empty_table()
    nodes: pd.DataFrame = empty_table()
    edges: pd.DataFrame = empty_table(*network.EDGE_COLUMNS[:6])
    unconfirmed_edges: pd.DataFrame = empty_table()
    replicate_pairs: pd.DataFrame = empty_table()  # the points behind `agreement`
    agreement: pd.DataFrame = empty_table()


def analyse(
    table: CellTable,
    layout: pd.DataFrame | None,
    labels: pd.DataFrame | None,
    model: PhenotypeModel | None,
    options: PhenotypesOptions,
    ledger: Ledger,
) -> PhenotypesResult:
    """Clean the cells, score them against the controls, cluster the unusual ones, and link the treatments."""
    result = PhenotypesResult(ledger)
    with ledger.stage("arrange"):
        cells, measured = _arrange(table, layout, model, options, ledger)
        result.features = drop_incomplete(cells, model.control.features if model else measured, model is not None)
        cells.sort(result.features)
    with ledger.stage("cell quality"):
        examples, per_cell = _judge_quality(cells, labels, model, options, result)
    pooled = options.scale == "pooled"
    scored = (
        controls.apply_controls(cells, model.control, pooled)
        if model
        else controls.fit_controls(cells, result.features, options)
    )
    outside = None if isinstance(scored, str) else cells.where(scored.scores < scored.model.cut)
    with ledger.stage("penetrance"):
        calls = not isinstance(scored, str) and not scored.model.doubt
        result.wells = penetrance.well_table(cells, outside, calls, options)
        result.treatments = penetrance.treatment_table(result.wells, calls, options, ledger)
    cluster, scores, cut = np.zeros(len(table), np.int16), np.full(len(table), np.nan), 0.0
    if isinstance(scored, str):
        result.stopped = (
            f"Cells were counted, but penetrance, clusters and the network could not be computed: {scored}."
        )
    else:
        assert outside is not None
        scores, cut, result.features = scored.scores, scored.model.cut, scored.model.features
        result.qc_path, result.control_curve, result.wells["in_model"] = scored.qc_path, scored.curve, scored.in_model
        result.genes = penetrance.gene_table(result.treatments, options)
        result.plates = penetrance.plate_table(result.wells, options.nu, ledger)
        settings = {key: getattr(options, key) for key in options.FITTED}
        settings |= {"control": sorted(set(cells.wells["treatment"][cells.wells["role"] == CONTROL]))}
        result.model = model or PhenotypeModel(scored.model, None, examples, settings | {"seed": options.seed})
        cluster = _phenotypes(cells, scored, outside, model is not None, options, result)
    per_cell |= {
        "left_out": pd.Categorical.from_codes(cells.reason, cells.reasons),
        "control_score": scores - cut,
        "outside": pd.arrays.BooleanArray(scores < cut, np.isnan(scores)),
        "cluster": pd.arrays.IntegerArray(cluster, cluster == 0),
    }
    result.cells = _cell_table(cells, per_cell, measured)
    for name, own in result.tables().items():
        if blank := [
            column
            for column in _OPTIONAL
            if column in own and name not in _NAMED_BY_USERS and (own[column] == "").all()
        ]:
            setattr(result, name, own.drop(columns=blank))
    return result


def _arrange(
    table: CellTable,
    layout: pd.DataFrame | None,
    model: PhenotypeModel | None,
    options: PhenotypesOptions,
    ledger: Ledger,
) -> tuple[Cells, list[str]]:
    """The cells in their wells, and the columns that measure them."""
    control = options.control or tuple(model.settings["control"] if model else ())
    wells, about = find_wells(table.labels, layout, options.columns, control, ledger)
    if len(wells) > 1 and len(wells) >= (about["well"] >= 0).sum():
        raise InputError("the input has one row a well; give a row for each cell, or use experiment=mram for wells")
    control = options.control or tuple(name for name in control if is_named(wells, name))
    loss = f"{len(table):,} cells in {len(wells):,} wells were read, but without controls no penetrance can be computed"
    wells = mark_controls(wells, control, options.positive_controls, loss, ledger)
    cells = Cells(wells, about, table.numbers, choose_device(options.device), ledger)
    if model is None:
        return cells, choose_features(table, cells, options.features, options.exclude_features)
    needed = list(dict.fromkeys([*model.control.features, *(model.examples.features if model.examples else ())]))
    if lacking := [name for name in needed if name not in table.numbers]:
        raise InputError(
            f"the input lacks the model's features {some(lacking)}; measure the plates alike, or drop model"
        )
    return cells, needed


def _judge_quality(
    cells: Cells,
    labels: pd.DataFrame | None,
    model: PhenotypeModel | None,
    options: PhenotypesOptions,
    result: PhenotypesResult,
) -> tuple[Examples | None, dict[str, object]]:
    """Leave out the poor cells if there are examples of them, and else draw up a sheet to label."""
    examples, seed = (model.examples, model.settings["seed"]) if model else (None, options.seed)
    if labels is not None:
        labelled = quality.match_labels(
            labels, cells, quality.quality_features(result.features, options.quality_features), options
        )
        examples, (result.quality, result.quality_curve) = labelled.examples, quality.evaluate(labelled, seed)
    if examples:
        return examples, {"p_good": quality.drop_poor(cells, examples, seed)}
    if not model:
        sheet, rows = quality.labelling_sheet(
            cells, quality.quality_features(result.features, options.quality_features), seed
        )
        result.quality_sheet = sheet.assign(**{axis: values[rows] for axis, values in cells.positions().items()})
    return None, {}


def _phenotypes(
    cells: Cells,
    scored: controls.Scored,
    outside: np.ndarray,
    saved: bool,
    options: PhenotypesOptions,
    result: PhenotypesResult,
) -> np.ndarray:
    """Add the clusters, signatures, network and replicate agreement to ``result``; return each cell's cluster."""
    assert result.model
    ledger, wells, features, every = cells.ledger, result.wells, result.features, options.signature_cells == "all"
    copies = replicates.find_replicates(cells, options.seed)
    result.replicate_pairs = replicates.penetrance_pairs(cells, outside, copies, options.min_cells)
    result.agreement = replicates.agreement(result.replicate_pairs)
    if doubt := scored.model.doubt:
        result.stopped = (
            f"Only a rough penetrance was computed, and no hits, clusters or network: {doubt}. "
            "Add control wells, or choose fewer features."
        )
        return np.zeros(len(cells.well), np.int16)
    hit = wells["hit"].fillna(False).to_numpy(bool)
    rows = cells.rows(wells["role"] != CONTROL) if every else outside[hit[cells.well[outside]]]
    found: clusters.Clustered | str
    with ledger.stage("clusters"):
        if not len(rows):
            found = (
                "every well is a control"
                if (wells["role"] == CONTROL).all()
                else f"no treated well of {options.min_cells} cells or more reaches {options.min_penetrance:.0%}"
            )
        elif not saved:
            found = clusters.find_clusters(cells, rows, features, scored.scale, options)
        elif result.model.clusters:
            found = clusters.assign_clusters(cells, rows, features, scored.scale, result.model.clusters)
            found = found if found.cluster.any() else "no cell falls in one of the model's clusters"
        else:
            found = "the model has no clusters"
    if isinstance(found, str):
        remedy = " signature_cells=all also finds shifts that stay inside the boundary."
        remedy = "" if every or saved or (wells["role"] == CONTROL).all() else remedy
        result.stopped = f"Penetrance was computed, but no clusters, signatures or network: {found}.{remedy}"
        return np.zeros(len(cells.well), np.int16)
    result.model.clusters, result.bic = found.model, found.bic
    with ledger.stage("describe"):
        vars(result).update(clusters.describe_clusters(cells, found, features, scored.scale, options.seed))

    with ledger.stage("network"):
        counts = network.count_clusters(cells, found.cluster, len(result.clusters), copies.half)
        result.signatures = network.signature_table(wells[["plate", "well", "treatment"]], counts.sum(1))
        hits = result.treatments["treatment"][result.treatments["hit"].fillna(False)]
        eligible = wells["hit"].notna() if every else wells["treatment"].isin(hits)
        wells["replicate_distance"], kept = network.reproducible_wells(
            cells, counts.sum(1), eligible.to_numpy(), options
        )
        wells["in_network"] = kept
        if kept.any():
            tables, pairs = network.link_treatments(cells, counts, kept, copies, result.treatments, options)
            vars(result).update(tables)
            result.replicate_pairs = pd.concat([result.replicate_pairs, pairs], ignore_index=True)
            result.agreement = replicates.agreement(result.replicate_pairs)
    if len(result.nodes) < 2:
        few_hits = not every and len(hits) < 2
        count = "only one" if (len(hits) if few_hits else kept.any()) else "no"
        lack = "is a hit" if few_hits else f"has two wells within {options.replicate_distance:g} of each other"
        result.stopped = f"Penetrance, clusters and signatures were computed, but no network: {count} treatment {lack}."
    return found.cluster


def _cell_table(cells: Cells, found: dict[str, object], measured: list[str]) -> pd.DataFrame:
    """Every cell of the input with what was found, then its objects' numbers and its features, which are not copied."""
    own = {**dict(cells.names(slice(None)).items()), **cells.positions(), **found}
    objects = [name for name in cells.numbers if name.endswith("_Number_Object_Number")]
    features = {f"{name} (feature)" if name in own else name: cells.numbers[name] for name in (*objects, *measured)}
    return pd.DataFrame(own | features, copy=False)

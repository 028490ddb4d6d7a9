"""Single-cell phenotyping from end to end."""

import numpy as np
import pandas as pd

from hcs_torch.cellular.features import CUT, take_cut_cells
from hcs_torch.cellular.position import PlatePositions
from hcs_torch.cellular.treatments import CONTROL, is_named, mark_controls
from hcs_torch.cellular.wells import find_wells
from hcs_torch.errors import InputError, some
from hcs_torch.experiments.phenotypes.method import (
    checks,
    clusters,
    controls,
    fields,
    gaps,
    hits,
    network,
    penetrance,
    portraits,
    quality,
    replicates,
    shifts,
)
from hcs_torch.experiments.phenotypes.method.cells import Cells, choose_features, without_copies
from hcs_torch.experiments.phenotypes.method.model import Examples, PhenotypeModel
from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.tables.cell_table import CellTable

_NAMED_BY_USERS = ("cells", "distances", "floors")  # tables whose columns may have any name
_OPTIONAL = ("gene", "reagent", "condition", "dose", "replicate", "source_gene", "target_gene")  # dropped if blank


def analyse(
    table: CellTable,
    layout: pd.DataFrame | None,
    labels: pd.DataFrame | None,
    model: PhenotypeModel | None,
    options: PhenotypesOptions,
    ledger: Ledger,
) -> PhenotypesResult:
    """Clean the cells, score them against the controls, test the treatments, cluster the hits' cells and link them."""
    result = PhenotypesResult(ledger, fitted=model is None)
    with ledger.stage("arrange"):
        is_cut = take_cut_cells(table)
        cells, measured = _arrange(table, layout, model, options, ledger)
        cells = without_copies(cells, measured)
        cells.leave_out(cells.where(is_cut & (cells.reason == 0)), CUT)
        wanted = model.control.features if model else measured
        wanted = gaps.settle_undefined(cells, wanted, keep_all=model is not None)
        result.features, lacking = gaps.drop_incomplete(cells, wanted, keep_all=model is not None)
        cells.sort(result.features)
        positions = PlatePositions.of(cells.wells)
    with ledger.stage("cell quality"):
        examples, per_cell = _judge_quality(cells, labels, model, options, result)
    scored = (
        controls.apply_controls(cells, model.control, positions, options)
        if model
        else controls.fit_controls(cells, result.features, positions, options)
    )
    cluster, scores = np.zeros(len(table), np.int16), np.full(len(table), np.nan)
    if isinstance(scored, str):
        _count(cells, None, positions, options, result)
        result.stopped = (
            f"Cells were counted, but penetrance, clusters and the network could not be computed: {scored}."
        )
        checks.check_control_cells(result.wells, 0, scored, ledger)
    else:
        scored.scores[fields.drop_stray_fields(cells, scored.scores < scored.model.cut)] = np.nan
        scores, result.features = scored.scores - scored.model.cut, scored.model.features
        result.model = model or PhenotypeModel(scored.model, None, examples, _settled(cells.wells, options))
        with ledger.stage("penetrance"):
            _count(cells, cells.where(scores < 0), positions, options, result)
            _test(cells, scored, positions, options, result)
        with ledger.stage("describe"):
            result.treatment_features = portraits.treatment_features(scored.well_means.means, result.wells)
            result.example_cells = portraits.example_cells(cells, scored, result.hits, options.seed)
            result.projection = portraits.project(cells, scored, result.hits, options.seed)
        cluster = _phenotypes(cells, scored, options, result)
        checks.check_replicates(result.agreement, result.treatments["hit"], ledger)
    checks.check_gaps(result.wells, lacking, options.fdr, ledger)
    per_cell |= {
        "left_out": pd.Categorical.from_codes(cells.reason, cells.reasons),
        "control_score": scores,
        "outside": pd.arrays.BooleanArray(scores < 0, np.isnan(scores)),
        "cluster": pd.arrays.IntegerArray(cluster, cluster == 0),
    }
    result.cells = _cell_table(cells, per_cell, measured)
    _drop_blank_columns(result)
    return result


def _settled(wells: pd.DataFrame, options: PhenotypesOptions) -> dict[str, object]:
    """The settings that a model carries to later plates."""
    control = sorted(set(wells["treatment"][wells["role"] == CONTROL]))
    return {key: getattr(options, key) for key in options.FITTED} | {"control": control, "seed": options.seed}


def _count(
    cells: Cells,
    outside: np.ndarray | None,
    positions: PlatePositions,
    options: PhenotypesOptions,
    result: PhenotypesResult,
) -> None:
    """Add the wells and the treatments to ``result``, with their losses of cells."""
    result.wells = penetrance.well_table(cells, outside)
    treatments = penetrance.treatment_table(result.wells, cells.ledger)
    result.treatments = hits.call_cell_loss(
        result.wells, treatments, positions if options.position else None, options.fdr, cells.ledger
    )


def _test(
    cells: Cells,
    scored: controls.Scored,
    positions: PlatePositions,
    options: PhenotypesOptions,
    result: PhenotypesResult,
) -> None:
    """Add the hits, the genes and the plates to ``result``, and check what they rest on."""
    ledger, doubt = result.ledger, scored.model.doubt
    vars(result).update(scored.tables)
    result.wells = wells = result.wells.assign(in_model=scored.in_model, **scored.well_means.shifts)
    if result.fitted or doubt:
        checks.check_control_cells(wells, len(result.features), doubt, ledger)
    spoilt = np.zeros(len(wells), bool)
    if not doubt:
        chance, corrected = shifts.chance_shifts(cells, scored, options.seed), positions if options.position else None
        treatments, null = hits.call_hits(wells, result.treatments, chance, corrected, options)
        checks.check_control_wells(wells, null, ledger)
        if null and null.spoilt.any():
            spoilt = null.spoilt
            treatments = penetrance.with_penetrance_of(wells[~spoilt], treatments)
        of_a_hit = wells["treatment"].map(treatments.set_index("treatment")["hit"]).astype("boolean")
        reached = penetrance.reaches_the_cut(wells, options)
        wells["hit"] = (reached & of_a_hit).where(reached.notna() & of_a_hit.notna())
        small = wells[(wells["role"] != CONTROL) & (wells["cells"] < options.min_cells)]
        ledger.leave_out("well", f"no hit call: under {options.min_cells} cells", small["plate"] + " " + small["well"])
        hit_wells = wells.groupby("treatment")["hit"].sum().astype(int)
        result.treatments = treatments.assign(hit_wells=treatments["treatment"].map(hit_wells))
        result.null_source = null.source if null else ""
    result.genes = penetrance.gene_table(result.treatments, options)
    result.plates = penetrance.plate_table(wells, spoilt, options.nu, ledger)
    hit_share = len(result.hits) / max(result.treatments["hit"].count(), 1)
    positions.check(scored.well_means.share, options.position, hit_share, ledger)
    checks.check_positives(result.treatments, result.plates, options, ledger)


def _drop_blank_columns(result: PhenotypesResult) -> None:
    for name, table in result.tables().items():
        optional = () if name in _NAMED_BY_USERS else table.columns.intersection(_OPTIONAL)
        if blank := [column for column in optional if (table[column] == "").all()]:
            setattr(result, name, table.drop(columns=blank))


def _arrange(
    table: CellTable,
    layout: pd.DataFrame | None,
    model: PhenotypeModel | None,
    options: PhenotypesOptions,
    ledger: Ledger,
) -> tuple[Cells, list[str]]:
    """The cells in their wells, and the columns that measure them."""
    control = options.control or tuple(model.settings["control"] if model else ())
    wells, about = find_wells(table.labels, layout, options.columns, control, ledger, empty_wells=True)
    if len(wells) > 1 and np.bincount(about["well"] + 1)[1:].max() == 1:
        raise InputError("the input has one row a well; give a row for each cell, or use experiment=profiles")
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
    cells: Cells, scored: controls.Scored, options: PhenotypesOptions, result: PhenotypesResult
) -> np.ndarray:
    """Add the clusters, signatures, network and replicate agreement to ``result``; return each cell's cluster."""
    assert result.model
    outside, copies = cells.where(scored.scores < scored.model.cut), replicates.find_replicates(cells, options.seed)
    result.replicate_pairs = replicates.penetrance_pairs(cells, outside, copies, options.min_cells)
    result.agreement = replicates.agreement(result.replicate_pairs)
    if doubt := scored.model.doubt:
        result.stopped = (
            f"Only a rough penetrance was computed, and no hits, clusters or network: {doubt}. "
            "Add control wells, or choose fewer features."
        )
        return np.zeros(len(cells.well), np.int16)
    with cells.ledger.stage("clusters"):
        found = _cluster(cells, outside, scored, options, result)
    if isinstance(found, str):
        could_help = options.signature_cells != "all" and result.fitted and (result.wells["role"] != CONTROL).any()
        remedy = " signature_cells=all also finds shifts that stay inside the boundary." if could_help else ""
        result.stopped = f"Penetrance was computed, but no clusters, signatures or network: {found}.{remedy}"
        return np.zeros(len(cells.well), np.int16)
    result.model.clusters, result.bic = found.model, found.bic
    with cells.ledger.stage("describe"):
        vars(result).update(clusters.describe_clusters(cells, found, result.features, scored.scale, options.seed))
    with cells.ledger.stage("network"):
        _link(cells, found.cluster, copies, options, result)
    return found.cluster


def _cluster(
    cells: Cells, outside: np.ndarray, scored: controls.Scored, options: PhenotypesOptions, result: PhenotypesResult
) -> clusters.Clustered | str:
    """The clusters of the outside cells of hit wells, or of all treated cells; or why there are none."""
    assert result.model
    wells, treated = result.wells, result.wells["role"] != CONTROL
    chosen = (wells["hit"] if result.null_source else penetrance.reaches_the_cut(wells, options)).fillna(False)
    every = options.signature_cells == "all"
    rows = cells.rows(treated) if every else outside[chosen.to_numpy(bool)[cells.well[outside]]]
    if not treated.any():
        return "every well is a control"
    if not len(rows):
        if penetrance.reaches_the_cut(wells, options).any():
            return "no treatment is a hit"
        return f"no treated well of {options.min_cells} cells or more reaches {options.min_penetrance:.0%}"
    if result.fitted:
        return clusters.find_clusters(cells, rows, result.features, scored.scale, options)
    if not result.model.clusters:
        return "the model has no clusters"
    found = clusters.assign_clusters(cells, rows, result.features, scored.scale, result.model.clusters)
    return found if found.cluster.any() else "no cell falls in one of the model's clusters"


def _link(
    cells: Cells,
    cluster: np.ndarray,
    copies: replicates.Replicates,
    options: PhenotypesOptions,
    result: PhenotypesResult,
) -> None:
    """Add the signatures and the network to ``result``."""
    wells, every = result.wells, options.signature_cells == "all"
    counts = network.count_clusters(cells, cluster, len(result.clusters), copies.half)
    result.signatures = network.signature_table(wells[["plate", "well", "treatment"]], counts.sum(1))
    eligible = penetrance.reaches_the_cut(wells, options).notna() if every else wells["treatment"].isin(result.hits)
    wells["replicate_distance"], kept = network.reproducible_wells(cells, counts.sum(1), eligible.to_numpy(), options)
    wells["in_network"] = kept
    if kept.any():
        tables, pairs = network.link_treatments(cells, counts, kept, copies, result.treatments, options)
        vars(result).update(tables)
        result.replicate_pairs = pd.concat([result.replicate_pairs, pairs], ignore_index=True)
        result.agreement = replicates.agreement(result.replicate_pairs)
    if len(result.nodes) < 2:
        few_hits = not every and len(result.hits) < 2
        count = "only one" if (len(result.hits) if few_hits else kept.any()) else "no"
        lack = "is a hit" if few_hits else f"has two wells within {options.replicate_distance:g} of each other"
        result.stopped = f"Penetrance, clusters and signatures were computed, but no network: {count} treatment {lack}."


def _cell_table(cells: Cells, found: dict[str, object], measured: list[str]) -> pd.DataFrame:
    """Every cell of the input with what was found, then its objects' numbers and its features, which are not copied."""
    about = {**dict(cells.names(slice(None)).items()), **cells.positions(), **found}
    objects = [name for name in cells.numbers if name.endswith("_Number_Object_Number")]
    features = {f"{name} (feature)" if name in about else name: cells.numbers[name] for name in (*objects, *measured)}
    return pd.DataFrame(about | features, copy=False)

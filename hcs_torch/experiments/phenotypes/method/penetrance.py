"""Penetrance, the share of cells outside the control boundary, by well, treatment, gene and plate."""

import numpy as np
import pandas as pd
import torch
from scipy.special import stdtrit

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import some
from hcs_torch.experiments.phenotypes.method.cells import Cells
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.plates.normalize import separation
from hcs_torch.tables.roles import POSITIVE

Z_95 = 1.959964
UNEVEN_LOSS = 0.2  # a treatment that loses this much more of its cells than the typical one may be losing a phenotype
ABOUT_A_WELL = ["plate", "well", "treatment", "gene", "reagent", "condition", "dose", "replicate", "role"]
LOSSES = {"incomplete": "a value is missing", "poor_quality": "poor quality"}


def wilson(share: pd.Series, cells: pd.Series) -> dict[str, pd.Series]:
    """The ends of Wilson's 95% interval.

    >>> {end: round(value[0], 3) for end, value in wilson(pd.Series([0.1]), pd.Series([100])).items()}
    {'low': np.float64(0.055), 'high': np.float64(0.174)}
    """
    width = Z_95**2 / cells
    middle, half = share + width / 2, np.sqrt(width * share * (1 - share) + width**2 / 4)
    return {
        "low": ((middle - half) / (1 + width)).clip(0, share),
        "high": ((middle + half) / (1 + width)).clip(share, 1),
    }


def well_table(cells: Cells, outside: np.ndarray | None) -> pd.DataFrame:
    """A row a well. Without ``outside``, the rows of the cells that are, it has only the counts."""
    wells = cells.wells[ABOUT_A_WELL].assign(cells_read=cells.count(np.flatnonzero(cells.well >= 0)))
    for column, reason in LOSSES.items():
        if reason in cells.reasons:
            wells[column] = cells.count(np.flatnonzero(cells.reason == cells.reasons.index(reason)))
    wells["cells"] = cells.count(cells.rows())
    wells["outside"] = pd.array([pd.NA] * len(wells) if outside is None else cells.count(outside), "Int64")
    wells["penetrance"] = wells["outside"].astype(float) / wells["cells"]
    return wells.assign(**wilson(wells["penetrance"], wells["cells"]), hit=_no_calls(wells))


def _no_calls(table: pd.DataFrame) -> pd.Series:
    return pd.Series(pd.NA, table.index, "boolean")


def reaches_the_cut(wells: pd.DataFrame, options: PhenotypesOptions) -> pd.Series:
    """Whether each treated well has ``min_penetrance``; blank if its cells are too few to say."""
    called = (wells["role"] != CONTROL) & (wells["cells"] >= options.min_cells) & wells["penetrance"].notna()
    return (wells["penetrance"] >= options.min_penetrance).astype("boolean").where(called)


def treatment_table(wells: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """A row a treatment, the most penetrant first, as yet untested."""
    groups = wells.groupby("treatment")
    table = groups[["gene", "reagent", "condition", "dose", "role"]].first()
    table = table.assign(wells=groups.size(), cells=groups["cells"].sum())
    table["cells_per_well"] = table["cells"] / table["wells"]
    table["cells_cv"] = groups["cells"].std() / table["cells_per_well"]
    for column in (name for name in LOSSES if name in wells):
        table[f"{column}_share"] = groups[column].sum() / groups["cells_read"].sum()
    if "poor_quality_share" in table:
        _note_uneven_quality(table["poor_quality_share"], table["role"] == CONTROL, ledger)
    table = table.join(_pooled(wells)).assign(p=np.nan, fdr=np.nan, hit_wells=0, hit=_no_calls(table))
    return _most_penetrant_first(table)


def with_penetrance_of(wells: pd.DataFrame, treatments: pd.DataFrame) -> pd.DataFrame:
    """``treatments`` with the penetrance of these ``wells`` alone. One that has none of them keeps its own."""
    table, pooled = treatments.set_index("treatment"), _pooled(wells)
    table.loc[pooled.index, pooled.columns] = pooled
    return _most_penetrant_first(table)


def _pooled(wells: pd.DataFrame) -> pd.DataFrame:
    """Each treatment's penetrance, its SD between the ``wells``, and its interval."""
    groups = wells.groupby("treatment")
    table = groups[["cells"]].sum()
    table["penetrance"] = groups["outside"].sum(min_count=1).astype(float) / table["cells"]
    table["sd"] = groups["penetrance"].std()
    return table.assign(**wilson(table["penetrance"], _effective_cells(wells, table))).drop(columns="cells")


def _most_penetrant_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index().sort_values("penetrance", ascending=False, kind="stable", ignore_index=True)


def _note_uneven_quality(share: pd.Series, is_control: pd.Series, ledger: Ledger) -> None:
    typical = share[is_control].mean() if is_control.any() else share.median()
    if len(uneven := share[share > typical + UNEVEN_LOSS].sort_values(ascending=False)):
        listed = some(f"{name} ({value:.0%})" for name, value in uneven.items())
        ledger.note(
            f"Far more cells than the usual {typical:.0%} were left out of {listed} (poor quality); that may itself "
            "be a phenotype."
        )


def _effective_cells(wells: pd.DataFrame, treatments: pd.DataFrame) -> pd.Series:
    """Korn and Graubard's effective number of cells, which falls as a treatment's wells disagree."""
    share, count = treatments["penetrance"], (wells["cells"] > 0).groupby(wells["treatment"]).sum()
    misfit = (wells["outside"].astype(float) - wells["treatment"].map(share) * wells["cells"]) ** 2
    between = misfit.groupby(wells["treatment"]).sum() / treatments["cells"] ** 2 * count / (count - 1)
    effective = share * (1 - share) / between * (Z_95 / stdtrit(count - 1, 0.975)) ** 2
    return np.fmin(effective.where(effective > 0), treatments["cells"])


def gene_table(treatments: pd.DataFrame, options: PhenotypesOptions) -> pd.DataFrame:
    """A row a gene (and condition), if genes have named reagents. Too few tested reagents give no verdict."""
    tested = treatments[(treatments["gene"] != "") & (treatments["reagent"] != "") & treatments["hit"].notna()]
    keys = ["gene", "condition"]
    reagents = tested.groupby([*keys, "reagent"]).agg(hit=("hit", "any"), penetrance=("penetrance", "max"))
    genes = reagents.groupby(keys).agg(
        reagents=("hit", "size"), hit_reagents=("hit", "sum"), penetrance=("penetrance", "median")
    )
    if not (genes["reagents"] > 1).any():
        return pd.DataFrame()
    genes["validated"] = (genes["hit_reagents"] >= options.min_reagents).where(
        genes["reagents"] >= options.min_reagents
    )
    return genes.reset_index().sort_values(
        ["hit_reagents", "penetrance"], ascending=False, kind="stable", ignore_index=True
    )


def plate_table(wells: pd.DataFrame, spoilt: np.ndarray, expected: float, ledger: Ledger) -> pd.DataFrame:
    """A row a plate and positive control: the controls' penetrance, and Z' of penetrance against them.

    Controls that are ``spoilt`` (wells,) are no part of either.
    """
    scored = wells[wells["penetrance"].notna() & ~spoilt]
    controls = scored[scored["role"] == CONTROL].groupby("plate")
    plates = wells.groupby("plate", sort=False).agg(
        wells=("well", "size"), cells=("cells", "sum"), hit_wells=("hit", "sum")
    )
    plates["control_wells"] = controls.size().reindex(plates.index, fill_value=0)
    plates["control_cells"] = controls["cells"].sum().reindex(plates.index, fill_value=0)
    plates["control_penetrance"] = controls["outside"].sum().astype(float) / plates["control_cells"]
    high = plates["control_penetrance"][
        wilson(plates["control_penetrance"], plates["control_cells"])["low"] > 2 * expected
    ]
    if len(high):
        listed = some(f"{plate} ({share:.0%})" for plate, share in high.items())
        ledger.note(
            f"Control cells are outside far more often than {expected:.0%} on {listed}; read hits there against that."
        )
    positives = scored[scored["role"] == POSITIVE]
    if positives.empty:
        return plates.reset_index()

    def padded(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
        return rows.assign(nth=rows.groupby(keys).cumcount()).pivot(index=keys, columns="nth", values="penetrance")

    positive = padded(positives, ["plate", "treatment"])
    negative = padded(scored[scored["role"] == CONTROL], ["plate"]).reindex(positive.index.get_level_values("plate"))
    z_prime, ssmd = separation(*(torch.tensor(side.to_numpy(float), device="cpu") for side in (positive, negative)))
    quality = pd.DataFrame(
        {"z_prime": z_prime.numpy(), "ssmd": ssmd.numpy()}, positive.index.set_names("positive", level=1)
    )
    return plates.reset_index().merge(quality.reset_index(), "left", "plate")

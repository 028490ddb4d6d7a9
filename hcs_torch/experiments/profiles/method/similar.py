"""Which treatments look alike, and whether those that share a mechanism do."""

import numpy as np
import pandas as pd
import torch
from scipy.special import comb
from torch import Tensor

from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.profiles.precision import mechanism_precision
from hcs_torch.ops.profiles.similarity import nearest_neighbours

FEWEST_NEIGHBOURS, NEIGHBOUR_ROWS = 20, 40_000  # a small screen lists as many as fill so many rows, or all
EDGE_RANK = 5  # two active treatments are linked if each is among the other's nearest so many
SEPARATOR = "|"  # between a compound's mechanisms, as the Drug Repurposing Hub writes them


def neighbour_table(means: Tensor, treatments: pd.DataFrame, wanted: int | None) -> pd.DataFrame:
    """Each treatment's nearest others by the cosine of their ``means``. Both are given as rows of ``treatments``."""
    count = min(wanted or max(FEWEST_NEIGHBOURS, NEIGHBOUR_ROWS // len(means)), len(means) - 1)
    cosines, found = (part.flatten().cpu().numpy() for part in nearest_neighbours(means, count))
    rows, compound = np.arange(len(means)).repeat(count), pd.factorize(treatments["compound"])[0]
    return pd.DataFrame(
        {
            "treatment": rows,
            "neighbour": found,
            "rank": np.tile(np.arange(1, count + 1), len(means)),
            "similarity": cosines,
            "same_compound": compound[rows] == compound[found],
        }
    )


def with_names(neighbours: pd.DataFrame, treatments: pd.DataFrame) -> pd.DataFrame:
    """:func:`neighbour_table` with names in place of rows."""
    names = treatments["treatment"].array
    return neighbours.assign(**{end: names.take(neighbours[end].to_numpy()) for end in ("treatment", "neighbour")})


def edge_table(neighbours: pd.DataFrame, treatments: pd.DataFrame) -> pd.DataFrame:
    """The pairs of active treatments that are each other's near neighbours, with 1 less their cosine as distance."""
    active = treatments["active"].to_numpy()
    near = neighbours[(neighbours["rank"] <= EDGE_RANK) & (neighbours["similarity"] > 0)]
    near = near[active[near["treatment"]] & active[near["neighbour"]]]
    ends = np.sort(near[["treatment", "neighbour"]].to_numpy(), 1)
    mutual = pd.DataFrame(ends).duplicated().to_numpy()
    sources, targets = (treatments.iloc[rows].reset_index(drop=True) for rows in ends[mutual].T)
    edges = pd.DataFrame({"source": sources["treatment"], "target": targets["treatment"]})
    edges["distance"] = 1 - near["similarity"].to_numpy()[mutual]
    if (treatments["gene"] != "").any():
        edges = edges.assign(source_gene=sources["gene"], target_gene=targets["gene"])
    return edges.sort_values("distance", kind="stable", ignore_index=True)


def memberships(treatments: pd.DataFrame) -> pd.Series:
    """Each mechanism of each treatment, under the treatment's index."""
    named = treatments["mechanism"][treatments["mechanism"] != ""]
    split = {text: [*dict.fromkeys(filter(None, map(str.strip, text.split(SEPARATOR))))] for text in named.unique()}
    return named.astype(object).map(split).explode().dropna()


def annotated_compounds(treatments: pd.DataFrame) -> int:
    """How many compounds have a mechanism."""
    return treatments["compound"][memberships(treatments).index].nunique()


def least_fdr(compounds: pd.Series, annotated: int) -> np.ndarray:
    """The FDR that mechanisms of so many ``compounds`` would have if all were perfect.

    A random set of the ``annotated`` compounds does as well whenever it happens to be one of those mechanisms.

    >>> least_fdr(pd.Series([2, 2]), 4).round(2)
    array([0.33, 0.33])
    """
    p = compounds.map(compounds.value_counts()) / comb(annotated, compounds.to_numpy())
    return adjust(torch.tensor(p.clip(upper=1).to_numpy(), device="cpu")).numpy()


def mechanism_table(means: Tensor, treatments: pd.DataFrame, seed: int, ledger: Ledger) -> pd.DataFrame:
    """A row a mechanism, the surest first. Only treatments that have a mechanism are candidates."""
    members = memberships(treatments)
    if members.empty:
        return pd.DataFrame()
    (member, rows), (mechanism, names) = pd.factorize(members.index), pd.factorize(members)
    compounds = treatments["compound"][members.index].groupby(mechanism).nunique().to_numpy()
    annotated, *codes = (
        torch.tensor(np.asarray(part), device=means.device)
        for part in (rows, pd.factorize(treatments["compound"][rows])[0], member, mechanism)
    )
    compound, member_codes, mechanism_codes = codes
    scores = mechanism_precision(means[annotated], compound, member_codes, mechanism_codes, seed)
    table = pd.DataFrame(
        {
            "mechanism": names,
            "map": scores.mean_precision.cpu().numpy(),
            "p": scores.p.cpu().numpy(),
            "fdr": adjust(scores.p).cpu().numpy(),
            "compounds": compounds,
            "treatments": np.bincount(mechanism),
            "active_treatments": treatments["active"][members.index].groupby(mechanism).sum().to_numpy(),
        }
    )
    ledger.leave_out("mechanism", "only one compound has it", names[compounds < 2])
    return table[compounds > 1].sort_values(["p", "map"], ascending=[True, False], kind="stable", ignore_index=True)

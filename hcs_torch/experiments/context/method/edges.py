"""One table of edges: their ends, confidence and kind of evidence, and the filters on them."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.columns import TOTALS, numbers_in
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates, plain
from hcs_torch.tables.dates import two_genes
from hcs_torch.tables.genes import column_for
from hcs_torch.tables.values import as_text

# The two ends of an edge, the most trusted names first: symbols come before identifiers.
_TWINS = "preferredname officialsymbolinteractor genesymbol symbol genename gene node protein interactor entity name id"
END_NAMES = (
    ("sourcegenesymbol", "targetgenesymbol"),
    ("gene", "subgene"),
    *((stem + first, stem + second) for stem in _TWINS.split() for first, second in ("12", "ab")),
    *(("source", "target"), ("from", "to"), ("kinase", "substrate"), ("enzyme", "substrate"), ("bait", "prey")),
    *(("tf", "target"), ("regulator", "target"), ("kinase", "target"), ("participanta", "participantb")),
)
CONFIDENCE_NAMES = ("combinedscore", "confidence", "confidencescore", "miscore", "probability", "weight", "score")
COST_NAMES = ("cost", "distance")
KIND_NAMES = ("networkgroup", "evidence", "interactiontype", "interaction", "type", "kind", "experimentalsystemtype")
# STRING's channels, as its downloads, its web exports and its API call them.
CHANNELS = {
    "experimental": ("experimental", "experiments", "experimentallydeterminedinteraction", "escore"),
    "database": ("database", "databaseannotated", "dscore"),
    "textmining": ("textmining", "automatedtextmining", "tscore"),
    "coexpression": ("coexpression", "ascore"),
    "neighborhood": ("neighborhood", "neighborhoodonchromosome", "nscore"),
    "fusion": ("fusion", "genefusion", "fscore"),
    "cooccurrence": ("cooccurence", "cooccurrence", "phylogeneticcooccurrence", "pscore"),
}
STRING_PRIOR = 0.041  # the chance that any two proteins interact, which each channel's score includes once
STRING_SCALE = 1000
UNKNOWN_CONFIDENCE = 0.5


def end_columns(header: Iterable[str], named: Mapping[str, str]) -> list[str]:
    """The two columns that name an edge's genes, if they have names that say so."""
    header = list(header)
    own = [column for end in ("source", "target") if end in named for column in candidates(header, (), named[end])[:1]]
    return next((ends for ends in (own, *(candidates(header, pair) for pair in END_NAMES)) if len(ends) == 2), [])


def is_mania_export(table: pd.DataFrame) -> bool:
    """GeneMANIA calls an edge's group of networks "Network group", or "Type" next to its "Source"."""
    header = {plain(column) for column in table}
    return "networkgroup" in header or {"gene1", "gene2", "weight", "type", "source"} <= header


def channel_of(column: str) -> str | None:
    """The STRING channel that ``column`` belongs to."""
    return next((key for key, names in CHANNELS.items() if plain(column).removesuffix("transferred") in names), None)


def kinds_in(table: pd.DataFrame, name: str, options: ContextOptions) -> tuple[list[str], pd.Series | None]:
    """The kinds of evidence that a table offers, and each row's; STRING's rows have a score for every kind."""
    scores = [column for column in table if pd.api.types.is_numeric_dtype(table[column])]
    if len(channels := list(dict.fromkeys(filter(None, map(channel_of, scores))))) > 1:
        return channels, None
    column = column_for(table, KIND_NAMES, options.columns.get("evidence"))
    kinds = as_text(table[column]).replace("", name).astype("category") if column else one_kind(name, table.index)
    return list(kinds.cat.categories), kinds.reset_index(drop=True)


def one_kind(label: str, index: pd.Index) -> pd.Series:
    """A column of evidence that is ``label`` throughout."""
    return pd.Series(pd.Categorical.from_codes(np.zeros(len(index), np.int8), [label]), index)


def edges_in(table: pd.DataFrame, name: str, genes: Genes, ledger: Ledger, named: Mapping[str, str]) -> pd.DataFrame:
    """Ends, weight, confidence and cost, indexed by place in ``table``. The last two are NaN where not given."""
    ends = end_columns(table.columns, named)
    if not ends:
        kind = column_for(table, KIND_NAMES, named.get("evidence"))
        ends = [column for column in table if column != kind and not pd.api.types.is_float_dtype(table[column])]
        if len(ends) != 2:
            raise InputError(
                f"network {name} has the columns {some(table.columns)}; set columns.source and columns.target"
            )
    codes, names = pd.factorize(pd.concat([as_text(table[end]) for end in ends]))
    codes = codes.reshape(2, -1).T
    whole = (names != "")[codes].all(1)
    whole[-1] &= names[codes[-1, 0]].casefold() not in TOTALS
    ledger.leave_out("edge", "lacks a gene", (f"{name} row {row}" for row in table.index[~whole]))
    whole &= ~two_genes(names, f"network {name}", ledger)[codes].any(1)
    used = np.bincount(codes[whole].ravel(), minlength=len(names)) > 0
    pairs = genes.number(names[used], rename=True)[(used.cumsum() - 1)[codes[whole]]]
    strengths = _strengths(table if whole.all() else table[whole], name, ends, named, ledger)
    return pd.DataFrame({"low": np.minimum(*pairs.T), "high": np.maximum(*pairs.T), **strengths}, np.flatnonzero(whole))


def _strengths(
    table: pd.DataFrame, name: str, ends: list[str], named: Mapping[str, str], ledger: Ledger
) -> dict[str, np.ndarray]:
    cost = None if column_for(table, (), named.get("confidence")) else column_for(table, COST_NAMES, named.get("cost"))
    column = cost or column_for(table, CONFIDENCE_NAMES, named.get("confidence"))
    values = numbers_in(table, column, f"network {name}") if column else np.full(len(table), np.nan)
    if np.isinf(values).any() or (cost and (values < 0).any()):
        raise InputError(f"network {name} has a negative or infinite {column}; give finite numbers from 0 up")
    if not cost and len(values) > 1 and (values == 1).all():  # an unweighted graph, whose edges would all be free
        ledger.note(f"Every edge of network {name} has a {column} of 1, which is read as no score.")
        values = np.full(len(table), np.nan)
    if (values < 0).any():
        ledger.note(f"Network {name} has a negative {column}; the sign is ignored.")
    values, largest = np.abs(values), np.abs(values[~np.isnan(values)]).max(initial=0)
    if not column or np.isnan(values).any():
        which = f"Edges of network {name} without a {column}" if column else f"The edges of network {name}"
        unnamed = not column and table.shape[1] > (3 if "evidence" in table else 2)
        hint = " columns.confidence names their column." if unnamed else ""
        ledger.note(f"{which} count as having confidence {UNKNOWN_CONFIDENCE}, and pass min_confidence.{hint}")
    if cost:
        confidence = 1 - values if largest <= 1 else _quantiles(-values)
        return {"weight": confidence, "confidence": confidence, "cost": values}
    mania = plain(column) == "weight" and (is_mania_export(table) or ends == ["Gene_A", "Gene_B"])
    confidence = values
    thousandths = plain(column) in ("score", "confidence") and largest > 100 and not np.nan_to_num(values % 1).any()
    if 1 < largest <= STRING_SCALE and (plain(column) == "combinedscore" or thousandths):
        confidence = values / STRING_SCALE
    elif largest > 1 or mania:  # GeneMANIA's weights are divided by degrees, so nearly all are close to 0
        ledger.note(f"The {column} of network {name} is no probability; an edge's confidence is its quantile.")
        confidence = _quantiles(values)
    return {"weight": values, "confidence": confidence, "cost": 1 - confidence}


def _quantiles(values: np.ndarray) -> np.ndarray:
    return (pd.Series(values).rank().to_numpy() - 0.5) / max(np.count_nonzero(~np.isnan(values)), 1)


def filtered(
    edges: pd.DataFrame,
    table: pd.DataFrame,
    name: str,
    kinds: pd.Series | None,
    wanted: Collection[str] | None,
    options: ContextOptions,
    ledger: Ledger,
) -> pd.DataFrame:
    """The ``edges`` of the ``wanted`` evidence and enough confidence, without loops, each with its kind."""
    count = len(edges)
    if kinds is not None:
        edges = edges.assign(evidence=kinds)
        edges = edges if wanted is None else edges[edges["evidence"].isin(wanted)]
    elif wanted is None:
        edges = edges.assign(evidence=one_kind("combined", edges.index))
    else:
        confidence = _recombined(table, name, wanted)[edges.index]
        chosen = one_kind("+".join(kind for kind in CHANNELS if kind in wanted), edges.index)
        edges = edges.assign(weight=confidence, confidence=confidence, cost=1 - confidence, evidence=chosen)
        edges = edges[confidence > STRING_PRIOR]
    weak, loop = edges["confidence"] < options.min_confidence - 1e-9, edges["low"] == edges["high"]
    dropped = {"other evidence": count - len(edges), "below min_confidence": weak.sum(), "loops": (loop & ~weak).sum()}
    if any(dropped.values()):  # there may be millions, so they are counted and not listed
        reasons = ", ".join(f"{number:,} ({reason})" for reason, number in dropped.items() if number)
        ledger.note(f"Of the {count:,} rows of network {name}, these are left out: {reasons}.")
    typical = edges["weight"].median() if edges["weight"].count() else 1
    return edges[~weak & ~loop].fillna({"weight": typical, "cost": 1 - UNKNOWN_CONFIDENCE})


def _recombined(table: pd.DataFrame, name: str, wanted: Collection[str]) -> np.ndarray:
    """STRING's combined score from the ``wanted`` channels alone."""
    scores = {column: np.nan_to_num(numbers_in(table, column, name)) for column in table if channel_of(column)}
    scale = STRING_SCALE if max(values.max() for values in scores.values()) > 1 else 1
    doubt = np.ones(len(table))
    for column, values in scores.items():
        if channel_of(column) in wanted:
            doubt *= 1 - (values / scale - STRING_PRIOR).clip(0) / (1 - STRING_PRIOR)
    return STRING_PRIOR + (1 - doubt) * (1 - STRING_PRIOR)

"""One table of edges: their ends, confidence and kind of evidence."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.networks import MOTIF, UNKNOWN_CONFIDENCE, EdgeList, one_kind
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.read.columns import TOTALS, numbers_in
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates, matching, plain, select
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
KIND_NAMES = (
    "networkgroup",
    "evidence",
    "interactiontype",
    "interaction",
    "type",
    "kind",
    "experimentalsystemtype",
    "experimentalsystem",
)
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
_UNSCORED = f"count as having confidence {UNKNOWN_CONFIDENCE}, and pass min_confidence."
BIOGRID_NAMES = ("biogridinteractionid", "officialsymbolinteractora", "experimentalsystem")


def end_columns(header: Iterable[str], named: Mapping[str, str]) -> list[str]:
    """The two columns that name an edge's genes, if they have names that say so."""
    header = list(header)
    chosen = [
        column for end in ("source", "target") if end in named for column in candidates(header, (), named[end])[:1]
    ]
    return next((ends for ends in (chosen, *(candidates(header, pair) for pair in END_NAMES)) if len(ends) == 2), [])


def is_mania_export(table: pd.DataFrame) -> bool:
    """GeneMANIA calls an edge's group of networks "Network group", or "Type" next to its "Source"."""
    header = {plain(column) for column in table}
    return "networkgroup" in header or {"gene1", "gene2", "weight", "type", "source"} <= header


def channel_of(column: str) -> str | None:
    """The STRING channel that ``column`` belongs to."""
    return next((key for key, names in CHANNELS.items() if plain(column).removesuffix("transferred") in names), None)


def _kinds_in(table: pd.DataFrame, name: str, options: ContextOptions) -> tuple[list[str], pd.Series | None]:
    """The kinds of evidence that a table offers, and each row's; STRING's rows have a score for every kind."""
    scores = [column for column in table if pd.api.types.is_numeric_dtype(table[column])]
    if len(channels := list(dict.fromkeys(filter(None, map(channel_of, scores))))) > 1:
        return channels, None
    column = column_for(table, KIND_NAMES, options.columns.get("evidence"))
    kinds = as_text(table[column]).replace("", name).astype("category") if column else one_kind(name, table.index)
    return list(kinds.cat.categories), kinds.reset_index(drop=True)


def edge_lists(
    tables: Mapping[str, pd.DataFrame], motifs: bool, options: ContextOptions, ledger: Ledger
) -> tuple[list[EdgeList], list[str]]:
    """The edges of every table, and the kinds of evidence that are wanted; with ``motifs``, those are a kind too."""
    offered = {name: _kinds_in(table, name, options) for name, table in tables.items()}
    kinds = list(dict.fromkeys([*(kind for found, _ in offered.values() for kind in found), *[MOTIF] * motifs]))
    patterns = [(not matching(kinds, pattern) and channel_of(pattern)) or pattern for pattern in options.evidence]
    wanted = select(kinds, patterns, "evidence", "kind of edge") if patterns and kinds else kinds
    lists = []
    for name, table in tables.items():
        names, edges = _edges_in(table, name, options.columns, ledger)
        chosen = _of_evidence(edges, table, name, offered[name][1], wanted if patterns else None)
        lists.append(EdgeList(name=name, genes=names, edges=chosen, rows=len(edges), layered=is_mania_export(table)))
    return lists, wanted


def _edges_in(
    table: pd.DataFrame, name: str, named: Mapping[str, str], ledger: Ledger
) -> tuple[np.ndarray, pd.DataFrame]:
    """The genes' names, and the edges of an :class:`EdgeList` but for their evidence, indexed by place in ``table``."""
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
    whole = ~names.isin(["", "-"])[codes].any(1)
    whole[-1] &= names[codes[-1, 0]].casefold() not in TOTALS
    ledger.leave_out("edge", "lacks a gene", (f"{name} row {row}" for row in table.index[~whole]))
    whole &= ~two_genes(names, f"network {name}", ledger)[codes].any(1)
    used = np.bincount(codes[whole].ravel(), minlength=len(names)) > 0
    source, target = (used.cumsum() - 1)[codes[whole]].T
    strengths = _strengths(table if whole.all() else table[whole], name, ends, named, ledger)
    return names[used].to_numpy(), pd.DataFrame(
        {"source": source, "target": target, **strengths}, np.flatnonzero(whole)
    )


def _strengths(
    table: pd.DataFrame, name: str, ends: list[str], named: Mapping[str, str], ledger: Ledger
) -> dict[str, np.ndarray]:
    """Weight, confidence and cost, which are NaN where the table does not say."""
    chosen = column_for(table, (), named.get("confidence"))
    cost = None if chosen else column_for(table, COST_NAMES, named.get("cost"))
    column = cost or column_for(table, CONFIDENCE_NAMES, named.get("confidence"))
    if not chosen and plain(column) == "score" and column_for(table, BIOGRID_NAMES):
        ledger.note(
            f"Network {name} is BioGRID's, whose Score mixes p-values, probabilities and counts; it is not used."
        )
        column = None
    if column is None:
        hint = " columns.confidence names their column." * (table.shape[1] > (3 if "evidence" in table else 2))
        ledger.note(f"The edges of network {name} {_UNSCORED}{hint}")
        return dict.fromkeys(("weight", "confidence", "cost"), np.full(len(table), np.nan))
    values = _sizes(table, column, name, bool(cost), ledger)
    if cost:
        confidence = _quantiles(-values) if (values > 1).any() else 1 - values
        return {"weight": confidence, "confidence": confidence, "cost": values}
    mania = plain(column) == "weight" and (is_mania_export(table) or ends == ["Gene_A", "Gene_B"])
    confidence = _confidences(values, column, name, mania, ledger)
    return {"weight": values, "confidence": confidence, "cost": 1 - confidence}


def _sizes(table: pd.DataFrame, column: str, name: str, costs: bool, ledger: Ledger) -> np.ndarray:
    values = numbers_in(table, column, f"network {name}")
    if np.isinf(values).any() or (costs and (values < 0).any()):
        raise InputError(f"network {name} has a negative or infinite {column}; give finite numbers from 0 up")
    if not costs and len(values) > 1 and (values == 1).all():  # an unweighted graph, whose edges would all be free
        ledger.note(f"Every edge of network {name} has a {column} of 1, which is read as no score.")
        values = np.full(len(table), np.nan)
    if (values < 0).any():
        ledger.note(f"Network {name} has a negative {column}; the sign is ignored.")
    if np.isnan(values).any():
        ledger.note(f"Edges of network {name} without a {column} {_UNSCORED}")
    return np.abs(values)


def _confidences(values: np.ndarray, column: str, name: str, mania: bool, ledger: Ledger) -> np.ndarray:
    largest = values[~np.isnan(values)].max(initial=0)
    thousandths = plain(column) in ("score", "confidence") and largest > 100 and not np.nan_to_num(values % 1).any()
    if 1 < largest <= STRING_SCALE and (plain(column) == "combinedscore" or thousandths):
        return values / STRING_SCALE
    if largest > 1 or mania:  # GeneMANIA's weights are divided by degrees, so nearly all are close to 0
        ledger.note(f"The {column} of network {name} is no probability; an edge's confidence is its quantile.")
        return _quantiles(values)
    return values


def _quantiles(values: np.ndarray) -> np.ndarray:
    return (pd.Series(values).rank().to_numpy() - 0.5) / max(np.count_nonzero(~np.isnan(values)), 1)


def _of_evidence(
    edges: pd.DataFrame, table: pd.DataFrame, name: str, kinds: pd.Series | None, wanted: Collection[str] | None
) -> pd.DataFrame:
    """The ``edges`` of the ``wanted`` evidence, each with its kind."""
    if kinds is not None:
        edges = edges.assign(evidence=kinds)
        return edges if wanted is None else edges[edges["evidence"].isin(wanted)]
    if wanted is None:
        return edges.assign(evidence=one_kind("combined", edges.index))
    confidence = _recombined(table, name, wanted)[edges.index]
    chosen = one_kind("+".join(kind for kind in CHANNELS if kind in wanted), edges.index)
    edges = edges.assign(weight=confidence, confidence=confidence, cost=1 - confidence, evidence=chosen)
    return edges[confidence > STRING_PRIOR]


def _recombined(table: pd.DataFrame, name: str, wanted: Collection[str]) -> np.ndarray:
    """STRING's combined score from the ``wanted`` channels alone."""
    scores = {column: np.nan_to_num(numbers_in(table, column, name)) for column in table if channel_of(column)}
    scale = STRING_SCALE if max(values.max() for values in scores.values()) > 1 else 1
    doubt = np.ones(len(table))
    for column, values in scores.items():
        if channel_of(column) in wanted:
            doubt *= 1 - (values / scale - STRING_PRIOR).clip(0) / (1 - STRING_PRIOR)
    return STRING_PRIOR + (1 - doubt) * (1 - STRING_PRIOR)

"""The tables of MAGeCK and drugZ, each of which holds several rankings."""

import re

import pandas as pd

from hcs_torch.experiments.context.read.columns import End, both_ends, minus_log, numbers_in, numbers_under
from hcs_torch.tables.columns import plain
from hcs_torch.tables.genes import column_for

# MAGeCK's and drugZ's two rankings: the rank, p-value and FDR of each.
TWO_WAY = (
    {"depleted": ("negrank", "negpvalue", "negfdr"), "enriched": ("posrank", "pospvalue", "posfdr")},
    {"synthetic": ("ranksynth", "pvalsynth", "fdrsynth"), "suppressor": ("ranksupp", "pvalsupp", "fdrsupp")},
)
TWO_WAY_NAMES = tuple(name for ends in TWO_WAY for names in ends.values() for name in names)
_BETA = re.compile(r"(.+)[|.]beta", re.IGNORECASE)  # of `mageck mle`; R turns its bar into a point


def program_ends(table: pd.DataFrame, name: str) -> list[End]:
    """The rankings of such a table; none for any other."""
    for ends in TWO_WAY:
        if all(column_for(table, names[:1]) for names in ends.values()):
            return [_one_way(table, name, direction, *names) for direction, names in ends.items()]
    betas = filter(None, map(_BETA.fullmatch, table.columns))
    return [end for beta in betas for end in _condition(table, name, beta[1], beta[0])]


def _one_way(table: pd.DataFrame, name: str, direction: str, *headers: str) -> End:
    rank, p, fdr = (numbers_under(table, name, header) for header in headers)
    return End((direction,), {"key": rank, "score": minus_log(p), "fdr": fdr})


def _condition(table: pd.DataFrame, name: str, condition: str, column: str) -> list[End]:
    """The permutations' FDR goes before Wald's, which is the less cautious."""
    beta, stem = numbers_in(table, column, name), column[: -len("beta")]
    fdrs = [header for ending in ("fdr", "waldfdr") for header in table if plain(header.removeprefix(stem)) == ending]
    fdrs = [header for header in fdrs if header.startswith(stem)]
    fdr = numbers_in(table, fdrs[0], name) if fdrs else None
    return both_ends(-beta, 0, {"score": beta, "fdr": fdr}, [(condition, "enriched"), (condition, "depleted")])
